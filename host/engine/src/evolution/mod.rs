//! Compares tables' schemas, and fits rows from one to another.

mod diff;
pub mod existing;
mod fit;

pub use diff::{by_id, growth, lenient, merged, spelled_as};
pub use fit::{fit, fit_for_now};
