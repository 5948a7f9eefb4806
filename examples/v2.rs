//! Reads the V2 gateway, which also carries events, and prints each envelope as JSON.
//! `cargo run --example v2 [API-URL]`
mod foundation;

use nozzle_sdk::{Event, Selector, Transport};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let builder = foundation::builder("v2")
        .transport(Transport::Gateway)
        .select(Selector::Logs)
        .select(Selector::Events)
        .select(Selector::Counter("requests".into()));
    let mut nozzle = foundation::connect(builder).await?;
    while let Some(event) = nozzle.next().await {
        match event? {
            Event::Envelope(envelope) => println!("{}", serde_json::to_string(&envelope)?),
            Event::Alert(alert) => eprintln!("{}", serde_json::to_string(&alert)?),
            Event::Connected { url } => eprintln!("connected to {url}"),
        }
    }
    Ok(())
}
