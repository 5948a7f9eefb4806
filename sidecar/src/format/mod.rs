//! Turns a stored message into the lines that a destination expects.

mod lines;

pub use lines::Lines;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FormatSettings {}
