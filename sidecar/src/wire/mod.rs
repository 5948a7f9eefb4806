//! Protocols as plain functions and state machines over bytes. Nothing here does I/O.

pub mod broker;
pub mod framing;
pub mod partial;
pub mod relp;
pub mod scan;
pub mod syslog;
pub mod text;
