//! Takes a sink through all that a pipeline may do to it. A crash is a new instance.

use std::time::Duration;

use inlet_config::Report;
use inlet_connector::{CommitId, Committer, PendingWork, SchemaApplier, Sink, TableHistory, Writer};
use inlet_core::RowKind::{self, Delete, Insert, UpdateAfter, UpdateBefore};
use inlet_core::{Column, Error, ErrorKind, Result, Table, Within};
use inlet_plugin_sink::{PluginSink, RetryLimits};
use inlet_store::Store;
use inlet_wasm::WasmSink;

use super::arrivals::Expected;
use super::samples;
use super::samples::{NESTED, SCALARS};
use crate::commands::print;

type Load<'a> = &'a dyn Fn() -> Result<WasmSink>;
type Scenario<'a> = fn(&mut Rehearsal<'a>) -> Result<()>;

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Rehearsal<'a> {
    load: Load<'a>,
    store: Store,
    sink: PluginSink,
    committer: Box<dyn Committer>,
    has_catalog: bool,
    last: CommitId,
    /// Its rows are counted.
    table: Table,
    step: &'static str,
    expected: Expected,
}

impl<'a> Rehearsal<'a> {
    const STEPS: [(&'static str, Scenario<'a>); 9] = [
        ("a new table, with every scalar type", Self::first_rows),
        ("updates and deletes", Self::updates_and_deletes),
        ("a crash before the flush", |this| this.write_twice(false)),
        ("a crash before the checkpoint is stored", |this| this.write_twice(true)),
        ("a crash before the commit", |this| this.commit_after_crash(false)),
        ("a crash after the commit", |this| this.commit_after_crash(true)),
        ("rows that are never committed", Self::abandoned_rows),
        ("schema changes, each with a crash", Self::schema_changes),
        ("nested types", Self::nested_types),
    ];

    pub fn run(load: Load<'a>, store: Store) -> Result<Expected> {
        let (destination, run) = (load()?, uuid::Uuid::new_v4().simple().to_string());
        let abandoned = format!("mark-{}-abandoned", &run[..8]);
        let (has_catalog, guarantee) = (destination.has_catalog(), destination.guarantee());
        let mut sink = host(destination, &store);
        let mut this = Self {
            has_catalog,
            expected: Expected { guarantee, marks: Vec::new(), abandoned },
            committer: sink.committer()?,
            sink,
            table: samples::table(&format!("t{}", &run[..8]), SCALARS)?,
            last: CommitId { pipeline: run, checkpoint: 0 },
            step: "",
            load,
            store,
        };
        this.commit(&[])?;
        for (name, step) in Self::STEPS {
            this.step = name;
            step(&mut this).within(|| name)?;
            print(&format!("passed: {name}\n"))?;
        }
        Ok(this.expected)
    }

    fn first_rows(&mut self) -> Result<()> {
        self.table = self.create(&self.table.clone())?;
        let rows = self.marked_rows();
        self.write(&rows)?;
        self.checkpoint()
    }

    fn updates_and_deletes(&mut self) -> Result<()> {
        let row = |kind, id, mark: &str| (kind, id, mark.to_owned());
        self.write(&[row(Insert, -1, "old"), row(Insert, -2, "old")])?;
        self.write(&[row(UpdateBefore, -1, "old"), row(UpdateAfter, -1, "new"), row(Delete, -2, "old")])?;
        self.checkpoint()
    }

    /// The second time in other batches, as a source gives them.
    fn write_twice(&mut self, flushes: bool) -> Result<()> {
        let rows = self.marked_rows();
        self.write(&rows[..2])?;
        if flushes {
            self.sink.flush()?;
        }
        self.restart(&[])?;
        self.write(&rows[..1])?;
        self.write(&rows[1..])?;
        self.checkpoint()
    }

    fn commit_after_crash(&mut self, commits: bool) -> Result<()> {
        let rows = self.marked_rows();
        self.write(&rows)?;
        let work = self.store_checkpoint()?;
        if commits {
            self.committer.commit(&self.last, &work)?;
        }
        self.restart(&work)
    }

    fn abandoned_rows(&mut self) -> Result<()> {
        self.write(&[(Insert, -3, self.expected.abandoned.clone())])?;
        self.sink.flush()?;
        self.restart(&[])?;
        let rows = self.marked_rows();
        self.write(&rows)?;
        self.checkpoint()
    }

