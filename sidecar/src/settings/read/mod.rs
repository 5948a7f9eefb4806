//! From text to values, with the place of each for the sake of errors.

mod context;
mod field;
mod link;
mod section;
mod tree;
pub mod units;
mod yaml;

pub use context::{Context, Mistakes};
pub use field::Field;
pub use link::{Link, host};
pub use section::Section;
pub use yaml::Dialect;
