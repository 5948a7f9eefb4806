//! The log's rate limit. Each statement has its own, so that a flood of one line hides no other.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// Enough for a line about each source or destination.
const MOST: u64 = 100;
pub const WINDOW: Duration = Duration::from_secs(60);

/// A file and a line.
pub type Statement = (&'static str, u32);

pub struct Limit(BTreeMap<Statement, Window>);

struct Window {
    began: Instant,
    lines: u64,
    last_admitted: String,
}

impl Limit {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn admits(&mut self, statement: Statement, text: &str, now: Instant) -> bool {
        let fresh = || Window { began: now, lines: 0, last_admitted: String::new() };
        let window = self.0.entry(statement).or_insert_with(fresh);
        window.lines += 1;
        if window.lines == MOST {
            window.last_admitted = text.to_owned();
        }
        window.lines <= MOST
    }

    /// Ends the windows that are over by `now`, and says what each has left out.
    pub fn expire(&mut self, now: Instant) -> Vec<String> {
        let over = self.0.extract_if(.., |_, window| now >= window.began + WINDOW);
        over.filter(|(_, window)| window.lines > MOST)
            .map(|(_, window)| {
                format!("left out {} more lines like: {}", window.lines - MOST, window.last_admitted)
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_and_counted_and_hides_no_other_line() {
        let (mut limit, now) = (Limit::new(), Instant::now());
        assert_eq!((0..1000).filter(|_| limit.admits(("a.rs", 1), "flood", now)).count(), 100);
        assert!(limit.admits(("a.rs", 2), "other", now));
        assert!(limit.expire(now).is_empty());
        assert_eq!(limit.expire(now + WINDOW), ["left out 900 more lines like: flood"]);
        assert!(limit.admits(("a.rs", 1), "flood", now + WINDOW));
    }
}
