//! What the author asks for ([`Builder`]), checked and completed from the URL ([`Plan`]).

mod builder;
mod plan;
mod selection;

pub use builder::{Builder, Transport};
pub(crate) use plan::{Address, Plan};
pub(crate) use selection::Selection;
pub use selection::Selector;
