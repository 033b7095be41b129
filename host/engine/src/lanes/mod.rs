//! Decides who reads which source tables in a run, and brings lanes back to the main position.
//!
//! A lane first runs beside the main reader, up to the log's end as it was. Once that takes little time, all readers
//! end at one place, their states are joined, and the run starts again with one reader.

mod pause;
pub mod records;
mod resume;

use std::collections::BTreeSet;
use std::sync::Arc;

use inlet_core::{Error, LaneSource, Result, Shard, Share, Source, StateDelta, StateEntries, TableName};
use records::{Lane, Reader, Records};

use crate::routing::{Routing, Rules};
use crate::servers::{Seat, Servers, lane_prefix, prefix_of, state_of};
use crate::state::{KEEP_ROWS, LANES, PARKED, RECIPES, SOURCE, StateLog, key, replacing};

pub use resume::{ask_to_resume, meant_by, request_resume, retry_paused};

/// Knows the pipeline's source, and can confine it to any of its tables.
pub struct Lanes {
    source: Box<dyn Source>,
    routing: Routing,
}

pub enum Stage {
    /// There's one reader for each server.
    Usual,
    CatchingUp,
    Joining,
}

type ByServer = Vec<(u32, Box<dyn LaneSource>)>;

impl Lanes {
    pub fn new(source: Box<dyn Source>, rules: &Rules) -> Self {
        Self { source, routing: rules.routing() }
    }

    pub fn can_be_divided(&self) -> bool {
        self.source.lanes(&(Arc::new(|_: &_| true) as Share), None).is_ok_and(|lanes| !lanes.is_empty())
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
        let lanes = self.source.lanes(&self.share(passes), shard)?;
        if lanes.is_empty() {
            return Err(Error::definition("only MySQL servers can be read in shards, or with paused tables")
                .with_fix("run this source without --shard"));
        }
        Ok(lanes)
    }

    fn share(&self, passes: impl Fn(&[TableName]) -> bool + Send + Sync + 'static) -> Share {
        let routing = self.routing.clone();
        Arc::new(move |source| passes(&routing.sinks_or_itself(source)))
    }

    fn seats(&self, records: &Records, reader: Reader) -> Result<Vec<Seat<dyn LaneSource>>> {
        let (records, lane) =
            (records.clone(), if let Reader::Lane(id) = &reader { Some(id.clone()) } else { None });
        let is_resumed = matches!(lane.as_ref().and_then(|id| records.lanes.get(id)), Some(Lane::Resumed(_)));
        let passes = move |sinks: &[TableName]| records.reader_of(sinks) == reader;
        let share = self.share(passes.clone());
        let seat = |(server, source)| Seat {
            server,
            lane: lane.clone(),
            is_resumed,
            share: Some(share.clone()),
            source,
        };
        Ok(self.confined(passes, lane.is_none().then_some(self.shard()))?.into_iter().map(seat).collect())
    }

    /// Gives the source of a run. With `is_near`, the lanes have little left to catch up.
    pub fn arrange(&self, log: &StateLog, is_near: bool) -> Result<(Option<Box<dyn Source>>, Stage)> {
        let records = Records::read(log)?;
        if records.lanes.is_empty() {
            return Ok((self.main_reader(log)?, Stage::Usual));
        }
        let mut seats = self.seats(&records, Reader::Main)?;
        let heads = seats.iter().map(|seat| seat.source.head()).collect::<Result<Vec<_>>>()?;
        for id in records.lanes.keys() {
            seats.extend(self.seats(&records, Reader::Lane(id.clone()))?);
        }
        for (seat, head) in seats.iter_mut().zip(heads.iter().cycle()) {
            (is_near || seat.lane.is_some()).then(|| seat.source.end_at(head)).transpose()?;
        }
        Ok((Some(Servers::seated(seats, !is_near)), if is_near { Stage::Joining } else { Stage::CatchingUp }))
    }

    /// For a look that asks no server: the tables that are neither paused nor catching up. `None` when that's all.
    pub fn main_reader(&self, log: &StateLog) -> Result<Option<Box<dyn Source>>> {
        let records = Records::read(log)?;
        let is_whole = records.paused.is_empty() && records.lanes.is_empty() && self.shard() == Shard::WHOLE;
        (!is_whole).then(|| Ok(Servers::seated(self.seats(&records, Reader::Main)?, false))).transpose()
    }

