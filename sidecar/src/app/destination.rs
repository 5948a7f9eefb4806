//! A destination under supervision.

use std::{future::poll_fn, sync::Arc};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use nozzle_sdk::AlertKind;
use tokio_util::sync::CancellationToken;

use super::{
    Plant,
    supervisor::{Run, Supervisor},
};
use crate::{
    ledger::Health,
    meter::Meter,
    output::{
        driver::{Driver, Stop},
        link::Connector,
    },
    queue::Holder,
    settings::{Destination, Settings},
};

#[derive(Clone)]
pub struct RunningDestination {
    pub settings: Arc<Destination>,
    pub meter: Arc<Meter>,
    pub halt: CancellationToken,
    pub ended: CancellationToken,
}

/// Finds what would keep a destination from starting, before anything is changed.
pub fn validate(settings: &Settings) -> Result<()> {
    let mut endpoints = settings.destinations.iter().flat_map(|destination| &destination.endpoints);
    endpoints.try_for_each(|to| Connector::new(&to.transport).map(drop).with_context(|| to.name.clone()))
}

fn holder(destination: &Destination) -> Holder {
    Holder { name: destination.name.clone(), wait: destination.wait, shares: destination.share.is_some() }
}

impl Plant {
    /// Gives every destination in the settings its account, and starts those that are not running.
    pub(super) fn start_destinations(&mut self) {
        let settings = Arc::clone(&self.settings);
        self.queue.attach(&settings.destinations.iter().map(holder).collect::<Vec<_>>());
        let before = self.roster.borrow().destinations.clone();
        let start = |destination: &Destination| match before
            .iter()
            .find(|old| old.settings.name == destination.name)
        {
            Some(old) if !old.halt.is_cancelled() => old.clone(),
            old => {
                self.start_destination(destination, old.map(|old| Arc::clone(&old.meter)).unwrap_or_default())
            }
        };
        let running = settings.destinations.iter().map(start).collect();
        self.roster.send_modify(|roster| roster.destinations = running);
    }

    fn start_destination(&mut self, destination: &Destination, meter: Arc<Meter>) -> RunningDestination {
        let (halt, ended) = (self.stop_drivers.halt.child_token(), CancellationToken::new());
        let running = RunningDestination { settings: Arc::new(destination.clone()), meter, halt, ended };
        let supervisor = Supervisor {
            name: destination.name.clone(),
            kind: AlertKind::DestinationDown,
            alerts: self.alerts.clone(),
            meter: Arc::clone(&running.meter),
            stop: running.halt.clone(),
            retries_errors: false,
        };
        let (own, settings, queue) = (running.clone(), Arc::clone(&self.settings), self.queue.clone());
        let (alerts, drain) = (self.alerts.clone(), self.stop_drivers.drain.clone());
        let start = move || {
            let (halt, meter) = (own.halt.child_token(), Arc::clone(&own.meter));
            let (cursor, stop) =
                (queue.cursor(&own.settings.name), Stop { drain: drain.clone(), halt: halt.clone() });
            let mut driver = Driver::new(&own.settings, &settings, cursor, &alerts, stop)?.run().boxed();
            // Each of a driver's waits includes its tick, so one that is not woken is stuck.
            let task = poll_fn(move |context| {
                meter.pulse.beat();
                driver.poll_unpin(context)
            });
            Ok(Run { task: task.boxed(), stop: halt })
        };
        let (first, ended) = (start(), running.ended.clone().drop_guard());
        // One that keeps failing must not hold the queue against the healthy.
        let account = self.queue.cursor(&destination.name);
        self.drivers.spawn(async move {
            let _ended = ended;
            supervisor.run(first, start, move || account.set_health(Health::Down)).await
        });
        running
    }
}
