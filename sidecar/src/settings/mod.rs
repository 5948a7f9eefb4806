//! URLs, the YAML file and BOSH manifests all fill one model. No other module sees their text.
//!
//! `read` turns each of them into the same tree of values that know their place. The other files each take one part
//! of the model from that tree, and go on after a mistake so that all are reported together.

mod amqp;
mod destinations;
mod endpoint;
mod filter;
mod firehose;
mod format;
mod instance;
mod load;
mod manifest;
mod model;
mod operating;
mod queue;
mod read;
mod sources;
#[cfg(test)]
mod tests;
mod tls;

pub use load::{Options, default_data_dir, source};
pub use model::*;
pub use operating::LOG_LEVELS;
pub use read::Mistakes;
