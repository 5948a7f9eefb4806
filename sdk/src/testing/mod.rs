//! A kit for testing a nozzle without a foundation.

mod encode;
mod sample;

pub use sample::Sample;
