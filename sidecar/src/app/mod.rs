//! Puts the sources, the queue and the destinations together, and stops them in order.

mod destination;
mod monitor;
mod reload;
mod resend;
mod source;
mod supervisor;
mod trend;

use std::sync::Arc;

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use self::{destination::RunningDestination, monitor::Monitor, source::RunningSource};
use crate::{
    admin::{Admin, Board, Order},
    alerts::Alerts,
    input::{Group, inherited},
    ledger::Ledger,
    output::driver::Stop,
    queue::Queue,
    settings::{Options, Settings},
};

pub struct Sidecar {
    plant: Plant,
    monitor: Monitor,
    admin: Admin,
    orders: mpsc::Receiver<Order>,
}

/// Everything that moves data.
struct Plant {
    settings: Arc<Settings>,
    /// Where the settings came from, if they can be read again.
    options: Option<Options>,
    queue: Queue,
    alerts: Alerts,
    roster: watch::Sender<Roster>,
    sources: JoinSet<Result<()>>,
    stop_sources: CancellationToken,
    drivers: JoinSet<Result<()>>,
    stop_drivers: Stop,
}

/// What is running, as the monitor sees it.
#[derive(Clone, Default)]
struct Roster {
    sources: Vec<RunningSource>,
    destinations: Vec<RunningDestination>,
    reloads: u64,
    reload_error: Option<String>,
}

impl Sidecar {
    /// Opens the sources and starts forwarding. If that fails, the queue's accounts are left as they were.
    pub fn start(settings: Settings, queue: Queue, alerts: &Alerts) -> Result<Self> {
        let mut plant = Plant {
            settings: Arc::new(settings),
            options: None,
            queue,
            alerts: alerts.clone(),
            roster: watch::Sender::default(),
            sources: JoinSet::new(),
            stop_sources: CancellationToken::new(),
            drivers: JoinSet::new(),
            stop_drivers: Stop::default(),
        };
        let settings = Arc::clone(&plant.settings);
        destination::validate(&settings)?;
        let (board, orders) = Board::new(plant.queue.clone());
        let admin = Admin::start(&settings, &board, alerts)?;
        let opened = Group::all(&settings).into_iter().map(|group| plant.open_source(group, &settings));
        let opened = opened.collect::<Result<Vec<_>>>()?;
        inherited::ensure_all_taken()?;
        plant.start_destinations();
        opened.into_iter().flatten().for_each(|opened| plant.start_source(opened, false));
        let monitor = Monitor::new(&plant, board);
        Ok(Self { plant, monitor, admin, orders })
    }

    /// Lets SIGHUP and `reload` read the settings again.
    pub fn reloading_from(mut self, options: Options) -> Self {
        self.plant.options = Some(options);
        self
    }

    /// A way to ask for a reload.
    pub fn board(&self) -> Board {
        self.monitor.board.clone()
    }

    /// Runs until `stop`, a failure, or the end of every source with all delivered. Gives the final ledger.
    ///
    /// The sources end first, then the destinations drain until the deadline, and then the queue is synced.
    pub async fn run(self, stop: CancellationToken) -> (Ledger, Result<()>) {
        let Self { mut plant, mut monitor, admin, orders } = self;
        notify(&[NotifyState::Ready]);
        let result = tokio::select! {
            result = plant.run(&stop, orders, &admin) => result,
            never = monitor.run() => never,
        };
        plant.queue.close();
        let ledger = plant.queue.ledger();
        monitor.finish(&ledger);
        admin.finish().await;
        (ledger, result)
    }
}

impl Plant {
    async fn run(
        &mut self,
        stop: &CancellationToken,
        mut orders: mpsc::Receiver<Order>,
        admin: &Admin,
    ) -> Result<()> {
        let (mut result, mut halt_at) = (Ok(()), None);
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
                    notify(&[NotifyState::Stopping]);
                    self.stop_sources.cancel();
                    halt_at = Some(Instant::now() + self.settings.delivery_time());
                    continue;
                }
                () = sleep_until(halt_at.unwrap_or_else(Instant::now)), if may_halt => {
                    self.stop_drivers.halt.cancel();
                    continue;
                }
                Some(order) = orders.recv() => {
                    // Whoever asked may have gone.
                    match order {
                        Order::Reload(answer) => drop(answer.send(self.reload(stop, admin).await)),
                        Order::Resend(only, answer) => drop(answer.send(self.resend(only.as_deref()).await)),
                    }
                    continue;
                }
            };
            if let Err(error) = ended.context("a task ended unexpectedly").flatten() {
                result = result.and(Err(error));
                stop.cancel();
            }
        }
        result
    }
}

/// Tells systemd, if it started us.
fn notify(state: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(state) {
        log::warn!("cannot notify systemd: {error}");
    }
}
