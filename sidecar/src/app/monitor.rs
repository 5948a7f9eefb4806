//! Reads the counts on the data's own thread and posts them on the board, so that its silence means that thread is stuck.

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed, time::Duration};

use nozzle_sdk::AlertKind;
use sd_notify::NotifyState;
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval},
};

use super::{
    Plant, Roster, notify,
    source::RunningSource,
    trend::{Noisiest, Trend},
};
use crate::{
    admin::{
        Board,
        report::{self, Report, SourceState},
    },
    alerts::{
        Alert, Alerts,
        queue_watch::{self, QueueWatch},
    },
    ledger::{Entry, Health, Ledger},
    logging,
    queue::Queue,
    units,
};

/// A source or a destination that is away for less than this does not fail `/healthz`.
const GRACE: Duration = Duration::from_secs(10);

/// Above this share of the queue, sources that can wait are being paused.
const FULL: f64 = 0.9;

pub struct Monitor {
    pub board: Board,
    queue: Queue,
    alerts: Alerts,
    roster: watch::Receiver<Roster>,
    hostname: String,
    queue_watch: QueueWatch,
    started: Instant,
    sampled: Instant,
    sources: HashMap<String, Track>,
    destinations: HashMap<String, Track>,
    noisiest: Noisiest,
}

/// The recent past of a source or a destination.
#[derive(Default)]
struct Track {
    messages: Trend,
    queued: Trend,
    queued_bytes: Trend,
    away_since: Option<Instant>,
}

impl Track {
    /// For how long it has been away, once that is past the grace.
    fn overdue(&mut self, is_away: bool) -> Option<String> {
        self.away_since = is_away.then(|| self.away_since.unwrap_or_else(Instant::now));
        let away = self.away_since?.elapsed();
        (away >= GRACE).then(|| units::time(away.as_secs_f64()))
    }
}

impl Monitor {
    pub(super) fn new(plant: &Plant, board: Board) -> Self {
        let ledger = plant.queue.ledger();
        let mut monitor = Self {
            board,
            queue: plant.queue.clone(),
            alerts: plant.alerts.clone(),
            roster: plant.roster.subscribe(),
            hostname: plant.settings.hostname.clone(),
            queue_watch: QueueWatch::new(plant.alerts.clone(), &ledger),
            started: Instant::now(),
            sampled: Instant::now(),
            sources: HashMap::new(),
            destinations: HashMap::new(),
            noisiest: Noisiest::default(),
        };
        monitor.sample(&ledger);
        monitor.post(ledger);
        monitor
    }

