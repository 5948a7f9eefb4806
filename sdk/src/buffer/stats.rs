use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use super::Buffer;
use crate::lock;

#[derive(Default)]
pub(crate) struct Counters {
    pub delivered: AtomicU64,
    pub undecodable: AtomicU64,
    pub reconnects: AtomicU64,
    pub connections: AtomicUsize,
    pub failed_name_lookups: AtomicU64,
    pub rate_in: AtomicU64,
    pub rate_out: AtomicU64,
}

/// A handle on a nozzle's statistics. It is cheap to clone and to read, from any thread, and outlives the nozzle.
#[derive(Clone)]
pub struct Stats(pub(crate) Arc<Buffer>);

/// A nozzle's statistics at one moment. Counts are of envelopes, since the start, and
/// `received == delivered + buffered + dropped`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// Read from the platform, decodable and selected.
    pub received: u64,
    /// Handed to the handler.
    pub delivered: u64,
    /// Waiting for the handler.
    pub buffered: u64,
    /// Dropped because the buffer was full.
    pub dropped: u64,
    /// Skipped because they were not envelopes; not part of `received`.
    pub undecodable: u64,
    /// Envelopes received a second, over the last few seconds.
    pub rate_in: u64,
    /// Envelopes delivered a second, over the last few seconds.
    pub rate_out: u64,
    /// The memory that the waiting envelopes hold, in bytes.
    pub buffer_used: usize,
    /// The limit of that memory.
    pub buffer_size: usize,
    /// How long the oldest batch in the buffer has waited.
    pub oldest_age: Duration,
    /// Connections that are open now.
    pub connections: usize,
    /// Connections opened again after a break. The gateway's routine close is none.
    pub reconnects: u64,
    /// Requests for names that the Cloud Controller did not answer.
    pub failed_name_lookups: u64,
}

impl Snapshot {
    /// How full the buffer is, from 0 to 1.
    pub fn fill(&self) -> f64 {
        (self.buffer_used as f64 / self.buffer_size.max(1) as f64).min(1.0)
    }
}

impl Stats {
    /// The statistics now.
    pub fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }
}

impl fmt::Debug for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.snapshot().fmt(f)
    }
}

impl Buffer {
    pub fn snapshot(&self) -> Snapshot {
        let (state, counters) = (lock(&self.state), &self.counters);
        let delivered = counters.delivered.load(Relaxed);
        Snapshot {
            received: state.received,
            delivered,
            buffered: state.received - state.dropped - delivered,
            dropped: state.dropped,
            undecodable: counters.undecodable.load(Relaxed),
            rate_in: counters.rate_in.load(Relaxed),
            rate_out: counters.rate_out.load(Relaxed),
            buffer_used: state.memory,
            buffer_size: self.size,
            oldest_age: state
                .blocks
                .front()
                .and_then(|block| block.since)
                .map_or(Duration::ZERO, |since| since.elapsed()),
            connections: counters.connections.load(Relaxed),
            reconnects: counters.reconnects.load(Relaxed),
            failed_name_lookups: counters.failed_name_lookups.load(Relaxed),
        }
    }
}
