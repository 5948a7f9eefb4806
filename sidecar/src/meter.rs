//! What a source says of itself, for `status`, the metrics and its supervisor. Nothing here costs per message.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use nozzle_sdk::{Envelope, Snapshot, Stats};

use crate::{
    batch::{Batch, Message},
    decode,
    wire::text,
};

/// The distance between samples doubles after this many, so their cost does not grow with the rate.
const SAMPLES_PER_STRIDE: u32 = 32;
const LONGEST_NAME: usize = 100;

/// Signs of life from a source or a destination.
#[derive(Debug, Default)]
pub struct Pulse {
    pub beats: AtomicU64,
    pub restarts: AtomicU64,
}

impl Pulse {
    pub const EVERY: Duration = Duration::from_secs(5);

    /// Once it has called this, a part must go on calling it at least [`Self::EVERY`], or be restarted as stuck.
    pub fn beat(&self) {
        self.beats.fetch_add(1, Relaxed);
    }

    /// Counts as a beat for a part that has them, and asks nothing of one that has none.
    pub fn keep_up(&self) {
        if self.beats.load(Relaxed) > 0 {
            self.beat();
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub messages: u64,
    /// As stored in the queue.
    pub bytes: u64,
    /// For a listener that takes connections.
    pub connections: Option<usize>,
    /// For a source that makes its own connection.
    pub connected: Option<bool>,
    /// Messages that wait for us at the source, such as in a broker.
    pub backlog: Option<u64>,
    /// Of the Firehose's latest subscription.
    pub firehose: Option<Snapshot>,
}

#[derive(Default)]
pub struct Meter {
    pub pulse: Pulse,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    readings: Readings,
    firehose: Option<Stats>,
    /// Messages to pass over before the next sample.
    skip: u64,
    /// A sample stands for two to this power of messages.
    stride: u32,
    samples: u32,
    senders: HashMap<String, u64>,
}

impl Meter {
    pub fn count(&self, batch: &Batch) {
        let mut state = self.state();
        state.readings.messages += u64::from(batch.count());
        state.readings.bytes += batch.entries().len() as u64;
        let (mut messages, mut left) = (batch.messages(), u64::from(batch.count()));
        while state.skip < left {
            left -= state.skip + 1;
            let Some(message) = messages.nth(state.skip as usize) else { return };
            state.sample(&message);
        }
        state.skip -= left;
    }

    pub fn set_connections(&self, count: usize) {
        self.state().readings.connections = Some(count);
    }

    pub fn set_connected(&self, is_connected: bool) {
        self.state().readings.connected = Some(is_connected);
    }

    pub fn set_backlog(&self, messages: u64) {
        self.state().readings.backlog = Some(messages);
    }

    /// The Firehose has been subscribed to.
    pub fn follow(&self, stats: Stats) {
        self.state().firehose = Some(stats);
        self.set_connected(true);
    }

    pub fn readings(&self) -> Readings {
        let state = self.state();
        Readings { firehose: state.firehose.as_ref().map(Stats::snapshot), ..state.readings.clone() }
    }

    /// About how many messages each app has sent since the last call.
    pub fn take_senders(&self) -> HashMap<String, u64> {
        let mut state = self.state();
        (state.stride, state.samples) = (state.stride.saturating_sub(3), 0);
        state.skip = state.skip.min(1 << state.stride);
        std::mem::take(&mut state.senders)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn sample(&mut self, message: &Message<'_>) {
        self.samples += 1;
        self.stride += u32::from(self.samples.is_multiple_of(SAMPLES_PER_STRIDE));
        // An uneven step, so that senders which take turns are all seen.
        let scatter =
            u64::from(crc32fast::hash(&(self.readings.bytes + u64::from(self.samples)).to_le_bytes()));
        self.skip = scatter % ((2 << self.stride) - 1);
        *self.senders.entry(sender(message)).or_default() += self.skip + 1;
    }
}

/// The app, or failing that the component or the host.
fn sender(message: &Message<'_>) -> String {
    let first = |names: &[&[u8]]| {
        let name = names.iter().find(|name| !name.is_empty()).copied().unwrap_or(b"-");
        String::from_utf8_lossy(text::cut(name, LONGEST_NAME)).into_owned()
    };
    match decode::encoding(message).map(|encoding| Envelope::parse(encoding, message.bytes)) {
        None => {
            let syslog = decode::syslog(message);
            first(&[syslog.app, syslog.host])
        }
        Some(Ok(envelope)) => first(&[&envelope.app_name().unwrap_or_default(), &envelope.source_id()]),
        Some(Err(_)) => first(&[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Kind;

    #[test]
    fn a_few_samples_find_the_shares_of_senders_that_take_turns() {
        let (meter, mut batch) = (Meter::default(), Batch::default());
        for app in ["loud", "loud", "loud", "quiet"].repeat(250) {
            batch.push(Kind::Line, app.as_bytes(), b"text");
        }
        let mut seen = HashMap::<String, u64>::new();
        for _ in 0..10 {
            (0..200).for_each(|_| meter.count(&batch));
            assert!(meter.state().samples < 500);
            meter.take_senders().into_iter().for_each(|(app, count)| *seen.entry(app).or_default() += count);
        }
        assert_eq!(meter.readings().messages, 2_000_000);
        assert!((1_350_000..1_650_000).contains(&seen["loud"]), "{seen:?}");
        assert!((350_000..650_000).contains(&seen["quiet"]), "{seen:?}");
    }
}
