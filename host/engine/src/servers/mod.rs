//! Several sources as one. Each runs on its own thread, and keeps its own part of the state.

mod desk;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{after, never, select, unbounded};
use inlet_core::{
    Context, Control, Error, MemoryBudget, Obstacle, Report, Result, SchemaChange, Source, SourceContext,
    StateEntries, Table, TableName,
};

use desk::Desk;

/// How long a checkpoint waits for a server that doesn't answer. It then has that one's last known state.
const PATIENCE: Duration = Duration::from_secs(2);
const PREFIX: &str = "server-";

/// Each with its number, which becomes the instance of its tables' names.
pub struct Servers(pub Vec<(u32, Box<dyn Source>)>);

/// Server 0 has none, so that a pipeline can grow from one source into a list.
fn prefix_of(server: u32) -> String {
    if server == 0 { String::new() } else { format!("{PREFIX}{server}/") }
}

fn state_of(server: u32, all: &StateEntries) -> StateEntries {
    let prefix = prefix_of(server);
    let own = all.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    own.filter(|(key, _)| !key.starts_with(PREFIX))
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .collect()
}

pub fn states_by_server(all: StateEntries) -> BTreeMap<u32, StateEntries> {
    let number = |key: &String| key.strip_prefix(PREFIX)?.split_once('/')?.0.parse().ok();
    let servers: BTreeSet<u32> = all.keys().map(|key| number(key).unwrap_or(0)).collect();
    servers.into_iter().map(|server| (server, state_of(server, &all))).collect()
}

fn numbered(server: u32, table: &Table) -> Arc<Table> {
    Arc::new(Table { name: table.name.with_instance(server), ..table.clone() })
}

impl Source for Servers {
    fn saved_tables(&self, state: &StateEntries) -> Result<Vec<Arc<Table>>> {
        let mut tables = Vec::new();
        for (server, source) in &self.0 {
            tables.extend(
                source.saved_tables(&state_of(*server, state))?.iter().map(|table| numbered(*server, table)),
            );
        }
        Ok(tables)
    }

    fn inspect(&self, state: &StateEntries, report: &Report) -> Option<Vec<Arc<Table>>> {
        let inspect = |(server, source): &(u32, Box<dyn Source>)| {
            let tables = source.inspect(&state_of(*server, state), report)?;
            Some(tables.iter().map(|table| numbered(*server, table)).collect::<Vec<_>>())
        };
        // All are asked, whichever fail.
        let listed: Vec<_> = self.0.iter().map(inspect).collect();
        listed.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat())
    }

    fn stand_by(&mut self, state: &StateEntries) -> Result<Vec<(TableName, Obstacle)>> {
        let mut all = Vec::new();
        for (server, source) in &mut self.0 {
            let own = source.stand_by(&state_of(*server, state))?;
            all.extend(own.into_iter().map(|(name, obstacle)| (name.with_instance(*server), obstacle)));
        }
        Ok(all)
    }

    fn run(self: Box<Self>, mut context: SourceContext) -> Result<()> {
        let _ = context.outlet.announce(SchemaChange::Resume(self.saved_tables(&context.state)?))?;
        let desk = Desk::new(context.outlet, self.0.iter().map(|(server, _)| *server).collect());
        let (ended, endings) = unbounded();
        let (mut controls, mut threads, count) = (Vec::new(), Vec::new(), self.0.len());
        let addresses: Vec<_> = self.0.iter().filter_map(|(_, source)| source.address()).collect();
        let is_shared = |address: &String| addresses.iter().filter(|other| *other == address).count() > 1;
        for (server, source) in self.0 {
            let (sender, control) = unbounded();
            let own = SourceContext {
                state: state_of(server, &context.state),
                outlet: desk.outlet_for(server, source.address().filter(is_shared)),
                control,
                until_caught_up: context.until_caught_up,
                parallelism: context.parallelism,
                budget: MemoryBudget { bytes: context.budget.bytes / count },
                progress: context.progress.clone(),
                server,
            };
            let ended = ended.clone();
            let thread = std::thread::Builder::new()
                .name("source".into())
                .spawn(move || _ = ended.send(source.run(own)));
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
                    Ok(outcome) => outcome.map_err(Some),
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
