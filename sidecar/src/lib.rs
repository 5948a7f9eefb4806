//! The library behind the `nozzle-sidecar` command. It is not a public API.
//!
//! Data flows one way: `input` → `batch` → `queue` → `filter` → `format` → `output`.

pub mod admin;
pub mod alerts;
pub mod app;
pub mod batch;
pub mod choice;
pub mod cli;
pub mod decode;
pub mod filter;
pub mod format;
pub mod input;
pub mod ledger;
pub mod logging;
pub mod meter;
pub mod net;
pub mod output;
pub mod queue;
pub mod settings;
pub mod units;
pub mod wire;

/// Property tests run the same cases each time, and leave no files.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
