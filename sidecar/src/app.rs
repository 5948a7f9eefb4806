//! Puts the sources, the queue and the destinations together, and stops them in order.

use anyhow::{Context, Result};
use tokio::{
    task::JoinSet,
    time::{Instant, interval, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    alerts::{
        Alerts,
        queue_watch::{self, QueueWatch},
    },
    input,
    ledger::Ledger,
    output::driver::{self, Driver, Stop},
    queue::{Holder, Queue},
    settings::{Destination, Settings},
};

pub struct Sidecar {
    settings: Settings,
    queue: Queue,
    watch: QueueWatch,
    sources: JoinSet<Result<()>>,
    stop_sources: CancellationToken,
    drivers: JoinSet<Result<()>>,
    stop_drivers: Stop,
}

fn holder(destination: &Destination) -> Holder {
    Holder { name: destination.name.clone(), wait: destination.wait, shares: destination.share.is_some() }
}

impl Sidecar {
    /// Opens the sources and starts forwarding. If that fails, the queue's accounts are left as they were.
    pub fn start(settings: Settings, queue: Queue, alerts: &Alerts) -> Result<Self> {
        let (stop_sources, stop_drivers) = (CancellationToken::new(), Stop::default());
        let sources = input::open_all(&settings, &queue.intake(), alerts, &stop_sources)?;
        let cursors = queue.attach(&settings.destinations.iter().map(holder).collect::<Vec<_>>());
        let mut drivers = JoinSet::new();
        for (destination, cursor) in settings.destinations.iter().zip(cursors) {
            drivers.spawn(Driver::new(destination, &settings, cursor, alerts, stop_drivers.clone())?.run());
        }
        let (watch, sources) =
            (QueueWatch::new(alerts.clone(), &queue.ledger()), sources.into_iter().collect());
        Ok(Self { settings, queue, watch, sources, stop_sources, drivers, stop_drivers })
    }

    /// Runs until `stop`, a failure, or the end of every source with all delivered. Gives the final ledger.
    ///
    /// The sources end first, then the destinations drain until the deadline, and then the queue is synced.
    pub async fn run(mut self, stop: CancellationToken) -> (Ledger, Result<()>) {
        let (mut result, mut halt_at, mut looks) = (Ok(()), None, interval(queue_watch::EVERY));
        while !(self.sources.is_empty() && self.drivers.is_empty()) {
            if self.sources.is_empty() {
                self.stop_drivers.drain.cancel();
            }
            let may_halt = halt_at.is_some() && !self.stop_drivers.halt.is_cancelled();
            let ended = tokio::select! {
                Some(ended) = self.sources.join_next() => ended,
                Some(ended) = self.drivers.join_next() => ended,
                () = stop.cancelled(), if halt_at.is_none() => {
                    log::info!("stopping");
                    self.stop_sources.cancel();
                    halt_at = Some(Instant::now() + self.settings.drain_timeout.saturating_sub(driver::WIND_DOWN));
                    continue;
                }
                () = sleep_until(halt_at.unwrap_or_else(Instant::now)), if may_halt => {
                    self.stop_drivers.halt.cancel();
                    continue;
                }
                _ = looks.tick() => {
                    self.watch.look(&self.queue.ledger(), false);
                    continue;
                }
            };
            if let Err(error) = ended.context("a task ended unexpectedly").flatten() {
                result = result.and(Err(error));
                stop.cancel();
            }
        }
        self.queue.close();
        let ledger = self.queue.ledger();
        self.watch.look(&ledger, true);
        (ledger, result)
    }
}
