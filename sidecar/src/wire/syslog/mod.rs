//! Splits a syslog message into its fields, whichever dialect its sender speaks.

mod priority;

pub use priority::{Facility, Severity};