    pub async fn run(&mut self) -> ! {
        let (mut ticks, has_watchdog) =
            (interval(queue_watch::EVERY), sd_notify::watchdog_enabled().is_some());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_tick = tokio::select! {
                _ = ticks.tick() => true,
                () = self.board.wanted() => false,
            };
            let ledger = self.queue.ledger();
            if is_tick {
                self.queue_watch.look(&ledger, false);
                logging::catch_up();
                if has_watchdog {
                    notify(&[NotifyState::Watchdog]);
                }
                if self.sampled.elapsed() < queue_watch::EVERY * 3 / 2 {
                    continue;
                }
                self.sample(&ledger);
            }
            self.post(ledger);
        }
    }

    pub fn finish(&mut self, ledger: &Ledger) {
        self.queue_watch.look(ledger, true);
    }

    fn sample(&mut self, ledger: &Ledger) {
        let seconds = std::mem::replace(&mut self.sampled, Instant::now()).elapsed().as_secs_f64().max(0.001);
        let sources = &self.roster.borrow().sources;
        self.sources.retain(|name, _| sources.iter().any(|source| source.group.name() == *name));
        for source in sources {
            let track = self.sources.entry(source.group.name()).or_default();
            track.messages.sample(source.meter.readings().messages, seconds);
        }
        self.noisiest.sample(sources.iter().flat_map(|source| source.meter.take_senders()), seconds);
        self.destinations.retain(|name, _| ledger.destinations.iter().any(|entry| entry.name == *name));
        for entry in &ledger.destinations {
            let track = self.destinations.entry(entry.name.clone()).or_default();
            track.messages.sample(entry.counts.delivered, seconds);
            track.queued.sample(entry.queued, seconds);
            track.queued_bytes.sample(entry.queued_bytes, seconds);
        }
    }

    fn post(&mut self, ledger: Ledger) {
        let (roster, active, mut problems) = (self.roster.borrow().clone(), self.alerts.active(), Vec::new());
        let sources =
            roster.sources.iter().map(|source| self.source(source, &active, &mut problems)).collect();
        let destinations =
            ledger.destinations.iter().map(|entry| self.destination(entry, &ledger, &roster, &mut problems));
        let destinations = destinations.collect();
        let losses = active
            .iter()
            .filter(|alert| matches!(alert.kind, AlertKind::QueueOverflow | AlertKind::BufferOverflow));
        problems.extend(losses.map(|alert| format!("{} is losing messages", alert.subject)));
        problems.extend(
            ledger.disk_fault.iter().map(|fault| format!("the queue's disk takes no writes: {fault}")),
        );
        if ledger.backlog_bytes as f64 >= FULL * ledger.capacity_bytes as f64 {
            problems.push("the queue is full".into());
        }
        if self.queue.has_lost_keeper() {
            problems.push("the queue is no longer synced; restart the sidecar".into());
        }
        self.board.post(Report {
            running: true,
            hostname: self.hostname.clone(),
            uptime_seconds: self.started.elapsed().as_secs(),
            problems,
            sources,
            destinations,
            active_alerts: active.iter().map(Into::into).collect(),
            recent_alerts: self.alerts.recent().iter().map(Into::into).collect(),
            alert_totals: self.alerts.totals().map(|(kind, total)| (kind.as_str().into(), total)).collect(),
            noisiest: self.noisiest.top(),
            reloads: roster.reloads,
            reload_error: roster.reload_error,
            ..Report::of_ledger(&ledger)
        });
    }

    fn source(
        &mut self,
        source: &RunningSource,
        active: &[Alert],
        problems: &mut Vec<String>,
    ) -> report::Source {
        let (name, readings) = (source.group.name(), source.meter.readings());
        let state = if source.ended.is_cancelled() {
            SourceState::Ended
        } else if active.iter().any(|alert| alert.condition() == (AlertKind::Disconnected, &name))
            || readings.firehose.is_some_and(|firehose| firehose.connections == 0)
        {
            SourceState::Down
        } else if readings.connected == Some(false) {
            SourceState::Connecting
        } else {
            SourceState::Up
        };
        let track = self.sources.entry(name.clone()).or_default();
        let away = track.overdue(matches!(state, SourceState::Down | SourceState::Connecting));
        problems.extend(away.map(|time| format!("{name} has been disconnected for {time}")));
        report::Source {
            name,
            state,
            received: readings.messages,
            received_bytes: readings.bytes,
            flow: track.messages.flow(),
            connections: readings.connections,
            backlog: readings.backlog,
            firehose: readings.firehose.map(Into::into),
            restarts: source.meter.pulse.restarts.load(Relaxed),
        }
    }

    fn destination(
        &mut self,
        entry: &Entry,
        ledger: &Ledger,
        roster: &Roster,
        problems: &mut Vec<String>,
    ) -> report::Destination {
        let track = self.destinations.entry(entry.name.clone()).or_default();
        let away = track.overdue(entry.health != Health::Up);
        problems.extend(away.map(|time| format!("{} has been down for {time}", entry.name)));
        let running = roster.destinations.iter().find(|running| running.settings.name == entry.name);
        let time_for =
            |amount: u64, rate: f64| (entry.queued > 0 && rate > 0.0).then(|| amount as f64 / rate);
        report::Destination {
            flow: track.messages.flow(),
            seconds_to_drain: time_for(entry.queued, -track.queued.rate()),
            seconds_to_fill: time_for(
                ledger.capacity_bytes.saturating_sub(entry.queued_bytes),
                track.queued_bytes.rate(),
            ),
            restarts: running.map_or(0, |running| running.meter.pulse.restarts.load(Relaxed)),
            ..entry.into()
        }
    }
}
