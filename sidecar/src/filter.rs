//! Which messages a destination takes.

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FilterSettings {}
