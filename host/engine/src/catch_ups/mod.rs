//! Decides who reads which source tables in a run, and brings catch-up readers back to the main position.
//!
//! A catch-up reader first runs beside the main reader, up to the log's end as it was. Once that takes little time, all
//! readers end at one place, their states are joined, and the run starts again with one reader.

pub(crate) mod concerns;
mod pause;
mod resume;

use std::collections::BTreeSet;
use std::sync::Arc;

use inlet_connector::{CatchUpSource, Source, TableFilter};
use inlet_core::{Error, Result, Shard, StateDelta, StateEntries, TableName};

use crate::routing::{Routing, Rules};
use crate::servers::{ServerReader, Servers, catch_up_prefix, prefix_of, state_of};
use crate::state::pauses::{CatchUp, Reader, Records};
use crate::state::{CATCH_UPS, KEEP_ROWS, PAUSED_KEYS, PLAN_FINGERPRINTS, SOURCE, StateLog, key, replacing};

pub use resume::{ask_to_resume, meant_by, request_resume, retry_paused};

/// Knows the pipeline's source, and can confine it to any of its tables.
pub struct CatchUps {
    source: Box<dyn Source>,
    routing: Routing,
}

pub enum Stage {
    /// There's one reader for each server.
    Usual,
    CatchingUp,
    Joining,
}

type ByServer = Vec<(u32, Box<dyn CatchUpSource>)>;

impl CatchUps {
    pub fn new(source: Box<dyn Source>, rules: &Rules) -> Self {
        Self { source, routing: rules.routing() }
    }

    pub fn can_be_divided(&self) -> bool {
        self.source
            .catch_ups(&(Arc::new(|_: &_| true) as TableFilter), None)
            .is_ok_and(|catch_ups| !catch_ups.is_empty())
    }

    pub fn shard(&self) -> Shard {
        self.routing.shard
    }

    /// In this process.
    pub fn sinks_of(&self, source: &TableName) -> Vec<TableName> {
        self.routing.sinks_or_itself(source)
    }

    /// For the source tables whose sink tables pass. With a `shard`, it's the process's main reader.
    pub fn confined(
        &self,
        passes: impl Fn(&[TableName]) -> bool + Send + Sync + 'static,
        shard: Option<Shard>,
    ) -> Result<ByServer> {
        let catch_ups = self.source.catch_ups(&self.table_filter(passes), shard)?;
        if catch_ups.is_empty() {
            return Err(Error::definition("only MySQL servers can be read in shards, or with paused tables")
                .with_fix("run this source without --shard"));
        }
        Ok(catch_ups)
    }

    fn table_filter(&self, passes: impl Fn(&[TableName]) -> bool + Send + Sync + 'static) -> TableFilter {
        let routing = self.routing.clone();
        Arc::new(move |source| passes(&routing.sinks_or_itself(source)))
    }

    fn server_readers(
        &self,
        records: &Records,
        reader: Reader,
    ) -> Result<Vec<ServerReader<dyn CatchUpSource>>> {
        let (records, catch_up) =
            (records.clone(), if let Reader::CatchUp(id) = &reader { Some(id.clone()) } else { None });
        let is_resumed =
            matches!(catch_up.as_ref().and_then(|id| records.catch_ups.get(id)), Some(CatchUp::Resumed(_)));
        let passes = move |sinks: &[TableName]| records.reader_of(sinks) == reader;
        let table_filter = self.table_filter(passes.clone());
        let server_reader = |(server, source)| ServerReader {
            server,
            catch_up: catch_up.clone(),
            is_resumed,
            table_filter: Some(table_filter.clone()),
            source,
        };
        Ok(self
            .confined(passes, catch_up.is_none().then_some(self.shard()))?
            .into_iter()
            .map(server_reader)
            .collect())
    }

    /// Gives the source of a run. With `is_near`, the catch-up readers have little left to catch up.
    pub fn arrange(&self, log: &StateLog, is_near: bool) -> Result<(Option<Box<dyn Source>>, Stage)> {
        let records = Records::read(log)?;
        if records.catch_ups.is_empty() {
            return Ok((self.main_reader(log)?, Stage::Usual));
        }
        let mut server_readers = self.server_readers(&records, Reader::Main)?;
        let heads = server_readers
            .iter()
            .map(|server_reader| server_reader.source.head())
            .collect::<Result<Vec<_>>>()?;
        for id in records.catch_ups.keys() {
            server_readers.extend(self.server_readers(&records, Reader::CatchUp(id.clone()))?);
        }
        for (server_reader, head) in server_readers.iter_mut().zip(heads.iter().cycle()) {
            (is_near || server_reader.catch_up.is_some())
                .then(|| server_reader.source.end_at(head))
                .transpose()?;
        }
        Ok((
            Some(Servers::of_readers(server_readers, !is_near)),
            if is_near { Stage::Joining } else { Stage::CatchingUp },
        ))
    }

    /// For a look that asks no server: the tables that are neither paused nor catching up. `None` when that's all.
    pub fn main_reader(&self, log: &StateLog) -> Result<Option<Box<dyn Source>>> {
        let records = Records::read(log)?;
        let is_whole =
            records.paused.is_empty() && records.catch_ups.is_empty() && self.shard() == Shard::WHOLE;
        (!is_whole)
            .then(|| Ok(Servers::of_readers(self.server_readers(&records, Reader::Main)?, false)))
            .transpose()
    }

