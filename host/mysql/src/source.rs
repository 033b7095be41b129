//! Starts the source: checks the server, finds the tables and the position, and hands over to the stream.

use std::path::Path;

use inlet_core::{
    Error, Options, Result, Source, SourceContext, StateDelta, StateEntries, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use crate::binlog::feed::{self, Feed};
use crate::binlog::position::{Mark, Position};
use crate::binlog::reader::Reader;
use crate::capture::Capture;
use crate::client::{Connection, Link};
use crate::config::{Config, Input, ServerConfig, Startup};
use crate::copy::{Copier, CopySettings};
use crate::schema::catalog;
use crate::server::{self, Head, ServerInfo};
use crate::stream::{Live, POSITION_KEY, Stream};
use crate::tables::Tables;

const ORIGIN_KEY: &str = "origin";

/// What the last run read from. Part of the state's format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    /// `None` for files.
    server_uuid: Option<String>,
    patterns: String,
}

pub struct MySqlSource(Config);

impl MySqlSource {
    /// Takes the `source` section, whose paths are relative to `base`. Connects to nothing.
    pub fn new(options: Options, base: &Path) -> Result<Self> {
        Config::read(options, base).map(Self)
    }
}

impl Source for MySqlSource {
    fn run(self: Box<Self>, mut context: SourceContext) -> Result<()> {
        let Config { input, selection, mapping } = self.0;
        let state = std::mem::take(&mut context.state);
        let saved_position: Option<Position> =
            state.get(POSITION_KEY).map(|bytes| decode_state(bytes)).transpose()?;
        let saved_origin: Option<Origin> =
            state.get(ORIGIN_KEY).map(|bytes| decode_state(bytes)).transpose()?;
        let mut origin = Origin { server_uuid: None, patterns: selection.describe() };
        let mut tables = Tables::new(selection, mapping, context.progress.clone());
        tables.restore(&state)?;

        let mut save_at_once = false;
        let (position, feed, live) = match input {
            Input::Files(paths) => {
                let position = Position { gtids: None, ..saved_position.clone().unwrap_or_default() };
                (position.clone(), feed::from_files(&paths, &position)?, None)
            }
            Input::Server(config) => {
                // No later run could find this position again.
                save_at_once = matches!(config.startup, Startup::Latest);
                let resumed = saved_position.clone().zip(saved_origin.as_ref());
                let (position, feed, live) =
                    connect(config, resumed, &mut origin, &mut tables, &state, &context)?;
                (position, feed, Some(live))
            }
        };
        drop(state);

        let mut unsaved = StateDelta::new();
        if saved_origin.as_ref() != Some(&origin) {
            unsaved.insert(ORIGIN_KEY.to_owned(), Some(encode_state(&origin)?));
        }
        let SourceContext { outlet, control, progress, .. } = context;
        let mut stream = Stream {
            reader: Reader::new(position),
            capture: Capture::new(tables),
            live,
            outlet,
            progress,
            unsaved,
            saved_position,
        };
        if save_at_once {
            stream.barrier()?;
        }
        stream.run(feed, &control)
    }
}

fn connect(
    config: ServerConfig,
    resumed: Option<(Position, &Origin)>,
    origin: &mut Origin,
    tables: &mut Tables,
    state: &StateEntries,
    context: &SourceContext,
) -> Result<(Position, Feed, Live)> {
    let ServerConfig { login, server_id, startup, chunk_rows } = config;
    let mut link = Link::new(login);
    let info = link.run(ServerInfo::read)?;
    let position = link.run(|connection| match &resumed {
        Some((position, saved)) => {
            check_resumable(connection, &info, position, saved).map(|()| position.clone())
        }
        None => first_position(connection, &info, &startup),
    })?;
    let head = link.run(Head::read)?;
    origin.server_uuid = Some(info.uuid);
    tables.use_server(link.sibling(), info.lower_cases_names);

    let settings = CopySettings {
        workers: context.parallelism,
        chunk_rows,
        memory: context.budget.copy(),
        commits_in_log_order: info.commits_in_log_order,
        start_mark: head.mark(),
    };
    let mut copier = Copier::new(settings, link.sibling(), context.progress.clone());
    copier.restore(tables.names().filter_map(|name| tables.get(name)), state)?;
    // With the same patterns, the binlog tells of every new table, and has its whole history.
    if resumed.is_none_or(|(_, saved)| saved.patterns != origin.patterns) {
        let copies = matches!(startup, Startup::CopyAndFollow | Startup::CopyOnly);
        find_tables(&mut link, tables, copies.then_some(&mut copier))?;
    }
    tables.names().try_for_each(|name| head.check_logs(&name.database))?;

    let feed = link.run_detached(|connection| feed::from_server(connection, server_id, &position))?;
    if let count @ 1.. = copier.tables_left() {
        tracing::info!(routine = true, "copying {count} {}", if count == 1 { "table" } else { "tables" });
    }
    let end = match startup {
        Startup::CopyOnly => Some(Mark::default()),
        _ => context.until_caught_up.then(|| head.mark()),
    };
    Ok((position, feed, Live { link: link.sibling(), server_id, copier, end }))
}

fn find_tables(link: &mut Link, tables: &mut Tables, mut copier: Option<&mut Copier>) -> Result<()> {
    let found = link.run(|connection| catalog::matching(connection, &tables.selection))?;
    if found.is_empty() {
        return Err(Error::definition(format!("`source.tables`: no table that this user can see matches {}", tables.selection.describe())).with_fix(
            r"check the pattern (`.` separates the database from the table, and `\.*` is any name), and GRANT SELECT on the tables to this user",
        ));
    }
    for found in found {
        if tables.get(&found.definition.name).is_none() {
            if copier.is_some() {
                link.run(|connection| catalog::check_readable(connection, &found.definition.name))?;
            }
            let table = tables.add(found.definition)?;
            copier.as_mut().map(|copier| copier.add(table, found.estimated_rows)).transpose()?;
        }
    }
    Ok(())
}

fn first_position(connection: &mut Connection, info: &ServerInfo, startup: &Startup) -> Result<Position> {
    match startup {
        Startup::At(position) if position.gtids.is_some() && !info.uses_gtids => {
            Err(Error::fatal("a GTID set was given, but gtid_mode isn't ON")
                .with_fix("give a file and an offset"))
        }
        Startup::At(position) => Ok(position.clone()),
        Startup::Earliest => server::earliest_position(connection, info),
        Startup::CopyAndFollow | Startup::CopyOnly | Startup::Latest => {
            let gtids = info.uses_gtids.then(|| server::executed_gtids(connection)).transpose()?;
            let Head { file, offset, .. } = Head::read(connection)?;
            Ok(Position { file, offset, gtids, ..Position::default() })
        }
    }
}

fn check_resumable(
    connection: &mut Connection,
    info: &ServerInfo,
    position: &Position,
    saved: &Origin,
) -> Result<()> {
    let problem = match (&position.gtids, &saved.server_uuid) {
        (Some(gtids), _) if !server::executed_gtids(connection)?.contains_all(gtids) => {
            "this server lacks transactions that the state has read"
        }
        (None, Some(uuid)) if *uuid != info.uuid => "the state's position is in another server's binlog",
        (None, _) if Mark::new(&position.file, position.offset) > Head::read(connection)?.mark() => {
            "the state's position is past the end of this server's binlog"
        }
        _ => return Ok(()),
    };
    Err(Error::fatal(format!("{problem} ({position})")).with_fix("connect to the server that this state followed, or copy again with a new --state and empty sink tables"))
}
