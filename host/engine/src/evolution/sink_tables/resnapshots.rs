//! A table's resnapshot in one sink: whether it can have one without harm, and what becomes of the rows that no source has.

use std::sync::Arc;

use inlet_core::{
    COPY_AGAIN, ChangeBatch, Column, DataType, Error, ErrorKind, OVERWRITE, Occupant, Publisher, Result,
    RowKind, Staging, Table, TableName, Zone,
};

use super::SinkTables;
use crate::evolution::ChangeKind;
use crate::evolution::existing::{Difference, differences, keeps_rows_apart};
use crate::routing::Deletion;
use crate::state::{RECEIPTS, UPKEEP};
use crate::sync::{Initiator, Reason, Urgency, needs_overwrite};

const NO_KEY: &str = "it has no primary key";

/// What the router knows of a resnapshot.
#[derive(Clone)]
pub struct ResnapshotPlan {
    /// Each sink completes it for its own table.
    pub staging: Staging,
    pub reason: Reason,
    pub deletion: Deletion,
    /// The table keeps rows on purpose that none of its sources has, such as a dropped shard's.
    pub has_orphans: bool,
    /// Its staging table keeps the shards' rows apart, to find a key that two of them have.
    pub may_share_keys: bool,
    pub has_stateful_plugin: bool,
    /// It starts now, and didn't in an earlier run.
    pub is_new: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    /// Into a staging table, while the original goes on.
    Beside { overwrites: bool },
    /// Into a staging table of a shape that the original lacks, so that stands still until it's replaced.
    Rebuilding { overwrites: bool },
    /// The sink can't stage it, so the copied rows are written to the original.
    InPlace,
    /// The sink can't stage it, and gets the difference that another sink finds.
    ByDifference,
    /// The table stays as it is.
    Declined,
}

impl Copying {
    pub fn has_staging(self) -> bool {
        matches!(self, Self::Beside { .. } | Self::Rebuilding { .. })
    }
}

/// Hands the difference on to the sinks that can't find it themselves.
pub type Forward<'a> = &'a mut dyn FnMut(&ChangeBatch) -> Result<()>;

struct Judge<'a> {
    plan: &'a ResnapshotPlan,
    zone: &'a Zone,
    /// The table may have rows that only the lake has, and nobody has said that they may go.
    asks: bool,
    /// A TRUNCATE that the stream didn't show may be why the sources are empty, and the user hasn't said to mirror one.
    asks_if_emptied: bool,
    forward: Forward<'a>,
}

impl Publisher for Judge<'_> {
    fn judge_extra_rows(&mut self, rows: ChangeBatch, are_sources_empty: bool) -> Result<ChangeBatch> {
        let deletion = if self.plan.reason.deletes { &self.plan.deletion } else { &Deletion::Removes };
        if let Deletion::Unknown(_) = deletion {
            let obstacle = format!(
                "its filter reads the clock, so the row with {} may have been deleted, or have left the filter",
                rows.describe_key(0)
            );
            return Err(refusal(&self.plan.reason, &obstacle).offering_to_keep_rows());
        }
        let judged = deletion.apply(rows, self.zone)?;
        let asks = self.asks || self.asks_if_emptied && are_sources_empty;
        let Some(row) = judged.kinds.iter().position(|kind| asks && *kind != RowKind::Insert) else {
            return Ok(judged);
        };
        let whose = match (self.plan.has_orphans, self.asks) {
            (true, _) => "kept on purpose, as a dropped shard's are",
            (false, true) => "another writer's, or ones that were kept through a TRUNCATE",
            (false, false) => "all that's left of a table that was truncated or replaced",
        };
        let problem = format!(
            "{}, and it has rows that no source has, such as the one with {}. They may have been deleted, or be {whose}",
            self.plan.reason.why,
            judged.describe_key(row)
        );
        Err(Error::fatal(problem).with_fix(format!("delete them, with {COPY_AGAIN}")).offering_to_keep_rows())
    }

    fn observe(&mut self, changes: &ChangeBatch) -> Result<()> {
        (self.forward)(changes)
    }
}

