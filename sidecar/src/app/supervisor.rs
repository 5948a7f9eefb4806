//! Restarts a source or a destination that panics or sticks, and leaves the others alone.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{FutureExt, future::BoxFuture};
use nozzle_sdk::AlertKind;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    alerts::{Alert, Alerts},
    meter::{Meter, Pulse},
};

/// A minute's worth. They are counted, not timed, so that a process which was suspended is not taken for stuck.
const MISSED_BEATS: u32 = 12;

/// A run that lasts this long was a recovery.
const PROVEN_AFTER: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// One run of a part, and the token that ends it. The token is cancelled when the run is given up.
pub struct Run {
    pub task: BoxFuture<'static, Result<()>>,
    pub stop: CancellationToken,
}

pub struct Supervisor {
    pub name: String,
    /// The alert for a part that is not running.
    pub kind: AlertKind,
    pub alerts: Alerts,
    pub meter: Arc<Meter>,
    /// Once this is cancelled, nothing is started again.
    pub stop: CancellationToken,
    /// Whether an error, too, is a reason to start again, rather than to end the sidecar.
    pub retries_errors: bool,
}

impl Supervisor {
    /// `on_trouble` is called each time that a run is given up.
    pub async fn run(
        self,
        mut run: Result<Run>,
        mut start: impl FnMut() -> Result<Run>,
        on_trouble: impl Fn(),
    ) -> Result<()> {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let pauses = pauses.with_max_delay(LONGEST_PAUSE).without_max_times();
        let (mut delays, mut is_restarted) = (pauses.build(), false);
        loop {
            let began = Instant::now();
            let trouble = match run {
                Ok(run) => match self.watch(run, is_restarted).await {
                    Ok(Err(error)) if self.retries_errors => format!("failed: {error:#}"),
                    Ok(ended) => return ended,
                    Err(trouble) => trouble.to_owned(),
                },
                Err(error) => format!("cannot start: {error:#}"),
            };
            if began.elapsed() > LONGEST_PAUSE {
                delays = pauses.build();
            }
            on_trouble();
            self.meter.pulse.restarts.fetch_add(1, Relaxed);
            self.alerts.renew(Alert::new(
                self.kind,
                &self.name,
                format!("{} is being restarted: it {trouble}", self.name),
            ));
            if self.stop.run_until_cancelled(sleep(delays.next().unwrap_or_default())).await.is_none() {
                return Ok(());
            }
            self.meter.pulse.beats.store(0, Relaxed);
            (run, is_restarted) = (start(), true);
        }
    }

    /// How the run ended by itself, or what is wrong with it.
    async fn watch(&self, Run { task, stop }: Run, is_restarted: bool) -> Result<Result<()>, &'static str> {
        let _given_up = stop.drop_guard();
        let stuck = async {
            if is_restarted {
                sleep(PROVEN_AFTER).await;
                self.alerts.end(self.kind, &self.name, "runs again");
            }
            until_silent(&self.meter.pulse).await;
        };
        tokio::select! {
            biased;
            ended = AssertUnwindSafe(task).catch_unwind() => ended.map_err(|_| "panicked"),
            () = stuck => Err("was stuck for a minute"),
        }
    }
}

async fn until_silent(pulse: &Pulse) {
    let (mut last, mut missed) = (0, 0);
    while missed < MISSED_BEATS {
        sleep(Pulse::EVERY).await;
        let beats = pulse.beats.load(Relaxed);
        missed = if beats > 0 && std::mem::replace(&mut last, beats) == beats { missed + 1 } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use anyhow::bail;

    use super::*;

    /// Supervises `first` and then a run that idles for an hour. Gives the result, the restarts and the alerts.
    async fn supervise<F>(first: impl FnOnce(Arc<Meter>) -> F) -> (Result<()>, u64, Vec<String>)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (alerts, meter, stop) = (Alerts::default(), Arc::<Meter>::default(), CancellationToken::new());
        let first = Run { task: first(Arc::clone(&meter)).boxed(), stop: stop.child_token() };
        let (given_up, kind) = (first.stop.clone(), AlertKind::Disconnected);
        let supervisor = Supervisor {
            name: "in".into(),
            kind,
            alerts: alerts.clone(),
            meter: meter.clone(),
            stop,
            retries_errors: false,
        };
        let idle =
            || Ok(Run { task: sleep(Duration::from_secs(3600)).map(Ok).boxed(), stop: Default::default() });
        let result = supervisor.run(Ok(first), idle, || ()).await;
        assert!(given_up.is_cancelled() && alerts.active().is_empty());
        (
            result,
            meter.pulse.restarts.load(Relaxed),
            alerts.recent().iter().rev().map(Alert::to_string).collect(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_restarted_counted_and_alerted() {
        let (result, restarts, alerts) = supervise(|_| async { panic!("on purpose") }).await;
        assert!(result.is_ok() && restarts == 1);
        assert_eq!(alerts[0], "disconnected: in is being restarted: it panicked");
        assert!(alerts[1].starts_with("recovered: in runs again"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_part_that_stops_beating_is_restarted_and_one_that_never_beats_is_not() {
        let beat_once = |meter: Arc<Meter>| async move {
            meter.pulse.beat();
            pending().await
        };
        let (_, restarts, alerts) = supervise(beat_once).await;
        assert_eq!(
            (restarts, &*alerts[0]),
            (1, "disconnected: in is being restarted: it was stuck for a minute")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_is_final() {
        let (result, restarts, _) = supervise(|_| async { bail!("the password is wrong") }).await;
        assert!(result.is_err() && restarts == 0);
    }
}
