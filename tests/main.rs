//! The sidecar's binary, run as an operator runs it, against peers on loopback.
#![allow(clippy::unwrap_used)]

mod destinations;
mod files;
mod firehose;
mod forwarding;
mod http;
mod outages;
mod queue;
mod relp;
mod rsyslog;
mod settings;
mod soak;
mod support;
mod syslog_ng;
mod tls;
