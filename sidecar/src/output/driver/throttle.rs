//! A rate limit that sends a little and often, so that the aggregator sees an even load.

use std::time::Duration;

use tokio::time::Instant;

const SLICES_A_SECOND: u32 = 50;

pub struct Throttle {
    rate: Option<u32>,
    due: Instant,
}

impl Throttle {
    pub fn new(rate: Option<u32>) -> Self {
        Self { rate: rate.map(|rate| rate.max(1)), due: Instant::now() }
    }

    /// When the next messages may go, if that is not now.
    pub fn closed_until(&self) -> Option<Instant> {
        self.rate.and_then(|_| (self.due > Instant::now()).then_some(self.due))
    }

    /// The most messages to send at once.
    pub fn slice(&self) -> usize {
        self.rate.map_or(usize::MAX, |rate| rate.div_ceil(SLICES_A_SECOND) as usize)
    }

    pub fn spend(&mut self, messages: usize) {
        let Some(rate) = self.rate else { return };
        // A late timer is made up for; a quiet hour is not.
        let earliest = Instant::now() - Duration::from_secs(1) / SLICES_A_SECOND;
        self.due = self.due.max(earliest) + Duration::from_secs(messages as u64) / rate;
    }
}
