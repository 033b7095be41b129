//! The crate through its public interface.
#![allow(clippy::unwrap_used)]

mod clauses;
mod limits;
mod rows;
mod upstream;
mod values;
