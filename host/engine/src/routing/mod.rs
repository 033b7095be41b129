//! From the source's tables to the sink's: transforms, routes, and shards that merge.

mod edits;
mod plan;
mod router;
mod rules;
mod work;

pub use edits::{Edit, Verdict};
pub use router::{Outcome, Router};
pub use rules::{Converters, Rules};
pub use work::{Job, run_jobs};
