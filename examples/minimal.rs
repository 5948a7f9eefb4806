//! Prints a few envelopes from a fake platform. `cargo run --example minimal`
use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{Event, Nozzle};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), nozzle_sdk::Error> {
    let platform = Platform::start();
    platform.generate(10, |number| Sample::log("shop", format!("order {number} accepted")));

    // For a real foundation, give https://api.SYSTEM-DOMAIN and your UAA client.
    let mut nozzle = Nozzle::builder(platform.api_url())
        .client_credentials(Platform::CLIENT_ID, Platform::CLIENT_SECRET)
        .subscription("minimal")
        .connect()
        .await?;
    while let Some(event) = nozzle.next().await {
        match event? {
            Event::Envelope(envelope) => println!("{}: {:?}", envelope.source_id(), envelope.payload()),
            Event::Alert(alert) => eprintln!("{}: {alert}", alert.kind()),
            Event::Connected { url } => eprintln!("connected to {url}"),
        }
        if nozzle.stats().snapshot().delivered == 10 {
            nozzle.shutdown();
        }
    }
    Ok(())
}
