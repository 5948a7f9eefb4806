//! What has reached one destination, and when.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use memchr::memmem::Finder;

use crate::messages::{DIGITS, MARK};

#[derive(Clone)]
pub struct Tally(Arc<Mutex<Counts>>);

pub struct Counts {
    /// Finds the number of a syslog message. Envelopes have none, so their lines are counted.
    mark: Option<Finder<'static>>,
    seen: Vec<bool>,
    /// Distinct messages, or lines.
    pub arrived: u64,
    /// The time of each read, and `arrived` after it.
    pub reads: Vec<(Instant, u64)>,
}

impl Tally {
    pub fn new(is_numbered: bool) -> Self {
        let mark = is_numbered.then(|| Finder::new(MARK));
        Self(Arc::new(Mutex::new(Counts { mark, seen: Vec::new(), arrived: 0, reads: Vec::new() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the trial that made it is over.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Counts {
    /// Counts whole lines, or one message.
    pub fn count(&mut self, bytes: &[u8]) {
        let Some(mark) = &self.mark else {
            self.arrived += memchr::memchr_iter(b'\n', bytes).count() as u64;
            return;
        };
        for digits in mark.find_iter(bytes).filter_map(|at| bytes[at + MARK.len()..].get(..DIGITS)) {
            let Some(number) = str::from_utf8(digits).ok().and_then(|text| text.parse::<usize>().ok()) else {
                continue;
            };
            if number >= self.seen.len() {
                self.seen.resize((number + 1).next_power_of_two(), false);
            }
            self.arrived += u64::from(!std::mem::replace(&mut self.seen[number], true));
        }
    }

    pub fn end_read(&mut self) {
        if self.reads.last().is_none_or(|&(_, arrived)| arrived < self.arrived) {
            self.reads.push((Instant::now(), self.arrived));
        }
    }
}
