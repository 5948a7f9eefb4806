//! Reads the ledger and raises `queue_filling` and `queue_overflow`.

use std::{collections::HashMap, time::Duration};

use nozzle_sdk::AlertKind;
use tokio::time::Instant;

use super::{Alert, Alerts};
use crate::ledger::{Drops, Entry, Ledger, Reason};

pub const EVERY: Duration = Duration::from_millis(500);

const QUEUE: &str = "the queue";

/// Filling is raised at half full, or from a tenth if the rest would go within `SOON`. It ends at a twentieth.
const SOON: Duration = Duration::from_secs(300);

/// A steady loss is announced this often, with its total.
const OVERFLOW_SPACING: Duration = Duration::from_secs(10);

/// The weight of the newest sample in the rate of growth.
const SMOOTHING: f64 = 0.3;

pub struct QueueWatch {
    alerts: Alerts,
    looked: Instant,
    backlog: u64,
    /// Bytes a second.
    growth: f64,
    /// By destination: the drops announced so far, and when the last were.
    announced: HashMap<String, (Drops, Option<Instant>)>,
}

impl QueueWatch {
    pub fn new(alerts: Alerts, ledger: &Ledger) -> Self {
        let known = |entry: &Entry| (entry.name.clone(), (entry.counts.dropped.clone(), None));
        let announced = ledger.destinations.iter().map(known).collect();
        Self { alerts, looked: Instant::now(), backlog: ledger.backlog_bytes, growth: 0.0, announced }
    }

    /// `is_last` announces drops without waiting for their turn.
    pub fn look(&mut self, ledger: &Ledger, is_last: bool) {
        self.filling(ledger);
        ledger.destinations.iter().for_each(|entry| self.overflow(entry, is_last));
    }

    fn filling(&mut self, ledger: &Ledger) {
        let elapsed = std::mem::replace(&mut self.looked, Instant::now()).elapsed().max(EVERY).as_secs_f64();
        let (backlog, capacity) = (ledger.backlog_bytes as f64, ledger.capacity_bytes.max(1) as f64);
        let grown = backlog - std::mem::replace(&mut self.backlog, ledger.backlog_bytes) as f64;
        self.growth += SMOOTHING * (grown / elapsed - self.growth);
        let (fill, left) = (
            backlog / capacity,
            Duration::try_from_secs_f64((capacity - backlog).max(0.0) / self.growth).ok(),
        );
        if let Some(fault) = &ledger.disk_fault {
            self.alerts.begin(AlertKind::QueueFilling, QUEUE, || {
                format!("counts as full because its disk takes no writes: {fault}")
            });
        } else if fill >= 0.5 || fill >= 0.1 && left.is_some_and(|left| left < SOON) {
            self.alerts.begin(AlertKind::QueueFilling, QUEUE, || {
                let behind = ledger.destinations.iter().max_by_key(|entry| entry.queued_bytes);
                let (name, queued) = behind.map_or(("", 0), |entry| (&entry.name, entry.queued));
                let outlook = left.map_or(String::new(), |left| format!(", and full in about {} s at this rate", left.as_secs()));
                format!(
                    "is {:.0}% of {:.0} MiB full{outlook}. {queued} messages wait for {name}; restore or speed it up, or raise --queue-size",
                    fill * 100.0,
                    capacity / f64::from(1 << 20),
                )
            });
        } else if fill < 0.05 {
            self.alerts.end(AlertKind::QueueFilling, QUEUE, "has room again");
        }
    }

    fn overflow(&mut self, entry: &Entry, is_last: bool) {
        let (name, dropped) = (&entry.name, &entry.counts.dropped);
        let (announced, last) = self.announced.entry(name.clone()).or_insert_with(|| (dropped.clone(), None));
        if !is_last && last.is_some_and(|last| last.elapsed() < OVERFLOW_SPACING) {
            return;
        }
        // Expiry is what the operator asked for, and the SDK has its own alert.
        let is_news =
            |(reason, _): &(Reason, u64)| !matches!(reason, Reason::Expired | Reason::FirehoseBuffer);
        let describe = |(reason, count): (Reason, u64)| {
            format!("{count} messages ({reason}, {} in all): {}", dropped.get(reason), reason.explanation())
        };
        let losses: Vec<String> = dropped.since(announced).filter(is_news).map(describe).collect();
        if !losses.is_empty() {
            self.alerts.renew(Alert::new(
                AlertKind::QueueOverflow,
                name,
                format!("{name} lost {}", losses.join(", and ")),
            ));
            (*announced, *last) = (dropped.clone(), Some(Instant::now()));
        } else if !is_last && last.take().is_some() {
            self.alerts.end(AlertKind::QueueOverflow, name, "has stopped losing messages");
        }
    }
}