    /// The whole source, for a run that `arrange` has nothing to change in.
    pub fn take_source(&mut self) -> Box<dyn Source> {
        let stand_in =
            self.source.catch_ups(&(Arc::new(|_: &_| true) as TableFilter), None).unwrap_or_default();
        std::mem::replace(
            &mut self.source,
            Box::new(Servers::new(stand_in.into_iter().map(upcast).collect())),
        )
    }

    /// Joins the catch-up readers that stand where the main reader does.
    pub fn join(&self, log: &mut StateLog) -> Result<()> {
        for (id, catch_up) in Records::read(log)?.catch_ups {
            let all = log.entries_under(SOURCE);
            let Some(joined) = self.joined((None, &all), (Some(&id), &all))? else { continue };
            let mut delta = self.catch_up_replaced(log, None, joined);
            delta.append(&mut self.catch_up_replaced(log, Some(&id), StateEntries::new()));
            delta.insert(format!("{CATCH_UPS}{id}"), None);
            if let CatchUp::Resumed(pause) = &catch_up {
                // A choice that the backlog didn't need mustn't answer a later question.
                let kept = log.entries_under(KEEP_ROWS);
                delta.extend(
                    pause
                        .tables
                        .iter()
                        .filter(|table| kept.contains_key(&table.key()))
                        .map(|table| (key(KEEP_ROWS, table), None)),
                );
            }

            log.append(delta)?;
            match catch_up {
                CatchUp::Resumed(pause) => {
                    pause.tables.iter().for_each(|table| tracing::info!("{table} has caught up"))
                }
                CatchUp::Inherited(shard) => {
                    tracing::info!("the tables from shard {shard} and the others are at one position")
                }
            }
        }
        Ok(())
    }

    /// All servers' keys of two readers together, if they stand at one position. Each is given as a catch-up reader,
    /// and a state that has it.
    fn joined(
        &self,
        ours: (Option<&str>, &StateEntries),
        theirs: (Option<&str>, &StateEntries),
    ) -> Result<Option<StateEntries>> {
        let mut joined = StateEntries::new();
        for (server, source) in self.confined(|_| true, None)? {
            let [ours, theirs] = [ours, theirs].map(|(catch_up, all)| state_of(catch_up, server, all));
            let Some(own) = source.joined(&ours, &theirs)? else { return Ok(None) };
            joined.extend(in_server(server, own));
        }
        Ok(Some(joined))
    }

    /// All servers' keys of one catch-up reader, as `confined` sources would keep them.
    pub fn own_state(
        &self,
        sources: &ByServer,
        catch_up: Option<&str>,
        all: &StateEntries,
    ) -> Result<StateEntries> {
        let mut own = StateEntries::new();
        for (server, source) in sources {
            own.extend(in_server(*server, source.own_state(state_of(catch_up, *server, all))?));
        }
        Ok(own)
    }

    fn catch_up_replaced(&self, log: &StateLog, catch_up: Option<&str>, new: StateEntries) -> StateDelta {
        let prefix = format!("{SOURCE}{}", catch_up_prefix(catch_up));
        let mut old = log.entries_under(&prefix);
        old.retain(|key, _| !key.starts_with(crate::servers::CATCH_UP_PREFIX));
        replacing(&prefix, &old, new)
    }
}

fn upcast((server, source): (u32, Box<dyn CatchUpSource>)) -> (u32, Box<dyn Source>) {
    (server, source)
}

fn in_server(server: u32, state: StateEntries) -> impl Iterator<Item = (String, Vec<u8>)> {
    state.into_iter().map(move |(key, value)| (format!("{}{key}", prefix_of(server)), value))
}

pub struct CheckedSources {
    pub main: Box<dyn Source>,
    /// For the paused tables that no run has got as far as opening.
    pub unopened: Option<Box<dyn Source>>,
}

/// Like `confine`, for `check`.
pub fn confine_with_unopened(
    source: Box<dyn Source>,
    rules: &mut Rules,
    log: &StateLog,
) -> Result<CheckedSources> {
    let catch_ups = CatchUps::new(source, rules);
    let is_unopened =
        |id: &String| log.entries_under(&format!("{PAUSED_KEYS}{id}/{PLAN_FINGERPRINTS}")).is_empty();
    let paused = Records::read(log)?.paused.into_iter().filter(|(id, _)| is_unopened(id));
    let tables: BTreeSet<_> = paused.flat_map(|(_, pause)| pause.tables).collect();
    let unopened = (!tables.is_empty())
        .then(|| catch_ups.confined(move |sinks| sinks.iter().any(|sink| tables.contains(sink)), None))
        .transpose()?;
    let unopened = unopened
        .map(|servers| Box::new(Servers::new(servers.into_iter().map(upcast).collect())) as Box<dyn Source>);
    Ok(CheckedSources { main: confine(catch_ups.source, rules, log)?, unopened })
}

/// Confines a source, and its rules, to the tables that a run's main reader would have.
pub fn confine(source: Box<dyn Source>, rules: &mut Rules, log: &StateLog) -> Result<Box<dyn Source>> {
    let catch_ups = CatchUps::new(source, rules);
    let confined = catch_ups.main_reader(log)?;
    rules.is_partial = confined.is_some();
    Ok(confined.unwrap_or(catch_ups.source))
}
