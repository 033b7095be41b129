//! Several sources as one. Each runs on its own thread, and keeps its own part of the state.

mod desk;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{after, never, select, unbounded};
use desk::{Desk, Place};
use inlet_core::{
    Context, Control, Error, LaneSource, MemoryBudget, Obstacle, Report, Result, SchemaChange, Shard, Share,
    Source, SourceContext, Start, StateEntries, Table, TableName, WideColumns,
};

use crate::state::{SOURCE, StateLog};

/// How long a checkpoint waits for a server that doesn't answer. It then has that one's last known state.
const PATIENCE: Duration = Duration::from_secs(2);
const PREFIX: &str = "server-";
pub const LANE_PREFIX: &str = "lane-";
/// A lane's reader is known by its server's number and a multiple of this.
const LANE_STEP: u32 = 1 << 20;

pub struct Servers {
    seats: Vec<Seat<dyn Source>>,
    /// Otherwise each reader has an end of its own, if any.
    ends_with_lanes: bool,
}

pub struct Seat<S: ?Sized> {
    /// It becomes the instance of its tables' names.
    pub server: u32,
    /// `None` for the main reader.
    pub lane: Option<String>,
    /// Its tables were paused.
    pub is_resumed: bool,
    pub share: Option<Share>,
    pub source: Box<S>,
}

impl Servers {
    /// Each with its number.
    pub fn new(sources: Vec<(u32, Box<dyn Source>)>) -> Self {
        let seat = |(server, source)| Seat { server, lane: None, is_resumed: false, share: None, source };
        Self { seats: sources.into_iter().map(seat).collect(), ends_with_lanes: false }
    }

    pub(crate) fn seated(mut seats: Vec<Seat<dyn LaneSource>>, ends_with_lanes: bool) -> Box<dyn Source> {
        if let Some(only) = (seats.len() == 1).then(|| seats.pop_if(|seat| seat.server == 0)).flatten() {
            return only.source;
        }
        let plain =
            |Seat { server, lane, is_resumed, share, source }: Seat<dyn LaneSource>| Seat::<dyn Source> {
                server,
                lane,
                is_resumed,
                share,
                source,
            };
        Box::new(Self { seats: seats.into_iter().map(plain).collect(), ends_with_lanes })
    }
}

/// Server 0 has none, so that a pipeline can grow from one source into a list.
pub fn prefix_of(server: u32) -> String {
    if server == 0 { String::new() } else { format!("{PREFIX}{server}/") }
}

pub fn lane_prefix(lane: Option<&str>) -> String {
    lane.map(|id| format!("{LANE_PREFIX}{id}/")).unwrap_or_default()
}

pub fn state_of(lane: Option<&str>, server: u32, all: &StateEntries) -> StateEntries {
    let prefix = lane_prefix(lane) + &prefix_of(server);
    let own = all.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    own.filter(|(key, _)| !key.starts_with(PREFIX) && !key.starts_with(LANE_PREFIX))
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .collect()
}

/// The main reader's, by each server's number.
pub fn states_by_server(log: &StateLog) -> BTreeMap<u32, StateEntries> {
    let all = log.entries_under(SOURCE);
    let numbers = all.keys().filter_map(|key| key.strip_prefix(PREFIX)?.split_once('/')?.0.parse().ok());
    let states = numbers
        .chain([0])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|server| (server, state_of(None, server, &all)));
    states.filter(|(_, state)| !state.is_empty()).collect()
}

fn numbered(server: u32, table: &Table) -> Arc<Table> {
    Arc::new(Table { name: table.name.with_instance(server), ..table.clone() })
}

impl Source for Servers {
    fn saved_tables(&self, state: &StateEntries) -> Result<Vec<Arc<Table>>> {
        let mut tables = Vec::new();
        for Seat { server, lane, source, .. } in &self.seats {
            tables.extend(
                source
                    .saved_tables(&state_of(lane.as_deref(), *server, state))?
                    .iter()
                    .map(|table| numbered(*server, table)),
            );
        }
        Ok(tables)
    }

    fn start(&self) -> Start {
        self.seats.iter().map(|seat| seat.source.start()).min().unwrap_or(Start::Copy)
    }

    fn lanes(&self, share: &Share, shard: Option<Shard>) -> Result<Vec<(u32, Box<dyn LaneSource>)>> {
        let mut all = Vec::new();
        for seat in &self.seats {
            let Some((_, lane)) = seat.source.lanes(share, shard)?.pop() else { return Ok(Vec::new()) };
            all.push((seat.server, lane));
        }
        Ok(all)
    }

