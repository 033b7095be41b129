//! A table's second copy in one sink.

use std::sync::Arc;

use inlet_core::{
    ChangeBatch, Column, Error, Need, Result, RowKind, SecondCopy, SoftDeletes, Table, TableName, Within,
};

use super::SinkTables;
use crate::evolution::existing::{Difference, differences, keeps_rows_apart};
use crate::resnapshot::refuse_copy;
use crate::state::UPKEEP;

pub const NO_KEY: &str = "it has no primary key";

#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    /// Into a table of its own, while the original goes on.
    Beside,
    /// Likewise, but in a shape that the original lacks, so that stands still until it's replaced.
    Rebuilding,
    /// The sink has no place for it, so the copied rows are written to the original.
    InPlace,
    Refused,
}

impl SinkTables {
    pub(super) fn why_rows_count(&self, actual: &Table) -> Option<String> {
        actual
            .primary_key
            .is_empty()
            .then(|| NO_KEY.to_owned())
            .or_else(|| self.sink.why_rows_count(&actual.name))
    }

    pub(super) fn has_own_table(&self, original: &TableName) -> bool {
        matches!(self.copying.get(original), Some(Copying::Beside | Copying::Rebuilding))
    }

    /// Whether an alteration is needless, because a copy in the new shape will replace the table.
    pub(super) fn awaits_rebuild(&self, wanted: &Arc<Table>, overwrites: bool) -> Result<bool> {
        let actual =
            self.open.get(&wanted.name).filter(|actual| overwrites || self.why_rows_count(actual).is_none());
        let Some(actual) = actual.filter(|_| self.sink.has_second_copies()) else {
            return Ok(false);
        };
        Ok(self.rebuilt(actual, &*self.with_own_keys(wanted)?, overwrites).is_some())
    }

    /// The table's next shape, if the pipeline's rows can't go into the one that it has.
    fn rebuilt(&self, actual: &Table, wanted: &Table, overwrites: bool) -> Option<Table> {
        let is_reason = |difference: &Difference| match difference {
            // A table that was there before may have a key of its own on purpose.
            Difference::Key { kind: "primary", ours, .. } => {
                !ours.is_empty() && (self.made.contains(&actual.name) || !keeps_rows_apart(actual, wanted))
            }
            Difference::Narrow { .. } => overwrites,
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
        }
        table.forbid_null_keys();
        Some(table)
    }

    pub(super) fn open_copy(&mut self, copy: &SecondCopy) -> Result<()> {
        let (original, name) = (copy.original(), copy.table.name.clone());
        let Some(actual) = self.open.get(&original).cloned() else { return Ok(()) };
        let wanted =
            self.with_own_keys(&Arc::new(Table { name: original.clone(), ..Table::clone(&copy.table) }))?;
        let warn = |text: &str| self.report.warn(Error::fatal(format!("{original}: {text}")));
        let copying = match self.why_rows_count(&actual) {
            Some(why) if !self.sink.has_second_copies() => {
                warn(&format!("a sink that isn't Paimon doesn't get the second copy: {why}"));
                Copying::Refused
            }
            Some(why)
                if !copy.overwrites || (copy.need == Need::Unasked && !self.made.contains(&original)) =>
            {
                refuse_copy(&original, &why, copy.need, &self.report)?;
                Copying::Refused
            }
            _ if !self.sink.has_second_copies() => {
                warn("a sink that isn't Paimon gets every row again, and keeps those that no source has");
                Copying::InPlace
            }
            _ => {
                if copy.soft_deletes == SoftDeletes::Unmarked && !copy.overwrites {
                    let why = "no column marks soft-deleted rows, so all rows that no source has will stay";
                    self.report.warn(
                        Error::fatal(format!("{original}: {why}")).with_fix("--overwrite removes them"),
                    );
                }
                let rebuilt = self.rebuilt(&actual, &wanted, copy.overwrites);
                let copying = if rebuilt.is_some() { Copying::Rebuilding } else { Copying::Beside };
                self.sink.open_second_copy(&Table {
                    name: name.clone(),
                    ..rebuilt.unwrap_or(Table::clone(&actual))
                })?;
                let staged = self.sink.describe_table(&name)?;
                self.open.insert(name, Arc::new(staged));
                copying
            }
        };
        self.copying.insert(original, copying);
        Ok(())
    }

    pub(super) fn drop_copy(&mut self, name: &TableName) -> Result<()> {
        self.copying.remove(&name.with_instance(0));
        self.open.remove(name);
        self.unsaved.insert(self.scope.key(UPKEEP, name), None);
        if self.sink.has_second_copies() { self.sink.drop_table(name) } else { Ok(()) }
    }

    /// What's to be written of a batch, given the copies that are running.
    pub(super) fn divert(&self, batch: ChangeBatch) -> Result<Option<ChangeBatch>> {
        if self.copying.is_empty() {
            return Ok(Some(batch));
        }
        let (original, is_copy) = (batch.table.name.with_instance(0), batch.table.name.instance > 0);
        Ok(match (self.copying.get(&original), is_copy) {
            (Some(Copying::Rebuilding), false) | (Some(Copying::Refused), true) => None,
            // An append table can't take a retraction, and its copy will overwrite it.
            (Some(Copying::Beside), false)
                if self.open.get(&original).is_some_and(|actual| actual.primary_key.is_empty()) =>
            {
                let kinds = batch.kinds.clone();
                Some(batch.filter(|row| kinds[row] == RowKind::Insert)?).filter(|batch| !batch.is_empty())
            }
            (Some(Copying::InPlace), true) => {
                // The original has had the changes already.
                let copied = batch.clone().filter(|row| batch.is_copied(row))?;
                let table = Arc::new(Table { name: original, ..Table::clone(&batch.table) });
                Some(ChangeBatch { table, ..copied }).filter(|batch| !batch.is_empty())
            }
            _ => Some(batch),
        })
    }

    /// Whether the table is in step once that's committed.
    pub fn publish_copy(&mut self, copy: &SecondCopy) -> Result<bool> {
        let (original, name) = (copy.original(), &copy.table.name);
        let copying = self.copying.get(&original).copied();
        if let (Some(staged), Some(actual)) =
            (self.open.get(name).cloned(), self.open.get(&original).cloned())
        {
            for difference in
                differences(&actual, &staged).iter().filter(|_| copying == Some(Copying::Beside))
            {
                if let Difference::NotNull(column) = difference {
                    self.allow_null(&original, &column.name)?;
                }
            }
            self.sink
                .publish_second_copy(copy)
                .within(|| format!("{original}: publishing its second copy"))?;
            let actual = self.sink.describe_table(&original)?;
            self.save_record(&actual, &copy.table)?;
            self.note_open(Arc::new(actual))?;
        }
        self.drop_copy(name).map(|()| copying != Some(Copying::Refused))
    }
}
