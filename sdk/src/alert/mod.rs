mod kind;

pub use kind::AlertKind;
