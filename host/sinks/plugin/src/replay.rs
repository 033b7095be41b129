//! Gives a sink plugin the steps of a stored journal, from where the last attempt got to.

use inlet_connector::CommitId;
use inlet_core::{Alteration, CrashPoint, Error, ErrorKind, Result, Table, TableChange};
use inlet_store::Store;
use inlet_wasm::Guarantee;

use crate::journal::Sealed;
use crate::record::JournalStep;
use crate::retrying::RetryingSink;

pub fn replay(
    journal: &Sealed,
    store: &Store,
    guest: &mut RetryingSink,
    checkpoint: &CommitId,
    is_recovery: bool,
) -> Result<()> {
    let (done, mut is_unflushed) = (if is_recovery { journal.done(store)? } else { 0 }, false);
    for (index, step) in journal.read(store)?.enumerate().skip(done) {
        let (step, is_due_for_recycling) = (step?, guest.is_due_for_recycling());
        // Earlier rows may not fit the table after a change, so they must never come again.
        if (is_due_for_recycling || matches!(step, JournalStep::Change(..)))
            && std::mem::take(&mut is_unflushed)
        {
            guest.flush(checkpoint).map_err(already_stored)?;
            journal.mark_done(store, index)?;
        }
        if is_due_for_recycling {
            guest.renew(checkpoint)?;
        }
        match step {
            // No commit would follow their flush.
            JournalStep::Write(_) if guest.guarantee() == Guarantee::TwoPhase => {
                return Err(Error::fatal(
                    "the sink has become two-phase, and the last checkpoint keeps rows for it as it was",
                )
                .with_fix("run once with the sink's earlier file and options, and then change them"));
            }
            JournalStep::Write(batch) => {
                guest.write(&batch, &format!("{}-{index}", journal.id)).map_err(already_stored)?;
                is_unflushed = true;
            }
            JournalStep::Change(table, change) => {
                if !(is_recovery && is_made(guest, &table, &change)?) {
                    guest.apply_change(&table, &change)?;
                }
                CrashPoint::AFTER_SINK_CHANGE.pass();
                journal.mark_done(store, index + 1)?;
            }
        }
    }
    if is_unflushed { guest.flush(checkpoint).map(drop).map_err(already_stored) } else { Ok(()) }
}

fn is_made(guest: &mut RetryingSink, before: &Table, change: &TableChange) -> Result<bool> {
    if !guest.has_catalog() {
        return Ok(false);
    }
    let Some(now) = guest.describe(before)? else { return Ok(*change == TableChange::Drop) };
    Ok(match change {
        TableChange::Alter(Alteration::Add(column, _)) => now.column(&column.name).is_some(),
        TableChange::Alter(Alteration::Drop(name) | Alteration::Rename { from: name, .. }) => {
            now.column(name).is_none()
        }
        TableChange::Alter(
            alteration @ (Alteration::Retype(..) | Alteration::AllowNull(_) | Alteration::Move(..)),
        ) => alteration.apply_to(&now).is_ok_and(|altered| altered == now),
        _ => false,
    })
}

fn already_stored(error: Error) -> Error {
    if error.kind() == ErrorKind::Rewind {
        return error;
    }
    let fix = format!(
        "{}. These rows are stored with the last checkpoint, and the next run sends them first, as they are: to \
         change them by a rule, start over with a new --state",
        error.fix().unwrap_or("mend the sink")
    );
    error.with_fix(fix)
}
