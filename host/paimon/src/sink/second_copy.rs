//! A table's second copy: a table of its own within the original's folder, and bringing the original in step with it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use inlet_core::{
    ChangeBatch, Column, Error, ErrorKind, Result, RowKind, SecondCopy, Sink, SoftDeletes, Table, TableName,
};

use super::difference::{Difference, Rows};
use super::{PaimonSink, existing_layout};
use crate::active_table::ActiveTable;
use crate::format::schema::Schema;
use crate::layout::{Buckets, Layout};
use crate::options::Changelog;
use crate::partition::filter::PartitionFilter;
use crate::upkeep::{Goal, tidy};

/// The options that decide which rows a table has. The others are for its readers, and a copy has none.
const MERGING_OPTIONS: &[&str] = &[
    "merge-engine",
    "fields.",
    "sequence.",
    "rowkind.",
    "ignore-",
    "deduplicate.",
    "partial-update.",
    "aggregation.",
    "first-row.",
    "partition.default-name",
];
/// A copy's files may go as soon as they're compacted.
const COPY_OPTIONS: [(&str, &str); 2] =
    [("snapshot.num-retained.min", "2"), ("snapshot.num-retained.max", "2")];

impl PaimonSink {
    pub(super) fn note_merging(&mut self, name: &TableName, layout: &Layout) {
        self.why_rows_count.extend(layout.options.merging.why_rows_count().map(|why| (name.clone(), why)));
    }

    pub(super) fn open_copy(&mut self, copy: &Table) -> Result<()> {
        let name = &copy.name;
        self.admit(&[name.with_instance(0)])?;
        if let Some(layout) = existing_layout(&self.warehouse, name)? {
            return self.activate(name, layout, false);
        }
        let original = self.original_for(copy)?;
        let mut options = original.schema.options.clone();
        options.retain(|key, _| MERGING_OPTIONS.iter().any(|start| key.starts_with(start)));
        options.extend(COPY_OPTIONS.map(|(key, value)| (key.to_owned(), value.to_owned())));
        // Fixed buckets need no index in memory.
        if !copy.primary_key.is_empty()
            && copy.partition_keys.iter().all(|index| copy.primary_key.contains(index))
        {
            options.insert("bucket".to_owned(), original.options.buckets.max(1).to_string());
        }
        let layout =
            Layout::for_writing(original.store.second_copy(name.instance), Schema::first(copy, options))?;
        self.activate(name, layout, true)
    }

    /// What the original can't become is refused before the copy, not after it. A catalog's server can't rebuild a table,
    /// but one that has never had rows may as well be made again.
    fn original_for(&mut self, copy: &Table) -> Result<Arc<Layout>> {
        let name = copy.name.with_instance(0);
        let original = self.with_table(&name, ActiveTable::latest_layout)?;
        match rebuilt(&original, copy) {
            Err(error)
                if error.kind() == ErrorKind::Unsupported && original.store.has_schemas_from_server() =>
            {
                if original.store.latest_snapshot()?.is_some() {
                    return Err(error.with_fix(
                        "drop the table in the catalog, and run again: it's made anew, and copied. Its history and its \
                         soft-deleted rows are then gone",
                    ));
                }
                self.forget(&name)?;
                original.store.drop_table()?;
                let mut options = original.schema.options.clone();
                options.remove("path");
                self.lobby.plan(&name, Schema::first(copy, options));
                self.with_table(&name, ActiveTable::latest_layout)
            }
            outcome => outcome.map(|_| original),
        }
    }

    pub(super) fn publish_copy(&mut self, copy: &SecondCopy) -> Result<()> {
        let name = copy.original();
        let (old, new) = (self.settled_rows(&name)?, self.settled_rows(&copy.table.name)?);
        let rebuilt = rebuilt(&old.layout, &new.table)?;
        if copy.overwrites || rebuilt.is_some() {
            return self.overwrite(copy, &old, &new, rebuilt);
        }
        let Difference { removed, replaced, added } =
            Difference::between(&old, &new, copy, self.comparison_bytes)?;
        tracing::info!("{name}: rows to remove: {}; rows to write: {}", removed.len(), added.len());
        // Such a changelog is what's written, and must retract a row before it's replaced.
        let retracted =
            if old.layout.options.changelog == Changelog::Input { removed | replaced } else { removed };
        for (rows, chosen, kind) in [(&old, retracted, RowKind::Delete), (&new, added, RowKind::Insert)] {
            if !chosen.is_empty() {
                rows.for_each(|first, batch| {
                    self.write_to(&name, batch.filter(|row| chosen.contains(first + row as u64))?, kind)
                })?;
            }
        }
        Ok(())
    }

