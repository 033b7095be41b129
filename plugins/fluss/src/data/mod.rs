//! A batch's values, as columns of the server's schema.

mod buffers;
mod calendar;
pub mod check;
mod column;
mod json;
pub mod nested;
mod output;
pub mod text;

pub use buffers::Buffers;
pub use column::Column;
pub use output::Output;
