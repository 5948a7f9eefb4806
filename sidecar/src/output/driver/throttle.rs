//! Sends a little and often, so that the aggregator sees an even load.

use std::time::Duration;

use tokio::time::Instant;

const SLICES_A_SECOND: u32 = 50;

/// What a receiver without flow control takes from a stock socket buffer: this many a second, this many at once.
const GENTLE_RATE: u32 = 10_000;
const GENTLE_SLICE: usize = 64;

/// The longest that gentleness may hold back a burst.
const MOST_SLACK: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy)]
enum Pace {
    Free,
    Rate(u32),
    /// [`GENTLE_RATE`], but at least twice the pace at which the messages came, so that it always catches up.
    Gentle {
        slack: Duration,
        last_received: i64,
    },
}

pub struct Throttle {
    pace: Pace,
    due: Instant,
}

impl Throttle {
    /// With no `rate`, only a peer that cannot push back is spared.
    pub fn new(rate: Option<u32>, has_flow_control: bool) -> Self {
        let pace = match rate {
            Some(rate) => Pace::Rate(rate.max(1)),
            None if has_flow_control => Pace::Free,
            None => Pace::Gentle { slack: MOST_SLACK, last_received: 0 },
        };
        Self { pace, due: Instant::now() }
    }

    /// When the next messages may go, if that is not now.
    pub fn closed_until(&self) -> Option<Instant> {
        (!matches!(self.pace, Pace::Free) && self.due > Instant::now()).then_some(self.due)
    }

    /// The most messages to send at once.
    pub fn slice(&self) -> usize {
        match self.pace {
            Pace::Free => usize::MAX,
            Pace::Rate(rate) => rate.div_ceil(SLICES_A_SECOND) as usize,
            Pace::Gentle { .. } => GENTLE_SLICE,
        }
    }

    /// `received` is when the last of the messages came, in Unix nanoseconds.
    pub fn spend(&mut self, messages: usize, received: i64) {
        let cost = self.pace.cost(messages, received);
        if !cost.is_zero() {
            // A late timer is made up for; a quiet hour is not.
            self.due = self.due.max(Instant::now() - self.pace.cost_of(self.slice())) + cost;
        }
    }
}

impl Pace {
    fn cost_of(self, messages: usize) -> Duration {
        match self {
            Self::Free => Duration::ZERO,
            Self::Rate(rate) => Duration::from_secs(messages as u64) / rate,
            Self::Gentle { .. } => Duration::from_secs(messages as u64) / GENTLE_RATE,
        }
    }

    fn cost(&mut self, messages: usize, received: i64) -> Duration {
        let full = self.cost_of(messages);
        let Self::Gentle { slack, last_received } = self else { return full };
        if messages > 0 {
            let since = received.saturating_sub(std::mem::replace(last_received, received));
            *slack = MOST_SLACK.min(*slack + Duration::from_nanos(since.max(0) as u64 / 2));
        }
        let cost = full.min(*slack);
        *slack -= cost;
        cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds that it takes to send a million messages that came at `rate` a second.
    fn replay(mut throttle: Throttle, rate: i64) -> f64 {
        let slices =
            (0..1_000_000).step_by(50).map(|sent| throttle.pace.cost(50, sent * 1_000_000_000 / rate));
        slices.sum::<Duration>().as_secs_f64().round()
    }

    #[test]
    fn a_backlog_goes_gently_to_a_peer_without_flow_control_and_still_catches_up() {
        assert_eq!(replay(Throttle::new(None, false), 100), 100.0);
        assert_eq!(replay(Throttle::new(None, false), 50_000), 10.0);
        assert_eq!(replay(Throttle::new(None, true), 100), 0.0);
        assert_eq!(replay(Throttle::new(Some(200_000), false), 100), 5.0);
    }
}
