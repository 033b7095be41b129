//! Flink CDC's projection and filter expressions.
//!
//! `syntax` parses a clause with no schema, `bind` types it for one schema, and `eval` runs it on whole
//! Arrow columns. `functions` holds each function's rule of typing beside its kernel.

mod bind;
mod calendar;
mod clauses;
mod decimal;
mod eval;
mod functions;
mod patterns;
mod program;
mod remark;
mod syntax;

pub use clauses::{Filter, Projection};
pub use functions::plugins::PluginFunctions;
pub use program::{Formula, Origin, Program, Settings};
pub use remark::{Clause, Remark};
