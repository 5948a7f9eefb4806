//! `demo`: the real pipeline between a fake platform and a small aggregator, with a fault of each kind.

mod aggregator;

use std::{io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use nozzle_sdk::{
    AlertKind,
    testing::{Platform, Sample},
};
use tokio::{
    net::UnixDatagram,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::aggregator::Aggregator;
use crate::{
    alerts::Alerts,
    app::Sidecar,
    ledger::{Entry, Health},
    queue::Queue,
    settings::Options,
};

const APP: &str = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d";

/// Ends a demo that hangs. It is far more than a busy machine needs.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Firehose events in each wave of the outage.
const WAVE: u64 = 5_000;
const WAVES: u64 = 4;

/// The demo goes on if nobody reads it.
fn say(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn app_log(text: &str) -> Sample {
    let tags = [
        ("organization_name", "acme"),
        ("space_name", "prod"),
        ("app_name", "shop"),
        ("source_type", "APP/PROC/WEB"),
    ];
    tags.into_iter().fold(Sample::log(APP, text).instance("0"), |log, (key, value)| log.tag(key, value))
}

pub async fn run() -> Result<()> {
    let (dir, platform, aggregator) = (tempfile::tempdir()?, Platform::start(), Aggregator::start().await?);
    let socket = dir.path().join("syslog.sock");
    let login = format!("//{}:{}@", Platform::CLIENT_ID, Platform::CLIENT_SECRET);
    let firehose = platform.api_url().replacen("//", &login, 1) + "?subscription=demo";
    let options = Options {
        from: vec![firehose, format!("unix://{}", socket.display())],
        to: vec![format!("tcp://{}", aggregator.address)],
        data_dir: Some(dir.path().to_owned()),
        ..Options::default()
    };
    let settings = options.load()?;
    say(format_args!("Starting a Firehose, an aggregator and the sidecar between them, all on loopback."));
    let (queue, stop) = (Queue::open(&settings.data_dir, &settings.queue)?, CancellationToken::new());
    let sidecar = Sidecar::start(settings, queue.clone(), &Alerts::default())?;
    let mut demo = Demo { platform, aggregator, queue, sent: 0 };
    let story = async {
        let _stop_afterwards = stop.drop_guard_ref();
        timeout(TIME_LIMIT, demo.play(&socket)).await.context("the demo did not finish in time")?
    };
    let (played, (ledger, result)) = tokio::join!(story, sidecar.run(stop.clone()));
    result.and(played)?;
    let (entry, arrived) =
        (ledger.destinations.first().context("no ledger")?, demo.aggregator.seen.borrow().messages);
    say(format_args!("\nThe ledger for {entry}\nSent {}, and the aggregator counted {arrived}.", demo.sent));
    ensure!(arrived == demo.sent && entry.counts.delivered == arrived, "the totals do not agree");
    say(format_args!("Nothing was lost."));
    Ok(())
}

struct Demo {
    platform: Platform,
    aggregator: Aggregator,
    queue: Queue,
    sent: u64,
}

impl Demo {
    async fn play(&mut self, socket: &Path) -> Result<()> {
        self.platform.wait_for_connections(1).await;
        say(format_args!("\n1. Firehose events and component syslog are forwarded as RFC 5424."));
        self.push(app_log("order 4711 shipped"));
        self.push(Sample::counter("gorouter", "total_requests", 4, 120));
        self.push(Sample::gauge("rep", &[("CapacityRemainingMemory", 8192.0, "MiB")]));
        for line in ["<14>gorouter[812]: route added", "<11>uaa: token signing key is about to expire"] {
            UnixDatagram::unbound()?.send_to(line.as_bytes(), socket).await?;
            self.sent += 1;
        }
        self.all_arrived().await?;

        say(format_args!("\n2. Doppler's TruncatingBuffer overflows."));
        self.platform.truncating_buffer(100);
        self.sent += 2; // Its log line and its counter are forwarded like any event.
        self.notice(AlertKind::TruncatingBuffer, 1).await?;

        say(format_args!("\n3. The Firehose closes with 1008, and the sidecar subscribes again."));
        self.platform.close_policy_violation();
        self.notice(AlertKind::PolicyViolation, 1).await?;
        self.notice(AlertKind::Recovered, 1).await?;
        self.all_arrived().await?;

        say(format_args!("\n4. The aggregator dies, and the disk queue grows."));
        self.aggregator.kill();
        self.until(|entry| entry.health == Health::Down).await;
        for _ in 0..WAVES {
            (0..WAVE).for_each(|order| self.push(app_log(&format!("order {order} shipped"))));
            let entry = self.until(|entry| entry.counts.received == self.sent).await;
            say(format_args!("  queue      | {} messages, {} KiB", entry.queued, entry.queued_bytes / 1024));
        }

        say(format_args!("\n5. The aggregator returns, and gets the backlog."));
        self.aggregator.restart().await?;
        self.all_arrived().await?;
        self.notice(AlertKind::Recovered, 2).await
    }

    fn push(&mut self, sample: Sample) {
        self.platform.push(sample);
        self.sent += 1;
    }

    async fn all_arrived(&self) -> Result<()> {
        self.aggregator.seen.subscribe().wait_for(|seen| seen.messages >= self.sent).await?;
        Ok(())
    }

    /// Waits until the aggregator has had `count` alerts of this kind.
    async fn notice(&self, kind: AlertKind, count: usize) -> Result<()> {
        let param = format!("kind=\"{}\"", kind.as_str());
        let has_come = |seen: &aggregator::Seen| {
            seen.notices.iter().filter(|line| line.contains(&param)).count() >= count
        };
        self.aggregator.seen.subscribe().wait_for(has_come).await?;
        Ok(())
    }

    async fn until(&self, condition: impl Fn(&Entry) -> bool) -> Entry {
        loop {
            sleep(Duration::from_millis(200)).await;
            if let Some(entry) = self.queue.ledger().destinations.into_iter().find(&condition) {
                return entry;
            }
        }
    }
}
