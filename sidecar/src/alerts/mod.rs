//! Alerts from every stage: logged, and passed to whoever subscribes.

pub mod queue_watch;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use nozzle_sdk::AlertKind;
use tokio::sync::broadcast;

/// A subscriber that is away, such as a dead aggregator, gets the newest this many.
const KEPT: usize = 256;

#[derive(Debug, Clone)]
pub struct Alert {
    pub kind: AlertKind,
    /// For `recovered`, the kind that ended.
    pub ended: Option<AlertKind>,
    /// The source, the destination or the queue that it is about.
    pub subject: String,
    /// Whole sentences, naming the subject.
    pub text: String,
    pub time: Timestamp,
}

impl Alert {
    pub fn new(kind: AlertKind, subject: &str, text: String) -> Self {
        Self { kind, ended: None, subject: subject.to_owned(), text, time: Timestamp::now() }
    }

    pub fn from_firehose(source: &str, alert: &nozzle_sdk::Alert) -> Self {
        Self { ended: alert.ended(), ..Self::new(alert.kind(), source, format!("{source}: {alert}")) }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.as_str(), self.text)
    }
}

#[derive(Clone)]
pub struct Alerts {
    subscribers: broadcast::Sender<Alert>,
    /// Conditions that have begun and not ended, by kind and subject.
    active: Arc<Mutex<BTreeMap<(&'static str, String), Alert>>>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self { subscribers: broadcast::Sender::new(KEPT), active: Arc::default() }
    }
}

impl Alerts {
    pub fn subscribe(&self) -> broadcast::Receiver<Alert> {
        self.subscribers.subscribe()
    }

    pub fn raise(&self, alert: Alert) {
        let level = if alert.kind == AlertKind::Recovered { log::Level::Info } else { log::Level::Warn };
        log::log!(target: "alert", level, "{alert}");
        // Having no subscriber is fine.
        let _ = self.subscribers.send(alert);
    }

    /// Raises an alert unless its condition is known already. `text` follows the subject in a sentence.
    pub fn begin(&self, kind: AlertKind, subject: &str, text: impl FnOnce() -> String) {
        if let std::collections::btree_map::Entry::Vacant(slot) =
            self.active().entry((kind.as_str(), subject.to_owned()))
        {
            self.raise(slot.insert(Alert::new(kind, subject, format!("{subject} {}", text()))).clone());
        }
    }

    /// Raises an alert whether or not its condition is known, and keeps the condition active.
    pub fn renew(&self, alert: Alert) {
        self.active().entry((alert.kind.as_str(), alert.subject.clone())).or_insert_with(|| alert.clone());
        self.raise(alert);
    }

    /// Raises `recovered` if the condition had begun.
    pub fn end(&self, kind: AlertKind, subject: &str, text: &str) {
        let Some(began) = self.active().remove(&(kind.as_str(), subject.to_owned())) else { return };
        let seconds = Timestamp::now().duration_since(began.time).as_secs_f64();
        let text = format!("{subject} {text}; {} lasted {seconds:.1} s", kind.as_str());
        self.raise(Alert { ended: Some(kind), ..Alert::new(AlertKind::Recovered, subject, text) });
    }

    fn active(&self) -> MutexGuard<'_, BTreeMap<(&'static str, String), Alert>> {
        self.active.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
