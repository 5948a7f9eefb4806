//! Reads N envelopes, touching each one's type, origin and payload, and exits. With `--all` it reads every
//! field and tag.
//!
//! `FIREHOSE_TOKEN=… cargo run --release --example count URL N [--all]`
mod foundation;

use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

use nozzle_sdk::{Envelope, Error, Payload};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (url, wanted, all) = match &arguments[..] {
        [url, wanted] if let Ok(wanted) = wanted.parse() => (url, wanted, false),
        [url, wanted, all]
            if all == "--all"
                && let Ok(wanted) = wanted.parse() =>
        {
            (url, wanted, true)
        }
        _ => {
            eprintln!("usage: FIREHOSE_TOKEN=… count URL N [--all]");
            return ExitCode::from(2);
        }
    };
    match count(url, wanted, all).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(if error.is_settings() { 2 } else { 1 })
        }
    }
}

async fn count(url: &str, wanted: usize, all: bool) -> Result<(), Error> {
    let mut nozzle = foundation::real(url.into()).connect().await?;
    let alerts = nozzle.alerts();
    std::thread::spawn(|| alerts.blocking().for_each(|alert| eprintln!("{}: {alert}", alert.kind())));

    let (start, mut counted) = (Instant::now(), 0);
    while counted < wanted
        && let Some(batch) = nozzle.next_batch().await
    {
        for envelope in batch?.iter().take(wanted - counted) {
            if all {
                touch_all(&envelope)
            } else {
                touch(&envelope)
            }
            counted += 1;
        }
    }
    let (seconds, dropped) = (start.elapsed().as_secs_f64(), nozzle.stats().snapshot().dropped);
    println!(
        "{counted} envelopes in {seconds:.3} s, {:.0} a second, {dropped} dropped",
        counted as f64 / seconds
    );
    Ok(())
}

fn touch(envelope: &Envelope<'_>) {
    black_box((envelope.kind(), envelope.origin()));
    if let Payload::Gauge(gauge) = black_box(envelope.payload()) {
        gauge.metrics().for_each(|metric| _ = black_box(metric));
    }
}

/// In V1's shape, which is what noaa decodes.
fn touch_all(envelope: &Envelope<'_>) {
    black_box((envelope.timestamp(), envelope.origin(), envelope.deployment()));
    black_box((envelope.job(), envelope.index(), envelope.ip()));
    envelope.v1_events().for_each(|event| _ = black_box(event));
    envelope.v1_tags().for_each(|tag| _ = black_box(tag));
}
