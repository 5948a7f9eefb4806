//! Protocols as plain functions and state machines over bytes. Nothing here does I/O.

pub mod syslog;
pub mod text;
