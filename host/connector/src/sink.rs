//! Where changes go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use inlet_config::Report;
use inlet_core::{Alteration, ChangeBatch, Error, Result, Table, TableChange, TableName};
use serde::{Deserialize, Serialize};

use crate::{Lake, Marker, Publisher, Staging};

/// Names a checkpoint's commits, so that a sink can tell whether it has made them.
#[derive(Debug, Clone)]
pub struct CommitId {
    /// Made with the state, and the same in every run on it.
    pub pipeline: String,
    /// Grows with each checkpoint.
    pub checkpoint: u64,
}

/// What a sink will do to one table once the checkpoint is stored. Only the sink reads the bytes.
#[derive(Debug, Clone)]
pub struct PendingWork {
    /// `TableName::default()` for work on the sink as a whole.
    pub table: TableName,
    pub steps: Vec<u8>,
}

/// What the state knows of a sink's table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableHistory {
    Unknown,
    /// A checkpoint made or wrote it, so it must be there.
    Written,
    /// A checkpoint made or wrote it, and the last run ended before the sink had done its maintenance.
    OwesMaintenance,
}

/// Whose rows a sink's table holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowOwner {
    /// The table is empty.
    Nobody,
    /// They all came from the sources that the claim names, under this state or a lost one.
    ThisPipeline,
    /// They all came from pipelines that read none of this one's source tables.
    OtherPipelines,
    Others,
    /// The sink can't be read back.
    Unknown,
}

/// What a table's commits say of their writer, so that it's still known when the state is lost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// A checksum of the pipeline's name and the table's sources. `None` when the table keeps others' rows.
    pub sources: Option<u64>,
    /// A bit for each source table's name. Where two pipelines have no bit in common, they have no table.
    #[serde(default)]
    pub source_bits: [u64; 2],
    /// The state made the table, and can have kept no rows in it. That counts where no commit has a claim yet.
    pub has_made_table: bool,
    /// After the next commit the table has only these sources' rows, whoever wrote to it before.
    pub is_whole: bool,
}

/// How a table without a primary key finds the row that an update or a delete is about.
#[derive(Debug, Clone)]
pub struct RowMatching {
    /// A row is the same if it has the same values in these.
    pub columns: Vec<String>,
    /// A soft-deleted row takes the place of a live one, and is never removed itself.
    pub marker: Option<Marker>,
    /// The table is meant to have every such row.
    pub is_complete: bool,
}

/// What's known of a sink without a connection, such as what its options say of tables.
pub trait TableRules: Send + Sync {
    /// Adds to a table's keys. The engine splits updates by the result.
    fn add_keys(&self, _table: &mut Table) -> Result<()> {
        Ok(())
    }

    /// Of the sinks that these rules stand for.
    fn count(&self) -> usize {
        1
    }

    /// Each of the sinks that these rules stand for adds its own keys.
    fn add_every_key(&self, table: &mut Table) -> Result<()> {
        self.add_keys(table)
    }

    /// Everything that's wrong with a transform's `table-options`, each with its key.
    fn check_options(&self, _options: &BTreeMap<String, String>) -> Vec<(String, Error)> {
        Vec::new()
    }

    /// Warns of options that name a table which isn't among these.
    fn check_names(&self, _is_written: &dyn Fn(&TableName) -> bool, _report: &Report) {}

    /// For a sink that shows rows before a checkpoint: how long they may wait for their batch to fill.
    fn max_delay(&self) -> Option<Duration> {
        None
    }

    /// Whether a run must start afresh, and commit only when its source has ended.
    fn commits_once(&self) -> bool {
        false
    }

    /// Whether a checkpoint must follow each schema change, before more rows.
    fn alters_between_checkpoints(&self) -> bool {
        false
    }
}

/// A sink whose options say nothing of tables.
impl TableRules for () {}

/// One object for all tables. A checkpoint calls `flush`, `commit` and `settle`, in that order, and
/// only `commit` changes what a reader can see.
pub trait Sink {
    /// Called once by a run, and never by `check`, so it may write.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Otherwise the state keeps each table, and `open_table` is given that.
    fn has_catalog(&self) -> bool {
        true
    }

    /// These will be opened next, each with whether the state knows it, so a high-latency sink may look them up at
    /// once. An error says that it can't be reached. It writes nothing.
    fn expect_tables(&mut self, _tables: &[(&TableName, bool)]) -> Result<()> {
        Ok(())
    }

