//! Where the data's thread and the admin thread meet. Neither waits long for the other.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::timeout,
};

use super::report::Report;
use crate::queue::Queue;

/// The data's thread answers in microseconds, unless it is stuck.
const PATIENCE: Duration = Duration::from_secs(3);

/// What was done, in words.
pub type Answer = oneshot::Sender<Result<String>>;

/// Work for the data's thread.
pub enum Order {
    Reload(Answer),
    /// The set-aside messages of one destination, or of all.
    Resend(Option<String>, Answer),
}

#[derive(Clone)]
pub struct Board {
    queue: Queue,
    reports: watch::Sender<Report>,
    wanted: Arc<Notify>,
    orders: mpsc::Sender<Order>,
}

impl Board {
    pub fn new(queue: Queue) -> (Self, mpsc::Receiver<Order>) {
        let (orders, taken) = mpsc::channel(1);
        (Self { queue, reports: watch::Sender::default(), wanted: Arc::default(), orders }, taken)
    }

    pub fn post(&self, report: Report) {
        self.reports.send_replace(report);
    }

    /// Resolves when someone waits for a fresh report.
    pub async fn wanted(&self) {
        self.wanted.notified().await;
    }

    /// A fresh report. If the data's thread is stuck, the error is its last one, with that among its problems.
    pub async fn fresh(&self) -> Result<Report, Box<Report>> {
        let mut reports = self.reports.subscribe();
        self.wanted.notify_one();
        let is_fresh = timeout(PATIENCE, reports.changed()).await.is_ok();
        let mut report = reports.borrow().clone();
        if is_fresh {
            return Ok(report);
        }
        report.problems.insert(0, "the thread that moves the data is stuck; check the disk".into());
        Err(Box::new(report))
    }

    /// The best report to be had, with the ages of the backlogs if the disk tells them in time.
    pub async fn report(&self) -> Report {
        let report = match self.fresh().await {
            Ok(report)
                if report.backlog_bytes > 0
                    || report.depth() > 0
                    || !report.removed_destinations.is_empty() =>
            {
                report
            }
            Ok(report) => return report,
            Err(last) => return *last,
        };
        let (queue, copy) = (self.queue.clone(), report.clone());
        let aged = timeout(PATIENCE, tokio::task::spawn_blocking(move || copy.with_ages(&queue))).await;
        aged.ok().and_then(Result::ok).unwrap_or(report)
    }

    pub async fn order(&self, order: impl FnOnce(Answer) -> Order) -> Result<String> {
        let (answer, answered) = oneshot::channel();
        // If it is not taken, its answer is dropped with it.
        let _ = self.orders.send(order(answer)).await;
        answered.await.context("the sidecar is stopping")?
    }
}
