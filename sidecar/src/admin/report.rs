//! Everything that can be known of a sidecar at one moment: what `status --json` prints, and the metrics come from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    alerts,
    batch::now,
    ledger::{Entry, Ledger},
    queue::Queue,
};

/// Of the report and of the requests on the control socket. Fields may be added without a change of it.
pub const VERSION: u32 = 1;

/// Younger messages are on their way, rather than a backlog.
const BEHIND_SECONDS: f64 = 1.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: u32,
    /// If not, the report comes from the queue's files, and has only the ledger.
    pub running: bool,
    pub hostname: String,
    pub uptime_seconds: u64,
    /// Why `/healthz` fails.
    pub problems: Vec<String>,
    pub sources: Vec<Source>,
    pub destinations: Vec<Destination>,
    /// No longer in the settings. Their backlog is kept for a day.
    pub removed_destinations: Vec<Destination>,
    pub backlog_bytes: u64,
    pub capacity_bytes: u64,
    pub cut: u64,
    pub truncations: u64,
    pub active_alerts: Vec<Alert>,
    /// Newest first.
    pub recent_alerts: Vec<Alert>,
    pub alert_totals: BTreeMap<String, u64>,
    /// Estimated from a sample of the messages.
    pub noisiest: Vec<Sender>,
    pub reloads: u64,
    /// Why the last reload was refused, if it was.
    pub reload_error: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub state: SourceState,
    /// Since the process started.
    pub received: u64,
    pub received_bytes: u64,
    #[serde(flatten)]
    pub flow: Flow,
    pub connections: Option<usize>,
    /// Messages that wait at the source, such as in a broker.
    pub backlog: Option<u64>,
    pub firehose: Option<Firehose>,
    pub restarts: u64,
}

/// The SDK's statistics.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Firehose {
    pub envelopes: u64,
    pub dropped: u64,
    pub undecodable: u64,
    pub reconnects: u64,
    pub buffered_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceState {
    Connecting,
    Up,
    Down,
    Ended,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Destination {
    #[serde(flatten)]
    pub ledger: Entry,
    /// Of deliveries.
    #[serde(flatten)]
    pub flow: Flow,
    pub oldest_seconds: Option<f64>,
    pub seconds_to_drain: Option<f64>,
    pub seconds_to_fill: Option<f64>,
    pub restarts: u64,
}

/// Messages a second.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Flow {
    pub rate: f64,
    /// One for each of the last seconds, oldest first.
    pub history: Vec<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sender {
    pub name: String,
    pub rate: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    pub kind: String,
    pub subject: String,
    pub text: String,
    pub age_seconds: f64,
}

impl Report {
    pub fn of_ledger(ledger: &Ledger) -> Self {
        Self {
            version: VERSION,
            destinations: ledger.destinations.iter().map(Into::into).collect(),
            removed_destinations: ledger.removed.iter().map(Into::into).collect(),
            backlog_bytes: ledger.backlog_bytes,
            capacity_bytes: ledger.capacity_bytes,
            cut: ledger.cut,
            truncations: ledger.truncations,
            ..Self::default()
        }
    }

    /// Adds the ages of the backlogs, which takes a read of the disk.
    pub fn with_ages(mut self, queue: &Queue) -> Self {
        let all = self.destinations.iter_mut().chain(&mut self.removed_destinations);
        for destination in all.filter(|destination| destination.ledger.queued > 0) {
            let oldest = queue.oldest(&destination.ledger.name);
            destination.oldest_seconds =
                oldest.map(|received| now().saturating_sub(received).max(0) as f64 / 1e9);
            if !destination.is_behind() {
                (destination.seconds_to_drain, destination.seconds_to_fill) = (None, None);
            }
        }
        self
    }

    /// Messages that wait: in the queue for the destination furthest behind, and at the sources.
    pub fn depth(&self) -> u64 {
        let queued = self.destinations.iter().map(|destination| destination.ledger.queued).max();
        queued.unwrap_or(0) + self.sources.iter().filter_map(|source| source.backlog).sum::<u64>()
    }
}

impl Destination {
    pub fn is_behind(&self) -> bool {
        self.oldest_seconds.is_some_and(|age| age >= BEHIND_SECONDS)
    }
}

impl From<&Entry> for Destination {
    fn from(entry: &Entry) -> Self {
        let (ledger, flow) = (entry.clone(), Flow::default());
        Self {
            ledger,
            flow,
            oldest_seconds: None,
            seconds_to_drain: None,
            seconds_to_fill: None,
            restarts: 0,
        }
    }
}

impl From<nozzle_sdk::Snapshot> for Firehose {
    fn from(now: nozzle_sdk::Snapshot) -> Self {
        let nozzle_sdk::Snapshot { received, dropped, undecodable, reconnects, buffer_used, .. } = now;
        Self { envelopes: received, dropped, undecodable, reconnects, buffered_bytes: buffer_used as u64 }
    }
}

impl From<&alerts::Alert> for Alert {
    fn from(alert: &alerts::Alert) -> Self {
        Self {
            kind: alert.kind.as_str().into(),
            subject: alert.subject.clone(),
            text: alert.text.clone(),
            age_seconds: jiff::Timestamp::now().duration_since(alert.time).as_secs_f64().max(0.0),
        }
    }
}
