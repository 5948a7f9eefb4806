//! The library behind the `nozzle-sidecar` command. It is not a public API.
//!
//! Data flows one way: `input` → `batch` → `queue` → `filter` → `format` → `output`.

pub mod batch;
pub mod choice;
pub mod decode;
pub mod filter;
pub mod format;
pub mod net;
pub mod settings;
pub mod wire;
