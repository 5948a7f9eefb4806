//! Prints the Firehose. `cargo run --example minimal [URL]`
mod foundation;
use nozzle_sdk::Event;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), nozzle_sdk::Error> {
    let mut nozzle = foundation::connect(foundation::builder("minimal")).await?;
    while let Some(event) = nozzle.next().await {
        match event? {
            Event::Envelope(envelope) => println!("{} {:?}", envelope.source_id(), envelope.payload()),
            other => eprintln!("{other:?}"),
        }
    }
    Ok(())
}
