//! Puts a statement's effects into the stream, after every row before it.

use inlet_connector::{Next, ReaderProgress, Remedy, SchemaChange, Unlogged};
use inlet_core::{Result, TableName};

use super::Stream;
use crate::binlog::query::LoggedQuery;
use crate::schema::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::statements;
use crate::statements::{Effect, Refusal};

impl Stream {
    /// A refused statement leaves the position before it.
    pub(super) fn follow(&mut self, logged: &LoggedQuery<'_>) -> Result<()> {
        let query = logged.decode(self.reader.is_mariadb(), self.capture.tables.charsets())?;
        let effects = match statements::follow(&query, self.reader.mark(), &mut self.capture.tables) {
            Ok(effects) => effects,
            Err(Refusal::Statement(error)) => return self.refuse_here(error),
            Err(Refusal::AndEarlierRows(error)) => return Err(error),
        };
        let removes_rows =
            |effect: &Effect| matches!(effect, Effect::Truncate(_) | Effect::Drop(_) | Effect::Leave(..));
        if self.collector.guards_rows() && effects.iter().any(removes_rows) {
            self.barrier()?;
        }
        if !effects.is_empty() {
            self.send_gathered()?;
            self.capture.forget_table_ids();
            self.tell(ReaderProgress::note_sent_now);
        } else if !self.capture.tables.newly_unknown_schemas.is_empty() {
            self.capture.skip_unknown_schemas();
        }
        let next =
            self.carry_out_all(effects).or_else(|error| self.refuse_here(statements::by(&query, error)))?;
        self.reader.pass_statement(logged.sql);
        if next == Next::Barrier { self.barrier() } else { Ok(()) }
    }

    /// Alters the tables whose values have turned out to need another type or key. Gives whether there were any.
    pub fn widen_flags(&mut self) -> Result<bool> {
        let due = self.capture.tables.due_for_widening();
        if due.is_empty() {
            return Ok(false);
        }
        self.send_gathered()?;
        self.capture.forget_table_ids();
        if self.carry_out_all(due.into_iter().map(Effect::Alter).collect())? == Next::Barrier {
            self.barrier()?;
        }
        Ok(true)
    }

    pub(super) fn carry_out_all(&mut self, effects: Vec<Effect>) -> Result<Next> {
        effects.into_iter().try_fold(Next::GoOn, |next, effect| Ok(next.max(self.carry_out(effect)?)))
    }

    /// Nothing changes here until the engine has agreed.
    fn carry_out(&mut self, effect: Effect) -> Result<Next> {
        let tables = &mut self.capture.tables;
        let (change, name) = match effect {
            Effect::Create(table) => {
                let next = self.collector.announce(SchemaChange::Create(vec![table.table.clone()]))?;
                return tables.replace(table).map(|()| next);
            }
            Effect::Alter(definition) => return self.alter(definition),
            Effect::Truncate(name) => {
                tables.stop_awaiting_key(&name)?;
                self.read_again(&name);
                let skipped =
                    Unlogged { remedy: Remedy::KeepRows, ..Unlogged::new("its TRUNCATE was skipped") };
                return self.collector.announce(match self.capture.skipped.truncates {
                    true => SchemaChange::OutOfStep(name, skipped),
                    false => SchemaChange::Truncate(name),
                });
            }
            Effect::OutOfStep(table, why) => {
                self.read_again(&table);
                return self.collector.announce(SchemaChange::OutOfStep(table, why));
            }
            Effect::Replace(name, why) => {
                return tables.set_schema_unknown(&name, why).map(|()| Next::GoOn);
            }
            Effect::Move(former, definition) => return self.follow_move(&former, definition),
            Effect::Shadow(name, shadow) => {
                return tables.shadows.set(name.key(), shadow).map(|()| Next::GoOn);
            }
            Effect::Drop(name) => (SchemaChange::Drop(name.clone()), name),
            Effect::Leave(name, how) => (SchemaChange::Leave(name.clone(), how), name),
        };
        let next = self.collector.announce(change)?;
        self.live.iter_mut().for_each(|live| live.copier.forget(&name));
        tables.remove(&name);
        Ok(next)
    }

