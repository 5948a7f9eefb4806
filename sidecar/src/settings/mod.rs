//! URLs, the YAML file and BOSH manifests all fill one model. No other module sees their text.

mod model;

pub use model::*;
