//! A Cloud Foundry Firehose client that keeps up, and says when, where and why data is dropped.
//!
//! ```no_run
//! use nozzle_sdk::{Event, Nozzle};
//!
//! # async fn run() -> Result<(), nozzle_sdk::Error> {
//! let mut nozzle = Nozzle::builder("https://api.sys.example.com")
//!     .client_credentials("my-nozzle", "secret")
//!     .subscription("my-nozzle")
//!     .connect()
//!     .await?;
//! while let Some(event) = nozzle.next().await {
//!     match event? {
//!         Event::Envelope(envelope) => println!("{}: {:?}", envelope.source_id(), envelope.payload()),
//!         Event::Alert(alert) => eprintln!("{}: {alert}", alert.kind()),
//!         Event::Connected { .. } => {}
//!     }
//! }
//! # Ok(()) }
//! ```
//!
//! A thread of the SDK's own reads the stream, answers pings, renews tokens and reconnects, whatever your
//! code is doing. It fills a buffer of fixed size, and counts exactly what does not fit.
//!
//! | Start at | For |
//! |---|---|
//! | [`Builder`] | Address, login, TLS, which stream, what to select |
//! | [`Nozzle`] | Reading, one envelope or one [`Batch`] at a time; shutting down |
//! | [`envelope`] | What an envelope holds |
//! | [`Alert`], [`Stats`] | Whether the nozzle keeps up, and what was lost |
//!
//! | Feature | Adds |
//! |---|---|
//! | `gateway` (default) | The V2 stream from the RLP gateway |
//! | `names` (default) | App, space and org names from the Cloud Controller |
//! | `rlp` | The V2 stream from the Reverse Log Proxy, over gRPC |
//! | `serde` | `Serialize` for envelopes, alerts and statistics |
//! | `testing` | The `testing` module: a fake platform and envelope constructors |
#![warn(missing_docs)]

mod alert;
mod auth;
mod buffer;
pub mod envelope;
mod error;
#[cfg(feature = "names")]
mod names;
mod net;
mod nozzle;
mod reader;
mod settings;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;

pub use alert::{Alert, AlertKind, Alerts, Blame, Lag};
pub use buffer::{Batch, Overflow, Snapshot, Stats};
pub use envelope::{Encoding, Envelope, Kind, Payload, Text};
pub use error::{Error, ErrorKind};
pub use nozzle::{Event, Nozzle, ShutdownHandle};
pub use reader::ProbeStep;
/// The version of rustls that [`Builder::tls_config`] takes.
pub use rustls;
pub use settings::{Builder, Selector, Transport};

/// Compiles and runs the samples in the guide.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Guide;

/// No lock here guards an invariant that a panic elsewhere could break.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