    fn schema_changes(&mut self) -> Result<()> {
        let mut table = self.create(&samples::table(&format!("{}_altered", self.table.name.table), &[])?)?;
        let name = table.name.clone();
        for (id, alteration) in (1..).zip(samples::alterations()) {
            self.sink.write(samples::batch(&table, &[], &[(Insert, id, "plain".to_owned())])?)?;
            let has_subject = alteration.apply_to(&table).is_ok();
            if has_subject && is_made(self.sink.alter_table(&name, &alteration), &alteration)? {
                let (altered, work) = (self.sink.describe_table(&name)?, self.store_checkpoint()?);
                self.restart(&work)?;
                table = self.reopen(&altered).within(|| format!("asked to {alteration}"))?;
            }
        }
        is_made(self.sink.truncate_table(&name), "truncate a table")?;
        self.checkpoint()?;
        let is_dropped = is_made(self.sink.drop_table(&name), "drop a table")?;
        self.checkpoint()?;
        if is_dropped && self.sink.open_table(&table, TableHistory::Unknown, &Report::default())?.is_some() {
            return Err(misdescribed("a dropped table is still there"));
        }
        Ok(())
    }

    fn nested_types(&mut self) -> Result<()> {
        let created = self.create(&samples::table(&format!("{}_nested", self.table.name.table), NESTED)?);
        if is_made(created.clone().map(drop), "create a table with them")? {
            let rows = [1, 2].map(|id| (Insert, id, "plain".to_owned()));
            self.sink.write(samples::batch(&created?, NESTED, &rows)?)?;
        }
        self.checkpoint()
    }

    fn create(&mut self, table: &Table) -> Result<Table> {
        if self.sink.open_table(table, TableHistory::Unknown, &Report::default())?.is_some() {
            return Err(misdescribed("a table is there before it's created"));
        }
        self.sink.create_table(table, &Report::default())?;
        self.reopen(table)
    }

    /// The sink's table must have these columns, with room for their values.
    fn reopen(&mut self, wanted: &Table) -> Result<Table> {
        let found = self.sink.open_table(wanted, TableHistory::Written, &Report::default())?;
        let found = found.unwrap_or_else(|| wanted.clone());
        let fits = |(theirs, ours): (&Column, &Column)| {
            theirs.name == ours.name && theirs.data_type.holds(ours.data_type)
        };
        if self.has_catalog
            && !(found.columns.len() == wanted.columns.len()
                && found.columns.iter().zip(&wanted.columns).all(fits))
        {
            let list = |table: &Table| {
                let columns =
                    table.columns.iter().map(|column| format!("{} {}", column.name, column.data_type));
                columns.collect::<Vec<_>>().join(", ")
            };
            return Err(misdescribed(&format!("the table is ({}), not ({})", list(&found), list(wanted))));
        }
        Ok(found)
    }

    fn marked_rows(&mut self) -> Vec<(RowKind, i64, String)> {
        let first = self.expected.marks.len() as i64 + 1;
        let rows: Vec<_> = (first..first + 3)
            .map(|id| (Insert, id, format!("mark-{}-{id:03}", &self.last.pipeline[..8])))
            .collect();
        self.expected.marks.extend(rows.iter().map(|(_, _, mark)| (mark.clone(), self.step)));
        rows
    }

    fn write(&mut self, rows: &[(RowKind, i64, String)]) -> Result<()> {
        self.sink.write(samples::batch(&self.table, SCALARS, rows)?)
    }

    fn store_checkpoint(&mut self) -> Result<Vec<PendingWork>> {
        self.sink.flush().inspect(|_| self.last.checkpoint += 1)
    }

    fn checkpoint(&mut self) -> Result<()> {
        let work = self.store_checkpoint()?;
        self.commit(&work)
    }

    fn commit(&mut self, work: &[PendingWork]) -> Result<()> {
        self.committer.commit(&self.last, work)?;
        self.committer.settle(&[])?;
        self.sink.note_committed(&self.last, &[])
    }

    fn restart(&mut self, owed: &[PendingWork]) -> Result<()> {
        self.sink = host((self.load)()?, &self.store);
        self.committer = self.sink.committer()?;
        self.commit(owed)
    }
}

fn host(destination: WasmSink, store: &Store) -> PluginSink {
    let retry_limits = RetryLimits { at_most: Some(TIMEOUT), ..RetryLimits::bounded() };
    PluginSink::new(destination, retry_limits, store.clone(), false)
}

/// A sink may refuse a change.
fn is_made(outcome: Result<()>, change: impl std::fmt::Display) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            print(&format!("skipped: it can't {change}\n")).map(|()| false)
        }
        outcome => outcome.map(|()| true),
    }
}

fn misdescribed(problem: &str) -> Error {
    Error::fatal(format!("by `describe`, {problem}"))
        .with_fix("make `describe` show what the other calls have done")
}