    /// The whole source, for a run that `arrange` has nothing to change in.
    pub fn take_source(&mut self) -> Box<dyn Source> {
        let stand_in = self.source.lanes(&(Arc::new(|_: &_| true) as Share), None).unwrap_or_default();
        std::mem::replace(
            &mut self.source,
            Box::new(Servers::new(stand_in.into_iter().map(upcast).collect())),
        )
    }

    /// Joins the lanes that stand where the main reader does.
    pub fn join(&self, log: &mut StateLog) -> Result<()> {
        for (id, lane) in Records::read(log)?.lanes {
            let all = log.entries_under(SOURCE);
            let Some(joined) = self.joined((None, &all), (Some(&id), &all))? else { continue };
            let mut delta = self.lane_replaced(log, None, joined);
            delta.append(&mut self.lane_replaced(log, Some(&id), StateEntries::new()));
            delta.insert(format!("{LANES}{id}"), None);
            if let records::Lane::Resumed(pause) = &lane {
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
            match lane {
                records::Lane::Resumed(pause) => {
                    pause.tables.iter().for_each(|table| tracing::info!("{table} has caught up"))
                }
                records::Lane::Inherited(shard) => {
                    tracing::info!("the tables from shard {shard} and the others are at one position")
                }
            }
        }
        Ok(())
    }

    /// All servers' keys of two readers together, if they stand at one position. Each is a lane, and a state that has it.
    fn joined(
        &self,
        ours: (Option<&str>, &StateEntries),
        theirs: (Option<&str>, &StateEntries),
    ) -> Result<Option<StateEntries>> {
        let mut joined = StateEntries::new();
        for (server, source) in self.confined(|_| true, None)? {
            let [ours, theirs] = [ours, theirs].map(|(lane, all)| state_of(lane, server, all));
            let Some(own) = source.joined(&ours, &theirs)? else { return Ok(None) };
            joined.extend(in_server(server, own));
        }
        Ok(Some(joined))
    }

    /// All servers' keys of one lane, as `confined` sources would keep them.
    pub fn own_state(
        &self,
        sources: &ByServer,
        lane: Option<&str>,
        all: &StateEntries,
    ) -> Result<StateEntries> {
        let mut own = StateEntries::new();
        for (server, source) in sources {
            own.extend(in_server(*server, source.own_state(state_of(lane, *server, all))?));
        }
        Ok(own)
    }

    fn lane_replaced(&self, log: &StateLog, lane: Option<&str>, new: StateEntries) -> StateDelta {
        let prefix = format!("{SOURCE}{}", lane_prefix(lane));
        let mut old = log.entries_under(&prefix);
        old.retain(|key, _| !key.starts_with(crate::servers::LANE_PREFIX));
        replacing(&prefix, &old, new)
    }
}

fn upcast((server, source): (u32, Box<dyn LaneSource>)) -> (u32, Box<dyn Source>) {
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
    let lanes = Lanes::new(source, rules);
    let is_unopened = |id: &String| log.entries_under(&format!("{PARKED}{id}/{RECIPES}")).is_empty();
    let paused = Records::read(log)?.paused.into_iter().filter(|(id, _)| is_unopened(id));
    let tables: BTreeSet<_> = paused.flat_map(|(_, pause)| pause.tables).collect();
    let unopened = (!tables.is_empty())
        .then(|| lanes.confined(move |sinks| sinks.iter().any(|sink| tables.contains(sink)), None))
        .transpose()?;
    let unopened = unopened
        .map(|servers| Box::new(Servers::new(servers.into_iter().map(upcast).collect())) as Box<dyn Source>);
    Ok(CheckedSources { main: confine(lanes.source, rules, log)?, unopened })
}

/// Confines a source, and its rules, to the tables that a run's main reader would have.
pub fn confine(source: Box<dyn Source>, rules: &mut Rules, log: &StateLog) -> Result<Box<dyn Source>> {
    let lanes = Lanes::new(source, rules);
    let confined = lanes.main_reader(log)?;
    rules.is_partial = confined.is_some();
    Ok(confined.unwrap_or(lanes.source))
}
