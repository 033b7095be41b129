//! From the source's tables to the sink's: transforms, routes, and shards that merge.

mod edits;
mod plan;
mod programs;
mod recipe;
mod recopies;
mod router;
mod rules;
mod soft_deletes;
mod targets;
mod work;

pub use edits::{Edit, Verdict};
pub use recipe::Recipe;
pub use recopies::Recopies;
pub use router::Router;
pub use rules::{Routing, Rules};
pub use work::{Course, Job, merge, run_jobs};

/// The first few, for a message.
pub fn some_of(names: &[impl ToString]) -> String {
    let shown: Vec<_> = names.iter().take(3).map(ToString::to_string).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
