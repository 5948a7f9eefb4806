//! Turns a stored message into the lines that a destination expects.

mod lines;
mod settings;

pub use lines::Lines;
pub use settings::{Format, FormatSettings, Instance, StructuredData};