    /// A copy under the new name would bring again what a merged table has had under the old one.
    fn follow_move(&mut self, former: &TableName, definition: TableDefinition) -> Result<Next> {
        let is_unfinished = self
            .live
            .as_ref()
            .is_some_and(|live| live.copier.is_copying(former) && !live.copier.is_resnapshot(former));
        if is_unfinished || !self.collector.is_routed_alike(former, &definition.name)? {
            self.capture.tables.note_discovered(&definition.name);
            return Ok(Next::GoOn);
        }
        self.carry_out(Effect::Create(self.capture.tables.capture(self.capture.tables.widened(definition))?))
    }

    fn alter(&mut self, definition: TableDefinition) -> Result<Next> {
        let (tables, name) = (&mut self.capture.tables, definition.name.clone());
        let was_flag = |id| {
            tables
                .get(&name)
                .and_then(|old| old.definition.column_with_id(id))
                .is_some_and(|old| old.kind == ColumnKind::TinyFlag && !old.holds_numbers)
        };
        let mut definition = tables.widened(definition);
        let widened = definition
            .columns
            .iter()
            .filter(|column| column.holds_numbers && was_flag(column.id) && !definition.are_flags_checked);
        let doubt = |column: &ColumnDefinition| {
            let why = format!(
                "`{}` holds other numbers than 0 and 1, and the sink may have `true` for them",
                column.name
            );
            Unlogged { column: Some(column.id), ..Unlogged::new(why) }
        };
        let doubts: Vec<_> = widened.map(doubt).collect();
        if self.live.as_ref().is_some_and(|live| live.copier.is_copying(&name)) {
            tables.prepare_to_copy(std::slice::from_mut(&mut definition))?;
        }
        let table = tables.capture(definition)?;
        let awaited_key = tables.get(&name).is_some_and(|old| old.definition.may_await_key);
        if self.live.as_ref().is_some_and(|live| live.copier.would_lose_place(&table.definition)) {
            self.give_up_copy(
                name.clone(),
                "its key got another order while it was being copied".to_owned(),
            )?;
        }
        let mut next = Next::GoOn;
        // As in a dump. Otherwise its first update would stop the run.
        if awaited_key && !table.table.primary_key.is_empty() && self.capture.skipped.rows.is_empty() {
            let why = Unlogged { remedy: Remedy::Overwrite, ..Unlogged::new("it has got a primary key") };
            next = self.collector.announce(SchemaChange::OutOfStep(name.clone(), why))?;
        }
        next = next.max(self.collector.announce(SchemaChange::Alter(table.table.clone()))?);
        self.capture.tables.replace(table)?;
        self.read_again(&name);
        for doubt in doubts {
            next = next.max(self.collector.announce(SchemaChange::OutOfStep(name.clone(), doubt))?);
        }
        Ok(next)
    }

    fn read_again(&mut self, name: &TableName) {
        if let (Some(live), Some(table)) = (&mut self.live, self.capture.tables.get(name)) {
            live.copier.read_again(table);
        }
    }

    /// A resnapshot takes its place.
    fn give_up_copy(&mut self, table: TableName, why: String) -> Result<()> {
        self.live.iter_mut().for_each(|live| live.copier.stop(&table));
        self.collector
            .announce(SchemaChange::OutOfStep(
                table,
                Unlogged { remedy: Remedy::RequiredCopy, ..Unlogged::new(why) },
            ))
            .map(drop)
    }

    pub(super) fn report_unknown_schemas(&mut self) -> Result<()> {
        let with_unknown_schema = std::mem::take(&mut self.capture.tables.newly_unknown_schemas);
        with_unknown_schema.into_iter().try_for_each(|(table, why)| self.give_up_copy(table, why))
    }
}
