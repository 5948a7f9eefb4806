//! Applies new settings while running. Only what has changed is stopped, and nothing is until all has been checked.

mod plan;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::plan::Plan;
use super::{Plant, destination, notify, source::RunningSource};
use crate::{admin::Admin, logging, settings::Settings};

/// A source that takes longer than this to end, or to connect beside its forerunner, is not waited for.
const SOURCE_PATIENCE: Duration = Duration::from_secs(10);
const CONNECTED_POLL: Duration = Duration::from_millis(20);

/// How many of something, and what was done to them.
type Changes = Vec<(usize, &'static str)>;

impl Plant {
    /// Says what it has done.
    pub(super) async fn reload(&mut self, stop: &CancellationToken, admin: &Admin) -> Result<String> {
        ensure!(!stop.is_cancelled() && !self.stop_drivers.drain.is_cancelled(), "the sidecar is stopping");
        notify(&[NotifyState::Reloading, NotifyState::monotonic_usec_now()?]);
        let prepared = stop.run_until_cancelled(self.prepare()).await.context("the sidecar is stopping");
        let result = match prepared.flatten() {
            Ok((settings, plan, needs_restart)) => {
                admin.set_webhooks(&settings);
                Ok(format!("reloaded: {}{needs_restart}", self.apply(settings, plan, stop).await))
            }
            Err(error) => Err(error.context("the new settings are refused, and the old ones run on")),
        };
        self.roster.send_modify(|roster| {
            roster.reloads += u64::from(result.is_ok());
            roster.reload_error = result.as_ref().err().map(|error| format!("{error:#}"));
        });
        match &result {
            Ok(summary) => log::info!("{summary}"),
            Err(error) => log::error!("{error:#}"),
        }
        notify(&[NotifyState::Ready]);
        result
    }

    async fn prepare(&self) -> Result<(Settings, Plan, String)> {
        let options = self.options.clone().context("they cannot be read again")?;
        let mut settings = tokio::task::spawn_blocking(move || options.load()).await??;
        let needs_restart = keep_fixed(&mut settings, &self.settings);
        destination::validate(&settings)?;
        let plan = Plan::new(self, &settings).await?;
        Ok((settings, plan, needs_restart))
    }

    async fn apply(&mut self, settings: Settings, plan: Plan, stop: &CancellationToken) -> String {
        let old = std::mem::replace(&mut self.settings, Arc::new(settings));
        if old.log != self.settings.log {
            logging::configure(self.settings.log);
        }
        self.settings
            .notes
            .iter()
            .filter(|note| !old.notes.contains(note))
            .for_each(|note| log::info!("{note}"));
        // Destinations first, so that a new one gets all that a new source reads.
        let changes = [self.change_destinations(&old).await, self.change_sources(plan, stop).await].concat();
        let changes = changes.iter().filter(|(count, _)| *count > 0);
        let changes: Vec<_> = changes.map(|(count, what)| format!("{what}: {count}")).collect();
        if changes.is_empty() { "no source or destination has changed".into() } else { changes.join(", ") }
    }

    async fn change_destinations(&mut self, old: &Settings) -> Changes {
        let new = Arc::clone(&self.settings);
        let mut halted = self.roster.borrow().destinations.clone();
        halted.retain(|running| !new.destinations.contains(&running.settings));
        halted.iter().for_each(|running| running.halt.cancel());
        for running in &halted {
            running.ended.cancelled().await;
        }
        self.start_destinations();
        for name in subjects(old).difference(&subjects(&new)) {
            self.alerts.end_all(name, "is no longer in the settings");
        }
        let started = new.destinations.len() + halted.len() - old.destinations.len();
        vec![(started, "destinations started"), (halted.len(), "destinations stopped")]
    }

    async fn change_sources(&mut self, plan: Plan, stop: &CancellationToken) -> Changes {
        let Plan { kept, renewed, relieved, replaced, mut removed, added } = plan;
        removed.extend(relieved.iter().chain(&replaced).map(|(old, _)| old.clone()));
        let changes = vec![
            (added.len() + relieved.len() + replaced.len(), "sources started"),
            (removed.len(), "sources stopped"),
            (renewed.len(), "listeners given new certificates"),
        ];
        let renew = |(source, acceptor): (RunningSource, _)| {
            source.renewed_tls.send_replace(Some(acceptor));
            source
        };
        let staying = kept.into_iter().chain(renewed.into_iter().map(renew));
        self.roster.send_modify(|roster| roster.sources = staying.collect());
        added.into_iter().for_each(|opened| self.start_source(opened, true));
        for (old, group) in relieved {
            old.meter.set_connected(false);
            self.restart_source(group, Arc::clone(&old.meter));
            let connected = async {
                while old.meter.readings().connected != Some(true) {
                    sleep(CONNECTED_POLL).await;
                }
            };
            stop.run_until_cancelled(timeout(SOURCE_PATIENCE, connected)).await;
        }
        removed.iter().for_each(|source| source.stop.cancel());
        for source in &removed {
            let _ = timeout(SOURCE_PATIENCE, source.ended.cancelled()).await;
            self.alerts.end_all(&source.group.name(), "was stopped by a reload");
        }
        replaced.into_iter().for_each(|(old, group)| self.restart_source(group, old.meter));
        changes
    }
}

/// Puts back what only a restart can change, and says so if it differed.
fn keep_fixed(new: &mut Settings, old: &Settings) -> String {
    fn keep<T: Clone + PartialEq>(name: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
        (std::mem::replace(new, old.clone()) != *old).then_some(name)
    }
    let differing = [
        keep("data_dir", &mut new.data_dir, &old.data_dir).filter(|_| new.data_dir_chosen),
        keep("queue", &mut new.queue, &old.queue),
        keep("max_message_size", &mut new.max_message_size, &old.max_message_size),
        keep("hostname", &mut new.hostname, &old.hostname),
        keep("metrics", &mut new.metrics, &old.metrics),
    ];
    let names: Vec<_> = differing.into_iter().flatten().collect();
    if names.is_empty() { String::new() } else { format!("; a restart is needed for {}", names.join(", ")) }
}

/// The names that destinations' alerts are about.
fn subjects(settings: &Settings) -> BTreeSet<&str> {
    let names =
        settings.destinations.iter().flat_map(|to| to.endpoints.iter().map(|at| &at.name).chain([&to.name]));
    names.map(String::as_str).collect()
}