/// Whether only the sink may have the column's values.
fn is_kept(plan: &ResnapshotPlan, column: &String) -> bool {
    !plan.staging.filled_columns.iter().any(|name| name.eq_ignore_ascii_case(column))
        && !plan.reason.renamed.contains(column)
}

fn refusal(reason: &Reason, obstacle: &str) -> Error {
    Error::fatal(format!("{}, and it can't be copied again by itself: {obstacle}", reason.why))
        .with_fix(format!("replace all its rows with those that the sources have now, with {OVERWRITE}"))
}

impl SinkTables {
    pub(super) fn why_rows_count(&self, actual: &Table) -> Option<String> {
        actual
            .primary_key
            .is_empty()
            .then(|| NO_KEY.to_owned())
            .or_else(|| self.sink.why_rows_count(&actual.name))
    }

    /// Whether an alteration is needless, because a copy in the new shape will replace the table.
    pub(super) fn awaits_rebuild(&self, wanted: &Arc<Table>, overwrites: bool) -> Result<bool> {
        let actual = self
            .open
            .get(&wanted.name)
            .filter(|actual| overwrites || self.sink.why_rows_count(&actual.name).is_none());
        let Some(actual) = actual.filter(|_| self.sink.has_staging()) else {
            return Ok(false);
        };
        Ok(self.rebuilt(actual, &*self.with_own_keys(wanted)?, overwrites).is_some())
    }

    /// Whether the table's primary key is one that the pipeline has had, and has no more.
    fn has_lost_key(&self, actual: &Table, wanted: &Table) -> bool {
        let was_ours = self.made.contains(&actual.name) || self.keyed_by_pipeline.contains(&actual.name);
        was_ours && wanted.primary_key.is_empty() && !actual.primary_key.is_empty()
    }

    /// The table's next shape, if the pipeline's rows can't go into the one that it has.
    fn rebuilt(&self, actual: &Table, wanted: &Table, overwrites: bool) -> Option<Table> {
        let is_reason = |difference: &Difference| match difference {
            // A table that was there before may have a key of its own on purpose.
            Difference::Key { kind: "primary", ours, .. } => match ours.is_empty() {
                true => overwrites && self.has_lost_key(actual, wanted),
                false => self.made.contains(&actual.name) || !keeps_rows_apart(actual, wanted),
            },
            Difference::Narrow { theirs, ours } => {
                let is_key = actual.column_names(&actual.identity()).contains(&theirs.name);
                overwrites
                    || is_key
                        && ours.arrow() != theirs.data_type.arrow()
                        && !matches!(theirs.data_type, DataType::VarChar(_))
            }
            _ => false,
        };
        differences(actual, wanted).iter().any(is_reason).then_some(())?;
        let mut table = actual.clone();
        for column in &mut table.columns {
            let spare = Column { nullable: true, ..column.clone() };
            *column = wanted.column(&column.name).cloned().unwrap_or(spare);
        }
        table
            .columns
            .extend(wanted.columns.iter().filter(|column| actual.column(&column.name).is_none()).cloned());
        if !wanted.primary_key.is_empty() {
            let own = wanted
                .column_names(&wanted.primary_key)
                .into_iter()
                .filter_map(|name| table.column_index(&name));
            table.primary_key = own.collect();
            let partitions = actual.partition_keys.iter().filter(|index| actual.primary_key.contains(index));
            let missing: Vec<_> =
                partitions.filter(|index| !table.primary_key.contains(index)).copied().collect();
            table.primary_key.extend(missing);
        } else if overwrites && self.has_lost_key(actual, wanted) {
            table.primary_key.clear();
        }
        table.forbid_null_keys();
        Some(table)
    }

