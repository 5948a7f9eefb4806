//! Which messages a destination takes.

mod settings;

pub use settings::{EventTypes, FilterSettings, Pattern, Rule};

pub use crate::wire::syslog::{Facility, Severity};
