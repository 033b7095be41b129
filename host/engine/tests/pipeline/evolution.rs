//! What each `schema.change.behavior` makes of each change.

use inlet_core::{Alteration, Result};
use inlet_in_memory::Entry;

use crate::job::{Job, add_column, spec};

/// The table starts as `id v: 1 10`, and gets a second row after the change. Gives what the sink then has.
fn after(behavior: Option<&str>, change: Entry, column: &str) -> Result<String> {
    let job = Job::new(spec(
        &behavior.map(|name| format!("pipeline: {{schema.change.behavior: {name}}}")).unwrap_or_default(),
    )?);
    job.create("t", &["id", "v"])?;
    job.put("t", &[("id", 1), ("v", 10)])?;
    job.catch_up()?;
    job.apply("t", change)?;
    job.put("t", &[("id", 2), (column, 20)])?;
    let stopped = if job.catch_up().is_err() { "stopped at " } else { "" };
    Ok(format!("{stopped}{}", job.shown("t")))
}

fn check(change: &Entry, column: &str, outcomes: [&str; 5]) -> Result<()> {
    let behaviors = [None, Some("LENIENT"), Some("EVOLVE"), Some("IGNORE"), Some("EXCEPTION")];
    for (behavior, expected) in behaviors.into_iter().zip(outcomes) {
        assert_eq!(after(behavior, change.clone(), column)?, expected, "under {behavior:?}");
    }
    Ok(())
}

const STOPPED: &str = "stopped at id v: 1 10";

#[test]
fn an_added_column() -> Result<()> {
    let added = "id v w: 1 10 null, 2 null 20";
    check(&add_column(2, "w"), "w", [added, added, added, "id v: 1 10, 2 null", STOPPED])
}

#[test]
fn a_dropped_column() -> Result<()> {
    let kept = "id v: 1 10, 2 null";
    check(&Entry::Alter(Alteration::Drop("v".into())), "gone", [kept, kept, "id: 1, 2", kept, STOPPED])
}

#[test]
fn a_renamed_column() -> Result<()> {
    let (rename, backfilled) =
        (Alteration::Rename { from: "v".into(), to: "w".into() }, "id v w: 1 10 10, 2 null 20");
    check(
        &Entry::Alter(rename),
        "w",
        [backfilled, backfilled, "id w: 1 10, 2 20", "id v: 1 10, 2 null", STOPPED],
    )
}

#[test]
fn a_truncate() -> Result<()> {
    let kept = "id v: 1 10, 2 20";
    check(&Entry::Truncate, "v", [STOPPED, kept, "id v: 2 20", kept, STOPPED])
}

#[test]
fn a_delete_that_the_log_lacks() -> Result<()> {
    check(&Entry::UnloggedDelete(1), "v", ["id v: 2 20"; 5])
}
