//! Sends log lines on in batches, and on shutdown sends all that it was given.
//! `cargo run --example batching [URL]`
mod foundation;

use std::time::Duration;

use nozzle_sdk::{Error, Nozzle, Payload, Selector};
use tokio::time::{MissedTickBehavior, interval};

const MAX_LINES: usize = 500;
const MAX_WAIT: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let nozzle = foundation::connect(foundation::builder("batching").select(Selector::Logs)).await?;
    forward(nozzle, async |lines: Vec<String>| {
        println!("sent {} lines, the last: {:?}", lines.len(), lines[lines.len() - 1])
    })
    .await
}

/// Returns after the nozzle's shutdown, once everything is sent.
async fn forward<F: Future>(mut nozzle: Nozzle, mut send: impl FnMut(Vec<String>) -> F) -> Result<(), Error> {
    let (mut alerts, mut lines) = (nozzle.alerts(), Vec::new());
    let mut deadline = interval(MAX_WAIT);
    deadline.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let outcome = loop {
        tokio::select! {
            biased;
            Some(alert) = alerts.next() => eprintln!("{}: {alert}", alert.kind()),
            _ = deadline.tick() => if !lines.is_empty() {
                send(std::mem::take(&mut lines)).await;
            },
            batch = nozzle.next_batch() => {
                let Some(Ok(batch)) = batch else { break batch.transpose().map(drop) };
                for envelope in batch.iter() {
                    if let Payload::Log(log) = envelope.payload() {
                        lines.push(log.message.to_string());
                    }
                    if lines.len() == MAX_LINES {
                        send(std::mem::take(&mut lines)).await;
                    }
                }
            }
        }
    };
    if !lines.is_empty() {
        send(lines).await;
    }
    outcome
}

#[tokio::test]
async fn scaling_from_one_to_three_to_one_loses_nothing() -> Result<(), Box<dyn std::error::Error>> {
    use nozzle_sdk::testing::{Platform, Sample};

    let platform = Platform::start();
    let start_instance = async || {
        let nozzle = platform.nozzle("batching").connect().await?;
        let shutdown = nozzle.shutdown_handle();
        let sent = tokio::spawn(async {
            let mut sent = Vec::new();
            forward(nozzle, |lines| {
                sent.extend(lines);
                async {}
            })
            .await
            .map(|()| sent)
        });
        Ok::<_, Error>((shutdown, sent))
    };
    let mut numbers = 0..;
    let mut push = |count| {
        numbers.by_ref().take(count).for_each(|n: u32| platform.push(Sample::log("shop", n.to_string())))
    };

    let mut instances = vec![start_instance().await?];
    push(2000);
    instances.extend([start_instance().await?, start_instance().await?]);
    push(3000);

    // Each instance is stopped with envelopes on their way to it.
    let mut received = Vec::new();
    while let Some((shutdown, sent)) = instances.pop() {
        push(1000);
        shutdown.shutdown();
        if !instances.is_empty() {
            push(1000);
        }
        let sent = sent.await??;
        assert!(sent.len() > 1000, "every instance had its share");
        received.extend(sent.iter().flat_map(|line| line.parse::<u32>()));
    }
    received.sort();
    assert_eq!(received, Vec::from_iter(0..10_000));
    Ok(())
}
