//! Puts a statement's effects into the stream, after every row before it.

use inlet_core::{Next, Result, SchemaChange};

use super::Stream;
use crate::binlog::query::Query;
use crate::statements::{self, Effect, Refusal};

impl Stream {
    /// A refused statement leaves the position before it.
    pub(super) fn follow(&mut self, query: &Query) -> Result<()> {
        let effects = match statements::follow(query, self.reader.mark(), &mut self.capture.tables) {
            Ok(effects) => effects,
            Err(Refusal::Statement(error)) => return self.refuse_here(error),
            Err(Refusal::AndEarlierRows(error)) => return Err(error),
        };
        if !effects.is_empty() {
            self.send_gathered()?;
            self.capture.forget_table_ids();
        }
        let mut next = Next::GoOn;
        for effect in effects {
            match self.carry_out(effect) {
                Ok(wanted) => next = next.max(wanted),
                Err(error) => return self.refuse_here(statements::by(query, error)),
            }
        }
        self.reader.pass_statement(query);
        if next == Next::Barrier { self.barrier() } else { Ok(()) }
    }

    /// Nothing changes here until the engine has agreed.
    fn carry_out(&mut self, effect: Effect) -> Result<Next> {
        let tables = &mut self.capture.tables;
        let mut copier = self.live.as_mut().map(|live| &mut live.copier);
        let (change, name) = match effect {
            Effect::Create(table) => {
                let next = self.outlet.announce(SchemaChange::Create(vec![table.table.clone()]))?;
                return tables.replace(table).map(|()| next);
            }
            Effect::Alter(mut definition) => {
                let is_copying = copier.as_ref().is_some_and(|copier| copier.is_copying(&definition.name));
                if is_copying {
                    tables.prepare_to_copy(&mut definition)?;
                }
                let table = tables.capture(definition)?;
                let next = self.outlet.announce(SchemaChange::Alter(table.table.clone()))?;
                copier.iter_mut().for_each(|copier| copier.read_again(&table));
                return tables.replace(table).map(|()| next);
            }
            Effect::Truncate(name) => {
                copier
                    .zip(tables.get(&name))
                    .into_iter()
                    .for_each(|(copier, table)| copier.read_again(table));
                return self.outlet.announce(SchemaChange::Truncate(name));
            }
            Effect::Drop(name) => (SchemaChange::Drop(name.clone()), name),
            Effect::Leave(name) => (SchemaChange::Leave(name.clone()), name),
        };
        let next = self.outlet.announce(change)?;
        copier.iter_mut().for_each(|copier| copier.finish(&name));
        tables.remove(&name);
        Ok(next)
    }
}
