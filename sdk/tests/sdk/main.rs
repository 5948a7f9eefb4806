//! The SDK through its public API, against the test kit and recorded traffic.
#![allow(clippy::unwrap_used)]

mod alerts;
mod captures;
mod connections;
mod envelopes;
mod login;
mod names;
mod overload;
mod scaling;
mod streams;
mod support;
