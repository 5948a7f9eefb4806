//! A kit for testing a nozzle without a foundation: a fake [`Platform`], and [`Sample`] envelopes.
//!
//! ```
//! use nozzle_sdk::testing::{Platform, Sample};
//! use nozzle_sdk::{AlertKind, Payload};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), nozzle_sdk::Error> {
//! let platform = Platform::start();
//! let mut nozzle = platform.nozzle("my-nozzle").connect().await?;
//!
//! platform.push(Sample::log("shop", "out of stock"));
//! let batch = nozzle.next_batch().await.unwrap()?;
//! assert!(matches!(batch.iter().next().unwrap().payload(), Payload::Log(log) if log.message == "out of stock"));
//!
//! platform.close_policy_violation();
//! assert_eq!(nozzle.alerts().next().await.unwrap().kind(), AlertKind::PolicyViolation);
//! # Ok(()) }
//! ```

mod api;
mod doppler;
mod encode;
mod platform;
mod sample;
mod server;
mod signals;
mod stream;

pub use platform::{Behavior, Platform};
pub use sample::{Sample, read_capture};
