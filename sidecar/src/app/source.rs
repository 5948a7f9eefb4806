//! A source under supervision.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use nozzle_sdk::AlertKind;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{
    Plant,
    supervisor::{Run, Supervisor},
};
use crate::{
    alerts::Alerts,
    input::{Context, Group},
    meter::Meter,
    queue::Intake,
    settings::Settings,
};

#[derive(Clone)]
pub struct RunningSource {
    pub group: Group,
    pub meter: Arc<Meter>,
    pub renewed_tls: watch::Sender<Option<TlsAcceptor>>,
    pub stop: CancellationToken,
    pub ended: CancellationToken,
}

/// A source whose socket is open, or that is to be opened by its supervisor.
pub struct Opened {
    source: RunningSource,
    run: Result<Run>,
}

impl RunningSource {
    fn open(&self, settings: &Settings, intake: Intake, alerts: &Alerts) -> Result<Option<Run>> {
        let stop = self.stop.child_token();
        let context = Context {
            name: self.group.name(),
            intake: intake.metered(Arc::clone(&self.meter)),
            alerts: alerts.clone(),
            max_message_size: settings.max_message_size,
            stop: stop.clone(),
            renewed_tls: self.renewed_tls.subscribe(),
        };
        Ok(self.group.open(settings, context)?.map(|task| Run { task, stop }))
    }
}

impl Plant {
    pub(super) fn open_source(&self, group: Group, settings: &Settings) -> Result<Option<Opened>> {
        let source = self.new_source(group, Arc::default());
        let run = source.open(settings, self.queue.intake(), &self.alerts)?;
        Ok(run.map(|run| Opened { source, run: Ok(run) }))
    }

    /// Starts `group` in the place of another source, whose counts go on.
    pub(super) fn restart_source(&mut self, group: Group, meter: Arc<Meter>) {
        let source = self.new_source(group, meter);
        if let Some(run) = source.open(&self.settings, self.queue.intake(), &self.alerts).transpose() {
            self.start_source(Opened { source, run }, true);
        }
    }

    /// A source that a reload brought must not end the sidecar, so it `retries_errors`.
    pub(super) fn start_source(&mut self, Opened { source, run }: Opened, retries_errors: bool) {
        self.roster.send_modify(|roster| roster.sources.push(source.clone()));
        let supervisor = Supervisor {
            name: source.group.name(),
            kind: AlertKind::Disconnected,
            alerts: self.alerts.clone(),
            meter: Arc::clone(&source.meter),
            stop: source.stop.clone(),
            retries_errors,
        };
        let (settings, queue, alerts) = (Arc::clone(&self.settings), self.queue.clone(), self.alerts.clone());
        let ended = source.ended.clone().drop_guard();
        let again = move || source.open(&settings, queue.intake(), &alerts)?.context("its address is taken");
        self.sources.spawn(async move {
            let _ended = ended;
            supervisor.run(run, again, || ()).await
        });
    }

    fn new_source(&self, group: Group, meter: Arc<Meter>) -> RunningSource {
        let (stop, ended) = (self.stop_sources.child_token(), CancellationToken::new());
        RunningSource { group, meter, renewed_tls: watch::Sender::default(), stop, ended }
    }
}
