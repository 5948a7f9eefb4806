//! Compiles the nozzle in the README.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