    fn inspect(&self, state: &StateEntries, backfills: bool, report: &Report) -> Option<Vec<Arc<Table>>> {
        let inspect = |Seat { server, lane, source, .. }: &Seat<dyn Source>| {
            let tables = source.inspect(&state_of(lane.as_deref(), *server, state), backfills, report)?;
            Some(tables.iter().map(|table| numbered(*server, table)).collect::<Vec<_>>())
        };
        // All are asked, whichever fail.
        let listed: Vec<_> = self.seats.iter().map(inspect).collect();
        listed.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat())
    }

    fn stand_by(
        &mut self,
        state: &StateEntries,
        wide_columns: &WideColumns,
    ) -> Result<Vec<(TableName, Obstacle)>> {
        let mut all = Vec::new();
        for Seat { server, lane, source, .. } in &mut self.seats {
            let own = source.stand_by(&state_of(lane.as_deref(), *server, state), wide_columns)?;
            all.extend(own.into_iter().map(|(name, obstacle)| (name.with_instance(*server), obstacle)));
        }
        Ok(all)
    }

    fn run(self: Box<Self>, mut context: SourceContext) -> Result<()> {
        let _ = context.outlet.announce(SchemaChange::Resume(self.saved_tables(&context.state)?))?;
        let lanes = Vec::from_iter(self.seats.iter().map(|seat| seat.lane.clone()).collect::<BTreeSet<_>>());
        let number_of =
            |seat: &Seat<_>| seat.server + LANE_STEP * lanes.partition_point(|lane| *lane < seat.lane) as u32;
        let desk = Desk::new(context.outlet, self.seats.iter().map(number_of).collect());
        let mut lanes_left = self.seats.iter().filter(|seat| seat.lane.is_some()).count();
        let (ended, endings) = unbounded();
        let (mut controls, mut threads, count) = (Vec::new(), Vec::new(), self.seats.len());
        let addresses: Vec<_> = self
            .seats
            .iter()
            .filter(|seat| seat.lane.is_none())
            .filter_map(|seat| seat.source.address())
            .collect();
        let is_shared = |address: &String| addresses.iter().filter(|other| *other == address).count() > 1;
        for seat in self.seats {
            let (number, Seat { server, lane, is_resumed, share, source }) = (number_of(&seat), seat);
            let (prefix, shared_address) =
                (lane_prefix(lane.as_deref()) + &prefix_of(server), source.address().filter(is_shared));
            let (sender, control) = unbounded();
            let own = SourceContext {
                state: state_of(lane.as_deref(), server, &context.state),
                outlet: desk.outlet_for(Place { number, server, prefix, share, shared_address }),
                control,
                until_caught_up: context.until_caught_up,
                backfills: context.backfills,
                wide_columns: context.wide_columns.clone(),
                parallelism: context.parallelism,
                budget: MemoryBudget { bytes: context.budget.bytes / count },
                progress: context.progress.clone(),
                server: number,
            };
            lane.is_some().then(|| context.progress.begin_lane(number, is_resumed));
            let (ended, progress) = (ended.clone(), context.progress.clone());
            let thread = std::thread::Builder::new().name("source".into()).spawn(move || {
                let outcome = source.run(own);
                lane.is_some().then(|| progress.end_lane(number, server));
                let _ = ended.send((lane.is_some(), outcome));
            });
            threads.push(thread.context(|| "can't start a source's thread")?);
            controls.push(sender);
        }
        drop((ended, context.state));

        let tell_all = |request| controls.iter().for_each(|control| _ = control.send(request));
        let (mut errors, mut overdue) = (Vec::new(), never());
        loop {
            let outcome = select! {
                recv(context.control) -> request => match request {
                    Ok(Control::Checkpoint) => {
                        overdue = after(PATIENCE);
                        desk.expect_barriers().map(|()| tell_all(Control::Checkpoint)).map_err(Some)
                    }
                    Ok(Control::Stop) | Err(_) => Err(None),
                },
                recv(overdue) -> _ => desk.stop_waiting().map_err(Some),
                recv(endings) -> ending => match ending {
                    // The main readers go on only for as long as a lane does.
                    Ok((true, Ok(()))) if self.ends_with_lanes => {
                        lanes_left -= 1;
                        if lanes_left == 0 { Err(None) } else { Ok(()) }
                    }
                    Ok((_, outcome)) => outcome.map_err(Some),
                    Err(_) => break,
                },
            };
            if let Err(error) = outcome {
                errors.extend(error);
                desk.close();
                tell_all(Control::Stop);
            }
        }
        errors.extend(
            threads
                .into_iter()
                .filter_map(|thread| thread.join().err())
                .map(|_| Error::fatal("a source's thread panicked")),
        );
        errors.extend(desk.last_barrier().err());
        // One source's failure makes the others fail for want of the desk, and any of them may be first here.
        let first = errors.iter().position(|error| !desk::is_consequence(error)).unwrap_or(0);
        errors.into_iter().nth(first).map_or(Ok(()), Err)
    }
}
