//! Lets the first alerts of a kind through at once, and merges a storm of them.

use std::time::{Duration, Instant};

use super::{Alert, Cause};

/// In a storm, each cause gets one alert in this time.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Coalescer {
    lanes: Vec<Lane>,
}

struct Lane {
    latest: Alert,
    is_held: bool,
    /// Moves on by [`INTERVAL`] with each alert let through; being ahead of the clock is being in a storm.
    paid_until: Instant,
}

impl Coalescer {
    /// The alert, with the count of any that were held back, if it may go now.
    pub fn offer(&mut self, mut alert: Alert, now: Instant) -> Option<Alert> {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.latest.is_like(&alert)) else {
            self.lanes.push(Lane { latest: alert.clone(), is_held: false, paid_until: now + INTERVAL });
            return Some(alert);
        };
        if lane.is_held {
            alert.absorb(&lane.latest);
        }
        (lane.latest, lane.is_held) = (alert, true);
        lane.release(now)
    }

    /// The held alerts whose time has come.
    pub fn due(&mut self, now: Instant) -> Vec<Alert> {
        self.lanes.iter_mut().filter_map(|lane| lane.release(now)).collect()
    }

    /// Every held alert.
    pub fn flush(&mut self) -> Vec<Alert> {
        self.lanes.drain(..).filter(|lane| lane.is_held).map(|lane| lane.latest).collect()
    }
}

impl Lane {
    fn release(&mut self, now: Instant) -> Option<Alert> {
        // An overflow is a storm from its start. The platform's reports are separate incidents.
        let burst = if self.latest.cause == Cause::BufferOverflow { Duration::ZERO } else { 4 * INTERVAL };
        if !self.is_held || self.paid_until > now + burst {
            return None;
        }
        self.is_held = false;
        self.paid_until = self.paid_until.max(now) + INTERVAL;
        Some(self.latest.clone())
    }
}
