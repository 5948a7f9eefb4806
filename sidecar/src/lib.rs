//! The library behind the `nozzle-sidecar` command. It is not a public API: what is `pub` is there for the
//! benchmark and the fuzz targets.
//!
//! Data flows one way: `input` → `batch` → `queue` → `filter` → `format` → `output`.

mod admin;
mod alerts;
mod app;
pub mod batch;
mod choice;
pub mod cli;
mod decode;
pub mod filter;
pub mod format;
mod input;
mod ledger;
mod logging;
mod meter;
mod net;
mod output;
pub mod queue;
pub mod settings;
mod units;
pub mod wire;

/// Property tests run the same cases each time, and leave no files.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
