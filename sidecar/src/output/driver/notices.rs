//! The sidecar's own lines to an aggregator: alerts, and what was lost. They overtake the queue and are not in the ledger.

use std::{collections::VecDeque, time::Duration};

use nozzle_sdk::AlertKind;
use tokio::{
    sync::broadcast::{Receiver, error::TryRecvError},
    time::Instant,
};

use crate::{
    alerts::Alert,
    batch::{Kind, Message, now},
    format,
    ledger::{Drops, Reason},
    queue::Cursor,
};

/// During a steady loss, one line covers this much time.
const LOSS_LINE_SPACING: Duration = Duration::from_secs(1);

/// The pause after a notice was refused. It doubles, so that a peer which never takes them is not disturbed.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone)]
pub struct Notice {
    line: Vec<u8>,
    /// Fixed, so that a resend has the same id.
    written: i64,
    /// For a loss line: the total that it brings the aggregator up to.
    pub reports: Option<(Reason, u64)>,
}

impl Notice {
    pub fn message(&self) -> Message<'_> {
        Message { kind: Kind::Syslog, label: b"", bytes: &self.line, received: self.written, origin: None }
    }
}

pub struct Notices {
    destination: String,
    hostname: String,
    alerts: Receiver<Alert>,
    waiting: VecDeque<Notice>,
    /// The drops that have a line, sent or not.
    covered: Drops,
    /// When the first and the last of the other drops were noticed, and their total then.
    losing: Option<(jiff::Timestamp, jiff::Timestamp, u64)>,
    next_loss_line: Instant,
    paused_until: Instant,
    pause: Duration,
}

impl Notices {
    pub fn new(destination: &str, hostname: &str, alerts: Receiver<Alert>, cursor: &Cursor) -> Self {
        Self {
            destination: destination.to_owned(),
            hostname: hostname.to_owned(),
            alerts,
            waiting: VecDeque::new(),
            covered: cursor.reported(),
            losing: None,
            next_loss_line: Instant::now(),
            paused_until: Instant::now(),
            pause: FIRST_PAUSE,
        }
    }

    /// Looks for new drops, and says whether any lack a line.
    pub fn observe(&mut self, cursor: &Cursor) -> bool {
        let (total, now) = (cursor.dropped().total(), jiff::Timestamp::now());
        if total > self.losing.map_or(self.covered.total(), |(_, _, seen)| seen) {
            self.losing = Some((self.losing.map_or(now, |(first, ..)| first), now, total));
        }
        self.losing.is_some()
    }

    /// Writes lines for new alerts and drops. `last_chance` ignores the spacing.
    pub fn gather(&mut self, cursor: &Cursor, last_chance: bool) {
        if !self.waiting.is_empty() {
            return;
        }
        loop {
            match self.alerts.try_recv() {
                // Its count goes in the loss line, once.
                Ok(alert) if alert.kind == AlertKind::QueueOverflow => {}
                Ok(alert) => {
                    let line = format::notice(
                        &self.hostname,
                        "alert",
                        &[("kind", alert.kind.as_str())],
                        &alert.to_string(),
                    );
                    self.waiting.push_back(Notice { line, written: now(), reports: None });
                }
                Err(TryRecvError::Lagged(_)) => {}
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        if self.observe(cursor) && (last_chance || Instant::now() >= self.next_loss_line) {
            self.write_loss_lines(cursor.dropped());
        }
    }

    pub fn is_ready(&self) -> bool {
        !self.waiting.is_empty() && Instant::now() >= self.paused_until
    }

    pub fn take(&mut self) -> Option<Notice> {
        self.is_ready().then(|| self.waiting.pop_front())?
    }

    /// Puts notices that may not have arrived back at the front.
    pub fn put_back(&mut self, notices: Vec<Notice>) {
        notices.into_iter().rev().for_each(|notice| self.waiting.push_front(notice));
    }

    pub fn pause(&mut self) {
        self.paused_until = Instant::now() + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    pub fn unpause(&mut self) {
        self.pause = FIRST_PAUSE;
    }

    fn write_loss_lines(&mut self, dropped: Drops) {
        let Some((first, last, _)) = self.losing.take() else { return };
        let (from, to) = (format!("{first:.0}"), format!("{last:.0}"));
        for (reason, count) in dropped.since(&self.covered) {
            let total = dropped.get(reason);
            let (count_text, total_text) = (count.to_string(), total.to_string());
            let params = [
                ("dropped", count_text.as_str()),
                ("reason", reason.as_str()),
                ("from", &from),
                ("to", &to),
                ("total", &total_text),
                ("destination", &self.destination),
            ];
            let text =
                format!("{count} messages for {} were lost: {}", self.destination, reason.explanation());
            let line = format::notice(&self.hostname, "loss", &params, &text);
            self.waiting.push_back(Notice { line, written: now(), reports: Some((reason, total)) });
        }
        self.covered = dropped;
        self.next_loss_line = Instant::now() + LOSS_LINE_SPACING;
    }
}
