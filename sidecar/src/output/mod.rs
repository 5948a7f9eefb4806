//! From the queue to the aggregators. One `driver` runs every destination; a `link` is one transport's connection.

pub mod driver;
mod encoder;
pub mod link;
