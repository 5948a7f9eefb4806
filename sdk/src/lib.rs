//! A Cloud Foundry Firehose client that keeps up, and says when, where and why data is dropped.
#![warn(missing_docs)]

mod alert;
pub mod envelope;
#[cfg(feature = "testing")]
pub mod testing;

pub use alert::AlertKind;
pub use envelope::{Encoding, Envelope, Kind, Payload, Text};
