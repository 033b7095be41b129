//! Makes a sink plugin look as any sink does: it retries, and keeps back what must wait for a checkpoint.

mod journal;
mod record;
mod replay;
mod retry_policy;

use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_config::Report;
use inlet_connector::{CommitId, Destination, Guarantee, PendingWork, Sink, TableHistory, TableRules};
use inlet_core::{
    Alteration, ChangeBatch, Error, Result, Table, TableChange, TableName, decode_state, encode_state,
};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use journal::{Journal, Sealed};
use record::Step;
use retry_policy::Patient;

pub use retry_policy::{RETRY_TIMEOUT, RetryPolicy};

/// A journal of this size asks for a checkpoint.
const JOURNAL_BYTES: u64 = 64 << 20;
const MAX_DELAY: Duration = Duration::from_millis(100);

/// Part of the state's format.
#[derive(Serialize, Deserialize)]
struct Pending {
    /// What a two-phase sink gave, in base64.
    staged: Option<String>,
    journal: Option<Sealed>,
}

pub struct PluginSink {
    destination: Patient,
    /// The journals' folder, beside the state's records.
    store: Store,
    /// The policy goes on past a dropped column, which is NULL from then on.
    outlives_columns: bool,
    /// A run has begun. `check` makes nothing.
    is_running: bool,
    /// As they will be after the next commit.
    tables: HashMap<TableName, Table>,
    /// For each table, the changes that are neither made nor in the journal, each with the table before it.
    changes: HashMap<TableName, Vec<(Table, TableChange)>>,
    journal: Option<Journal>,
    holds_rows: bool,
    is_unflushed: bool,
    has_created: bool,
    /// `None` until the run's first commit.
    last: Option<CommitId>,
    /// The start of this run's batch ids, and how many it has given.
    ids: (String, u64),
    /// The journal that the last commit finished.
    finished: Option<Sealed>,
}

struct Rules(Guarantee);

impl TableRules for Rules {
    fn max_delay(&self) -> Option<Duration> {
        (self.0 == Guarantee::AtLeastOnce).then_some(MAX_DELAY)
    }

    fn alters_between_checkpoints(&self) -> bool {
        true
    }
}

impl PluginSink {
    pub fn new(
        destination: Box<dyn Destination>,
        retry_policy: RetryPolicy,
        store: Store,
        outlives_columns: bool,
    ) -> Self {
        Self {
            destination: Patient::new(destination, retry_policy),
            store,
            outlives_columns,
            is_running: false,
            tables: HashMap::new(),
            changes: HashMap::new(),
            journal: None,
            holds_rows: false,
            is_unflushed: false,
            has_created: false,
            last: None,
            ids: (uuid::Uuid::new_v4().to_string(), 0),
            finished: None,
        }
    }

    pub fn rules(&self) -> impl TableRules + use<> {
        Rules(self.destination.guarantee())
    }

    fn change(&mut self, name: &TableName, change: TableChange) -> Result<()> {
        if self.lacks(&change) {
            return Err(Error::unsupported("the sink makes no such change"));
        }
        let table = self.describe_table(name)?;
        let change = self.destination.check_change(&table, &change)?;
        match &change {
            TableChange::Alter(alteration) => {
                _ = self.tables.insert(name.clone(), alteration.apply_to(&table)?)
            }
            TableChange::Truncate => {}
            TableChange::Drop => _ = self.tables.remove(name),
        }
        self.changes.entry(name.clone()).or_default().push((table, change));
        Ok(())
    }

    fn must_hold(&self) -> bool {
        match self.destination.guarantee() {
            Guarantee::TwoPhase => false,
            Guarantee::WrittenAhead => true,
            Guarantee::AtLeastOnce => self.holds_rows,
        }
    }

    fn hold(&mut self, step: &Step) -> Result<()> {
        let journal = self.journal.take().map_or_else(|| Journal::create(&self.store), Ok)?;
        self.journal.insert(journal).append(step)
    }

    /// The checkpoint that covers all that the destination was given.
    fn covering(&self) -> Result<CommitId> {
        let last = self.last.clone().ok_or_else(|| Error::fatal("the sink hasn't recovered"))?;
        Ok(CommitId { checkpoint: last.checkpoint + u64::from(self.is_unflushed), ..last })
    }

    /// `None` when it had nothing to flush.
    fn flush_destination(&mut self) -> Result<Option<Vec<u8>>> {
        let id = self.covering()?;
        std::mem::take(&mut self.is_unflushed).then(|| self.destination.flush(&id)).transpose()
    }

    /// The destination has rows that only a checkpoint can take off its hands.
    fn is_mid_phase(&self) -> bool {
        self.is_unflushed && self.destination.guarantee() == Guarantee::TwoPhase
    }
}

impl Sink for PluginSink {
    fn prepare(&mut self) -> Result<()> {
        self.is_running = true;
        Ok(())
    }

    fn has_catalog(&self) -> bool {
        self.destination.has_catalog()
    }