    /// Those of the tables whose rows have changed after these commits, or by others after this time, in milliseconds since
    /// 1970, and any others beside them that these writers have changed since. `None` when it can't tell.
    fn changed_since(
        &mut self,
        _tables: &[TableName],
        _lasts: &[CommitId],
        _time: i64,
    ) -> Result<Option<Vec<TableName>>> {
        Ok(None)
    }

    /// Announces a table in this run. Gives it as the sink has it, or `None` if `create_table` must make it.
    fn open_table(&mut self, wanted: &Table, history: TableHistory, report: &Report)
    -> Result<Option<Table>>;

    fn create_table(&mut self, table: &Table, report: &Report) -> Result<()>;

    /// An open table as it will be after the next commit.
    fn describe_table(&mut self, name: &TableName) -> Result<Table>;

    /// Whether it can make no change of this kind at all.
    fn lacks(&self, _change: &TableChange) -> bool {
        false
    }

    /// After an error of the kind `Unsupported`, the table is as it was.
    fn alter_table(&mut self, name: &TableName, alteration: &Alteration) -> Result<()>;

    /// A checkpoint follows this, and `drop_table`, before anything else happens to the table.
    fn truncate_table(&mut self, name: &TableName) -> Result<()>;

    fn drop_table(&mut self, name: &TableName) -> Result<()>;

    /// Why the open table would count a row twice if it were written again, such as "it has `sequence.field`".
    fn why_rows_count(&self, _name: &TableName) -> Option<String> {
        None
    }

    /// Its tables, if they can be read back.
    fn lake(&self) -> Option<Arc<dyn Lake>> {
        None
    }

    /// For an open table's commits from here on.
    fn set_claim(&mut self, _name: &TableName, _claim: Claim) -> Result<()> {
        Ok(())
    }

    /// Of an open table, with the rows that aren't committed yet.
    fn row_owner(&mut self, _name: &TableName) -> Result<RowOwner> {
        Ok(RowOwner::Unknown)
    }

    /// Names the table's last commit, for a later run's `check_receipts`. Only the sink reads the bytes.
    fn receipt(&self, _name: &TableName) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Fails for each table that has lost the commit, or that another state of this pipeline has written since.
    fn check_receipts(&mut self, _receipts: &[(TableName, Vec<u8>)]) -> Result<()> {
        Ok(())
    }

    /// Otherwise `open_staging` and `publish_staging` are never called.
    fn has_staging(&self) -> bool {
        false
    }

    /// Opens, or with `is_new` makes, a staging table that no reader sees, for a resnapshot of an open one. From then
    /// on it's written, committed and dropped like any other.
    fn open_staging(&mut self, _staging: &Table, _is_new: bool) -> Result<()> {
        Ok(())
    }

    /// Writes what brings the original in step with its copy. Both are committed, and a checkpoint follows.
    fn publish_staging(&mut self, _staging: &Staging, _publisher: &mut dyn Publisher) -> Result<()> {
        Ok(())
    }

    /// Until the next flush, rows must stay out of sight: after a crash, nothing might replace or delete them.
    fn hold_rows(&mut self) {}

    /// The batch has the columns that the table was last created, opened or described with.
    fn write(&mut self, batch: ChangeBatch) -> Result<()>;

    /// Comes before the retractions or soft deletes of a table without a primary key.
    fn set_row_matching(&mut self, _name: &TableName, _matching: &RowMatching) -> Result<()> {
        Ok(())
    }

    /// Says whether a resnapshot is to replace all the table's files, so that damage to those mustn't stop it.
    fn expect_overwrite(&mut self, _name: &TableName, _is_expected: bool) {}

    /// The tables that were meant to have a row which their commits since the last call have retracted, and didn't.
    fn take_unmatched(&mut self) -> Vec<TableName> {
        Vec::new()
    }

    /// Whether it holds so much that the next checkpoint shouldn't wait for its time.
    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// Makes everything written durable, but not visible.
    fn flush(&mut self) -> Result<Vec<PendingWork>>;

    /// Makes it visible. Every run starts with this call, for the last checkpoint and whatever of its
    /// work may be unfinished, so it must do only what's missing. Very many tables' work comes in several calls.
    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<()>;

    /// The state now records these tables' commits, so the sink needn't keep their proof.
    fn settle(&mut self, _tables: &[TableName]) -> Result<()> {
        Ok(())
    }

    /// The tables whose background work has caught up with their commits since the last call.
    fn take_maintained(&mut self) -> Vec<TableName> {
        Vec::new()
    }

    /// Ends background work: finishes it when `thorough`, and otherwise drops it.
    fn close(&mut self, _thorough: bool) -> Result<()> {
        Ok(())
    }
}