    pub(super) fn open_staging(&mut self, plan: &ResnapshotPlan) -> Result<()> {
        let (original, name) = (plan.staging.original(), plan.staging.table.name.clone());
        let Some(actual) = self.open.get(&original).cloned() else { return Ok(()) };
        let wanted = self.with_own_keys(&Arc::new(Table {
            name: original.clone(),
            ..Table::clone(&plan.staging.table)
        }))?;
        let overwrites = match self.choose_method(plan, &actual, &wanted)? {
            Copying::Beside { overwrites } => overwrites,
            unstaged => {
                self.copying.insert(original, unstaged);
                return Ok(());
            }
        };
        let rebuilt = self.rebuilt(&actual, &wanted, plan.reason.overwrites);
        let copying = if rebuilt.is_some() {
            Copying::Rebuilding { overwrites }
        } else {
            Copying::Beside { overwrites }
        };
        let mut staged = Table { name: name.clone(), ..rebuilt.unwrap_or(Table::clone(&actual)) };
        if plan.may_share_keys
            && self.why_rows_count(&staged).or(self.sink.why_rows_count(&original)).is_none()
        {
            staged = Staging::with_source_column(staged);
        }
        let receipt =
            self.receipts.remove(&name.key()).filter(|_| !plan.is_new).map(|receipt| (name.clone(), receipt));
        self.sink.check_receipts(receipt.as_slice()).map_err(|error| match error.kind() {
            ErrorKind::Fatal => error.with_fix(format!("start its copy over, with {COPY_AGAIN}")),
            _ => error,
        })?;
        self.sink.open_staging(&staged, plan.is_new)?;
        let staged = self.sink.describe_table(&name)?;
        self.open.insert(name, Arc::new(staged));
        self.copying.insert(original, copying);
        Ok(())
    }

    /// What the user hasn't asked for must neither count a row twice nor destroy what only the lake has.
    fn choose_method(&mut self, plan: &ResnapshotPlan, actual: &Table, wanted: &Table) -> Result<Copying> {
        let (reason, why_rows_count) = (&plan.reason, self.why_rows_count(actual));
        let is_requested = reason.initiator == Initiator::Requested;
        let refuse = |error: Error| {
            if reason.is_optional { Ok(Copying::Declined) } else { Err(error.offering_to_keep_rows()) }
        };
        if plan.has_stateful_plugin && !is_requested {
            let error = refusal(reason, "a plugin with state would count its rows twice");
            return refuse(error.with_fix(format!("copy it all the same, with {COPY_AGAIN}")));
        }
        if !self.sink.has_staging() {
            let obstacle = match &why_rows_count {
                Some(why) => Some(format!("a sink that isn't Paimon would get its rows twice, since {why}")),
                None if let Some(column) =
                    actual.columns.iter().find(|column| is_kept(plan, &column.name)) =>
                {
                    Some(format!(
                        "a sink that isn't Paimon would lose the values that only it has, in `{}`",
                        column.name
                    ))
                }
                None if reason.deletes && !self.has_staging_beside => Some(
                    "a sink that isn't Paimon can't be read back, to find the rows that are gone".to_owned(),
                ),
                None => None,
            };
            return match obstacle {
                Some(obstacle) if !is_requested && self.sink.occupant(&actual.name)? != Occupant::Nobody => {
                    refuse(refusal(reason, &obstacle).with_fix(
                        "`schema.change.backfill: false` under `pipeline` lets every such change pass",
                    ))
                }
                _ if why_rows_count.is_some() => {
                    self.report.warn(Error::fatal(format!(
                        "{}: a sink that isn't Paimon doesn't get the second copy: {NO_KEY}",
                        actual.name
                    )));
                    Ok(Copying::Declined)
                }
                _ if reason.urgency == Urgency::Recurring && self.has_staging_beside => {
                    Ok(Copying::ByDifference)
                }
                _ => {
                    if is_requested && !self.has_staging_beside {
                        let note = "a sink that isn't Paimon gets every row again, and keeps those that no source has";
                        self.report.warn(Error::fatal(format!("{}: {note}", actual.name)));
                    }
                    Ok(Copying::InPlace)
                }
            };
        }
        if self.has_lost_key(actual, wanted) && !reason.overwrites {
            let error = refusal(
                reason,
                "it has no primary key any more, and rows that share the old one would overwrite each other",
            );
            return Err(error.with_fix(format!(
        "make it an append table, with {OVERWRITE}; or give it a key, in MySQL or with `primary-keys`, and run {COPY_AGAIN}"
    )));
        }
        let Some(why) = why_rows_count.filter(|_| !reason.overwrites) else {
            return Ok(Copying::Beside { overwrites: reason.overwrites });
        };
        let is_mirror =
            actual.primary_key.is_empty() && !plan.has_orphans && plan.deletion.kept_rows().are_none();
        match self.sink.occupant(&actual.name)? {
            Occupant::Nobody => Ok(Copying::Beside { overwrites: true }),
            Occupant::ThisPipeline if is_mirror && !reason.is_optional => {
                Ok(Copying::Beside { overwrites: true })
            }
            _ if is_requested => Err(needs_overwrite(&actual.name, &why).with_kind(ErrorKind::Fatal)),
            _ => refuse(refusal(reason, &format!("{why}, so rows would count twice"))),
        }
    }