    fn open_table(&mut self, wanted: &Table, history: TableHistory, _: &Report) -> Result<Option<Table>> {
        let is_known = history != TableHistory::Unknown;
        let found = match self.destination.has_catalog() {
            true => self.destination.describe(wanted)?,
            false => is_known.then(|| wanted.clone()),
        };
        if is_known && found.is_none() {
            return Err(Error::fatal("the state has written this table, and the sink no longer has it")
                .with_fix("restore the table, or start over with a new --state"));
        }
        self.tables.extend(found.clone().map(|table| (wanted.name.clone(), table)));
        Ok(found)
    }

    fn create_table(&mut self, table: &Table, _: &Report) -> Result<()> {
        let mut table = table.clone();
        // It couldn't be done later, when a column is dropped or renamed.
        if self.outlives_columns && self.lacks(&TableChange::Alter(Alteration::AllowNull(String::new()))) {
            let identity = table.identity();
            (0..)
                .zip(&mut table.columns)
                .for_each(|(index, column)| column.nullable = !identity.contains(&index));
        }
        if self.is_running {
            self.destination.create_table(&table)?;
            self.has_created = true;
            if self.destination.has_catalog() {
                let missing = || Error::fatal("the sink has created the table, and doesn't find it");
                table = self.destination.describe(&table)?.ok_or_else(missing)?;
            }
        }
        self.tables.insert(table.name.clone(), table);
        Ok(())
    }

    fn describe_table(&mut self, name: &TableName) -> Result<Table> {
        self.tables.get(name).cloned().ok_or_else(|| Error::fatal(format!("{name} isn't open")))
    }

    fn lacks(&self, change: &TableChange) -> bool {
        !self.destination.supports(change)
    }

    fn alter_table(&mut self, name: &TableName, alteration: &Alteration) -> Result<()> {
        self.change(name, TableChange::Alter(alteration.clone()))
    }

    fn truncate_table(&mut self, name: &TableName) -> Result<()> {
        self.change(name, TableChange::Truncate)
    }

    fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.change(name, TableChange::Drop)
    }

    fn hold_rows(&mut self) {
        self.holds_rows = true;
    }

    fn write(&mut self, batch: ChangeBatch) -> Result<()> {
        let changes = self.changes.remove(&batch.table.name).unwrap_or_default();
        if self.must_hold() {
            let changes = changes.into_iter().map(|(table, change)| Step::Change(table, change));
            return changes.chain([Step::Write(batch)]).try_for_each(|step| self.hold(&step));
        }
        if self.destination.is_due_for_recycling() && !self.is_mid_phase() {
            let id = self.covering()?;
            self.flush_destination()?;
            self.destination.renew(&id)?;
        }
        // No checkpoint came after these, so they only make room, and may be made again.
        for (table, change) in changes {
            if self.destination.guarantee() != Guarantee::TwoPhase {
                self.flush_destination()?;
            }
            self.destination.apply_change(&table, &change)?;
        }
        self.ids.1 += 1;
        self.is_unflushed = true;
        self.destination.write(&batch, &format!("{}-{}", self.ids.0, self.ids.1))
    }

    fn wants_checkpoint(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.bytes() >= JOURNAL_BYTES)
            || (self.destination.is_due_for_recycling() && self.is_mid_phase())
    }

    fn flush(&mut self) -> Result<Vec<PendingWork>> {
        let flushed = self.flush_destination()?;
        for (table, change) in std::mem::take(&mut self.changes).into_values().flatten() {
            self.hold(&Step::Change(table, change))?;
        }
        self.holds_rows = false;
        let journal = self.journal.take().map(Journal::seal).transpose()?;
        if !std::mem::take(&mut self.has_created) && flushed.is_none() && journal.is_none() {
            return Ok(Vec::new());
        }
        let staged = flushed.filter(|_| self.destination.guarantee() == Guarantee::TwoPhase);
        let pending = Pending { staged: staged.map(|bytes| BASE64_STANDARD.encode(bytes)), journal };
        Ok(vec![PendingWork { table: TableName::default(), steps: encode_state(&pending)? }])
    }

    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<()> {
        let pending = work.first().map(|work| decode_state::<Pending>(&work.steps)).transpose()?;
        let Pending { staged, journal } = pending.unwrap_or(Pending { staged: None, journal: None });
        if let Some(staged) = staged {
            self.destination.commit(id, &BASE64_STANDARD.decode(staged).map_err(Error::fatal)?)?;
        }
        let is_recovery = self.last.replace(id.clone()).is_none();
        if is_recovery {
            self.destination.recover(id)?;
            journal::remove_all_but(&self.store, journal.as_ref())?;
        }
        if let Some(journal) = &journal {
            replay::replay(journal, &self.store, &mut self.destination, id, is_recovery)?;
        }
        self.finished = journal;
        Ok(())
    }

    fn settle(&mut self, _: &[TableName]) -> Result<()> {
        self.finished.take().map_or(Ok(()), |journal| journal.remove(&self.store))
    }
}