    /// No upkeep runs on the table until the next commit, so its files stay.
    fn settled_rows(&mut self, name: &TableName) -> Result<Rows> {
        self.upkeep.forget(name)?;
        let (layout, table) =
            self.with_table(name, |active| Ok((active.latest_layout()?, active.table.clone())))?;
        if let (Buckets::Postponed, Some(author)) = (layout.buckets, &self.author) {
            tidy(&table, author, Some(Goal::Usual), &PartitionFilter::all(), &AtomicBool::new(false))?;
        }
        let rows = Rows::new(layout, name, &*table.refreshed()?)?;
        // It has lost its turn, and may get no commit.
        self.upkeep.owe(name, &table, &rows.layout);
        Ok(rows)
    }

    fn overwrite(
        &mut self,
        copy: &SecondCopy,
        old: &Rows,
        new: &Rows,
        rebuilt: Option<Layout>,
    ) -> Result<()> {
        let name = copy.original();
        self.upkeep.forget(&name)?;
        self.with_table(&name, |active| {
            active.start_over(rebuilt);
            Ok(())
        })?;
        // First, so that a row which a source has takes the place of its soft-deleted self.
        if !copy.overwrites && copy.soft_deletes != SoftDeletes::None {
            old.for_each(|_, batch| {
                let stays = copy.soft_deletes.marks(&batch).unwrap_or_else(|| vec![true; batch.len()]);
                self.write_to(
                    &name,
                    in_shape_of(&new.table, batch.filter(|row| stays[row])?)?,
                    RowKind::Insert,
                )
            })?;
        }
        new.for_each(|_, batch| self.write_to(&name, batch, RowKind::Insert))
    }

    fn write_to(&mut self, name: &TableName, mut batch: ChangeBatch, kind: RowKind) -> Result<()> {
        batch.table = Arc::new(Table { name: name.clone(), ..Table::clone(&batch.table) });
        batch.kinds.fill(kind);
        if batch.is_empty() { Ok(()) } else { self.write(batch) }
    }
}

/// For soft-deleted rows that move into a table with another key.
fn in_shape_of(table: &Arc<Table>, batch: ChangeBatch) -> Result<ChangeBatch> {
    let values = |column: &Column| {
        let values = match batch.table.column_index(&column.name) {
            Some(index) => arrow::compute::cast(&batch.columns[index], &column.data_type.arrow())?,
            None => arrow::array::new_null_array(&column.data_type.arrow(), batch.len()),
        };
        if column.nullable || values.null_count() == 0 {
            return Ok(values);
        }
        Err(Error::fatal(format!(
            "its soft-deleted rows have no value for `{}`, which can't be NULL",
            column.name
        ))
        .with_fix("save those that you need, and run `inlet resnapshot --overwrite`, which removes them"))
    };
    Ok(ChangeBatch {
        columns: table.columns.iter().map(values).collect::<Result<_>>()?,
        table: table.clone(),
        ..batch
    })
}

/// The original's next layout, if its copy has another key or other types.
fn rebuilt(original: &Layout, copy: &Table) -> Result<Option<Layout>> {
    let namesake = |column: &Column| {
        original.columns.iter().find(|own| (&own.name, own.data_type) == (&column.name, column.data_type))
    };
    if copy.column_names(&copy.primary_key) == original.schema.primary_keys
        && copy.columns.iter().all(|column| namesake(column).is_some())
    {
        return Ok(None);
    }
    let (mut table, mut fresh_ids) = (copy.clone(), original.schema.next_field_id()..);
    let key = copy.identity();
    for (index, column) in table.columns.iter_mut().enumerate() {
        // A catalog's server neither adds a column as NOT NULL, nor makes one so.
        if original.store.has_schemas_from_server() && !key.contains(&index) {
            column.nullable |= namesake(column).is_none_or(|own| own.nullable);
        }
        column.id = namesake(column).map(|own| own.id).or_else(|| fresh_ids.next()).unwrap_or_default();
    }
    let schema = original.schema.next(&table);
    original.store.check_change(&original.schema, &schema)?;
    Layout::for_writing(original.store.clone(), schema).map(Some)
}