    /// An overwrite that nobody has asked for may lose nothing. Only now is everything committed that tells.
    fn check_overwrite(&self, plan: &ResnapshotPlan) -> Result<()> {
        let lake = self.sink.lake();
        let Some(stored) = lake.map(|lake| lake.open(&plan.staging.original())).transpose()?.flatten() else {
            return Ok(());
        };

        let columns = &stored.table().columns;
        let kept: Vec<_> = (0..columns.len()).filter(|&index| is_kept(plan, &columns[index].name)).collect();
        if kept.is_empty() && !stored.ignores_deletes() {
            return Ok(());
        }
        stored.each_batch(&mut |batch| match kept
            .iter()
            .find(|&&index| batch.columns[index].null_count() < batch.len())
        {
            Some(&index) => Err(refusal(
                &plan.reason,
                &format!("only the lake has the values of `{}`", columns[index].name),
            )),
            None if stored.ignores_deletes() => {
                Err(refusal(&plan.reason, "it keeps the rows that were deleted"))
            }
            None => Ok(()),
        })
    }

    pub(super) fn drop_staging(&mut self, name: &TableName) -> Result<()> {
        self.copying.remove(&name.with_instance(0));
        self.open.remove(name);
        self.unsaved.extend([UPKEEP, RECEIPTS].map(|prefix| (self.scope.key(prefix, name), None)));
        if self.sink.has_staging() { self.sink.drop_table(name) } else { Ok(()) }
    }

    /// What's to be written of a batch, given the copies that are running.
    pub(super) fn divert(&self, batch: ChangeBatch) -> Result<Option<ChangeBatch>> {
        if self.copying.is_empty() {
            return Ok(Some(batch));
        }
        let (original, is_copy) = (batch.table.name.with_instance(0), batch.table.name.instance > 0);
        Ok(match (self.copying.get(&original), is_copy) {
            (Some(Copying::Rebuilding { .. }), false)
            | (Some(Copying::Declined | Copying::ByDifference), true) => None,
            // An append table can't take a retraction, and its copy will overwrite it.
            (Some(Copying::Beside { .. }), false)
                if self.open.get(&original).is_some_and(|actual| actual.primary_key.is_empty()) =>
            {
                let kinds = batch.kinds.clone();
                Some(batch.filter(|row| kinds[row] == RowKind::Insert)?).filter(|batch| !batch.is_empty())
            }
            (Some(Copying::InPlace), true) => {
                // The original has had the changes already.
                let copied = batch.clone().filter(|row| batch.is_copied(row))?;
                let table =
                    Arc::new(Table { name: original, ..Staging::without_source_column(&batch.table) });
                let copied =
                    ChangeBatch { columns: copied.columns[..table.columns.len()].to_vec(), ..copied };
                Some(ChangeBatch { table, ..copied }).filter(|batch| !batch.is_empty())
            }
            _ => Some(batch),
        })
    }

