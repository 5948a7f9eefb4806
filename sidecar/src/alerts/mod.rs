//! Alerts from every stage: logged, counted, and passed to whoever subscribes.

pub mod queue_watch;
pub mod webhook;

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use nozzle_sdk::AlertKind;
use tokio::sync::broadcast;

use crate::logging;

/// A subscriber that is away, such as a dead aggregator, gets the newest this many.
const KEPT: usize = 256;

/// How many of the latest alerts `status` can show.
const RECENT: usize = 20;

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

    /// What it is about, the same for an alert and its recovery.
    pub fn condition(&self) -> (AlertKind, &str) {
        (self.ended.unwrap_or(self.kind), &self.subject)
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
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    /// Conditions that have begun and not ended: the latest text, with the time of the first.
    active: BTreeMap<(AlertKind, String), Alert>,
    recent: VecDeque<Alert>,
    totals: [u64; AlertKind::ALL.len()],
}

impl Default for Alerts {
    fn default() -> Self {
        Self { subscribers: broadcast::Sender::new(KEPT), record: Arc::default() }
    }
}

impl Alerts {
    pub fn subscribe(&self) -> broadcast::Receiver<Alert> {
        self.subscribers.subscribe()
    }

    fn raise(&self, alert: Alert) {
        logging::alert(&alert);
        let mut record = self.record();
        record.totals[alert.kind as usize] += 1;
        record.recent.truncate(RECENT - 1);
        record.recent.push_front(alert.clone());
        // Having no subscriber is fine.
        let _ = self.subscribers.send(alert);
    }

    /// Raises an alert unless its condition is known already. `text` follows the subject in a sentence.
    pub fn begin(&self, kind: AlertKind, subject: &str, text: impl FnOnce() -> String) {
        let alert = Alert::new(kind, subject, format!("{subject} {}", text()));
        if self.keep(&alert) {
            self.raise(alert);
        }
    }

    /// Raises an alert whether or not its condition is known, and keeps the condition active.
    pub fn renew(&self, alert: Alert) {
        self.keep(&alert);
        self.raise(alert);
    }

    /// Raises one of the SDK's alerts, and follows the conditions that they begin and end.
    pub fn pass_on(&self, source: &str, from: &nozzle_sdk::Alert) {
        let alert =
            Alert { ended: from.ended(), ..Alert::new(from.kind(), source, format!("{source}: {from}")) };
        if let Some(ended) = alert.ended {
            self.record().active.remove(&(ended, source.to_owned()));
        } else if from.is_lasting() {
            self.keep(&alert);
        }
        self.raise(alert);
    }

    /// Raises `recovered` if the condition had begun.
    pub fn end(&self, kind: AlertKind, subject: &str, text: &str) {
        let Some(began) = self.record().active.remove(&(kind, subject.to_owned())) else { return };
        let seconds = Timestamp::now().duration_since(began.time).as_secs_f64();
        let text = format!("{subject} {text}; {} lasted {seconds:.1} s", kind.as_str());
        self.raise(Alert { ended: Some(kind), ..Alert::new(AlertKind::Recovered, subject, text) });
    }

    /// Ends every condition of a source or a destination that is gone.
    pub fn end_all(&self, subject: &str, text: &str) {
        AlertKind::ALL.into_iter().for_each(|kind| self.end(kind, subject, text));
    }

    pub fn active(&self) -> Vec<Alert> {
        self.record().active.values().cloned().collect()
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Alert> {
        self.record().recent.iter().cloned().collect()
    }

    /// How many of each kind have been raised.
    pub fn totals(&self) -> impl Iterator<Item = (AlertKind, u64)> + use<> {
        AlertKind::ALL.into_iter().zip(self.record().totals)
    }

    /// Makes the condition active, or brings its text up to date. Says whether it is new.
    fn keep(&self, alert: &Alert) -> bool {
        let (mut record, key) = (self.record(), (alert.kind, alert.subject.clone()));
        let time = record.active.get(&key).map_or(alert.time, |known| known.time);
        record.active.insert(key, Alert { time, ..alert.clone() }).is_none()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
