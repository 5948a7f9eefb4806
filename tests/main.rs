//! The sidecar's binary, run as an operator runs it, against peers on loopback.
#![allow(clippy::unwrap_used)]

mod broker;
mod check;
mod control;
mod deployment;
mod destinations;
mod files;
mod firehose;
mod forwarding;
mod http;
mod metrics;
mod outages;
mod queue;
mod reload;
mod relp;
mod rsyslog;
mod service;
mod settings;
mod soak;
mod stored;
mod support;
mod syslog_ng;
mod tls;
mod webhooks;