    /// Takes a part of the difference that another sink has found.
    pub fn take_difference(&mut self, changes: &ChangeBatch, plan: &ResnapshotPlan) -> Result<()> {
        let is_gone = plan.staging.kept_rows.marks(changes).unwrap_or(vec![false; changes.len()]);
        let wanted = match self.copying.get(&changes.table.name) {
            Some(Copying::ByDifference) => changes.clone(),
            // It has had the source's rows already. A retraction that an insert follows is a changed row.
            Some(Copying::InPlace) if changes.kinds.iter().all(|kind| *kind == RowKind::Delete) => {
                changes.clone()
            }
            Some(Copying::InPlace) => {
                changes.clone().filter(|row| is_gone[row] && changes.kinds[row] == RowKind::Insert)?
            }
            _ => return Ok(()),
        };
        if wanted.is_empty() { Ok(()) } else { self.write(wanted) }
    }

    pub fn wants_difference(&self, name: &TableName) -> bool {
        self.copying.get(name) == Some(&Copying::ByDifference)
    }

    /// Writes what brings the table in step. A checkpoint follows, and `end_resnapshot` must come before it.
    pub fn publish(
        &mut self,
        plan: &ResnapshotPlan,
        reports_old_rows: bool,
        forward: Forward<'_>,
    ) -> Result<()> {
        let (original, reason) = (plan.staging.original(), &plan.reason);
        let (overwrites, is_rebuilt) = match self.copying.get(&original) {
            Some(Copying::Beside { overwrites }) => (*overwrites, false),
            Some(Copying::Rebuilding { overwrites }) => (*overwrites, true),
            _ => return Ok(()),
        };
        let (Some(staged), Some(actual)) =
            (self.open.get(&plan.staging.table.name), self.open.get(&original))
        else {
            return Ok(());
        };
        for difference in differences(actual, staged).iter().filter(|_| !is_rebuilt) {
            if let Difference::NotNull(column) = difference {
                self.allow_null(&original, &column.name)?;
            }
        }
        if overwrites && !reason.overwrites {
            self.check_overwrite(plan)?;
        }
        let is_requested = reason.initiator == Initiator::Requested;
        let asks = !is_requested && (plan.has_orphans || self.sink.occupant(&original)? == Occupant::Others);
        // Under another key, an old row that stayed would stand beside its new self.
        let judges_rows = is_requested || reason.deletes || is_rebuilt && !asks;
        let mut kept_rows = plan.deletion.kept_rows();
        kept_rows.are_all = !judges_rows
            || kept_rows.are_all
                && !(reason.deletes
                    && matches!(plan.deletion, Deletion::ByPlugins(..) | Deletion::Unknown(_)));
        let asks_if_emptied = !is_requested
            && reason.urgency == Urgency::Now
            && !self.policy.applies(ChangeKind::TruncateTable);
        self.claim(&original, overwrites || judges_rows)?;
        let staging = Staging { overwrites, kept_rows, reports_old_rows, ..plan.staging.clone() };
        self.sink.publish_staging(
            &staging,
            &mut Judge { plan, zone: &self.zone, asks, asks_if_emptied, forward },
        )?;
        let actual = self.sink.describe_table(&original)?;
        self.save_record(&actual, &staging.table)?;
        self.row_counts.forget(&original);
        // A table that needed no change has no commit to bring one.
        self.unsaved.insert(self.scope.key(RECEIPTS, &original), self.sink.receipt(&original)?);
        self.note_open(Arc::new(actual))
    }

    /// Gives whether the table is in step once that's committed.
    pub fn end_resnapshot(&mut self, plan: &ResnapshotPlan) -> Result<bool> {
        let is_declined = self.copying.get(&plan.staging.original()) == Some(&Copying::Declined);
        self.drop_staging(&plan.staging.table.name).map(|()| !is_declined)
    }
}
