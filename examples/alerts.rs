//! Acts on slow-consumer alerts, from a thread that works even while the handler is stuck.
//! `cargo run --example alerts [URL]`
mod foundation;

use nozzle_sdk::{Alert, AlertKind, Blame};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), nozzle_sdk::Error> {
    let mut nozzle = foundation::connect(foundation::builder("alerts")).await?;
    let alerts = nozzle.alerts();
    let pager = std::thread::spawn(|| alerts.blocking().for_each(|alert| report(&alert)));

    if let Some(fake) = &*foundation::FAKE {
        fake.truncating_buffer(98);
        fake.platform_drop(17_000);
        fake.slow_consumer(1);
        fake.close_policy_violation();
    }
    while let Some(batch) = nozzle.next_batch().await {
        batch?;
    }
    pager.join().expect("the pager does not panic");
    Ok(())
}

fn report(alert: &Alert) {
    let action = match (alert.kind(), alert.blame()) {
        (AlertKind::Recovered, _) => "clear",
        (AlertKind::Lagging, _) => "scale",
        (_, Blame::ThisNozzle) => "page",
        _ => "note",
    };
    println!("{action:5} {}: {alert}", alert.kind());
}
