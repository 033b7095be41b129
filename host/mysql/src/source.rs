//! Starts the source: checks the server, finds the tables and the position, and hands over to the stream.

use std::path::{Path, PathBuf};

use inlet_core::{
    Error, Options, Result, Source, SourceContext, StateDelta, StateEntries, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use crate::START_OVER;
use crate::binlog::feed::{self, Feed};
use crate::binlog::position::{Mark, Position};
use crate::binlog::reader::Reader;
use crate::capture::Capture;
use crate::client::{Connection, Link};
use crate::config::{Config, Input, PATTERN_ADVICE, ServerConfig, Startup};
use crate::copy::{Copier, CopySettings};
use crate::live::{Goal, Live};
use crate::schema::catalog;
use crate::server::{self, Head, ServerInfo};
use crate::stream::{POSITION_KEY, Stream};
use crate::tables::{Server, Tables};

const ORIGIN_KEY: &str = "origin";

/// What the last run read from. Part of the state's format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    /// `None` for files.
    server_uuid: Option<String>,
    patterns: String,
    /// The binlog's end when tables were last taken from the catalog without being copied.
    catalog_mark: Mark,
}

struct Saved {
    position: Position,
    origin: Origin,
}

impl Saved {
    /// `None` on a first run.
    fn read(state: &StateEntries) -> Result<Option<Self>> {
        let (Some(position), Some(origin)) = (state.get(POSITION_KEY), state.get(ORIGIN_KEY)) else {
            return Ok(None);
        };
        Ok(Some(Self { position: decode_state(position)?, origin: decode_state(origin)? }))
    }
}

struct Start {
    position: Position,
    feed: Feed,
    live: Option<Live>,
    origin: Origin,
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
        let saved = Saved::read(&state)?;
        let origin =
            Origin { server_uuid: None, patterns: selection.describe(), catalog_mark: Mark::default() };
        let mut tables = Tables::new(selection, mapping, context.progress.clone());
        tables.restore(&state)?;

        // No later run could find the binlog's present end again.
        let save_at_once = matches!(input, Input::Server(ServerConfig { startup: Startup::Latest, .. }));
        let Start { position, feed, live, origin } = match input {
            Input::Files(paths) => start_files(&paths, saved.as_ref(), origin)?,
            Input::Server(config) => {
                start_server(config, saved.as_ref(), origin, &mut tables, &state, &context)?
            }
        };
        drop(state);

        let mut unsaved = StateDelta::new();
        if saved.as_ref().is_none_or(|saved| saved.origin != origin) {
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
            saved_position: saved.map(|saved| saved.position),
            catalog_mark: origin.catalog_mark,
            barrier_wanted_since: None,
        };
        if save_at_once {
            stream.barrier()?;
        }
        stream.run(feed, &control)
    }
}

fn start_files(paths: &[PathBuf], saved: Option<&Saved>, origin: Origin) -> Result<Start> {
    let position = saved.map(|saved| saved.position.clone()).unwrap_or_default();
    if position.gtids.is_some() {
        return Err(Error::fatal(
            "this state follows a server by GTIDs, and going on from `binlog.files` isn't supported",
        )
        .with_fix("replay the files with a new --state"));
    }
    Ok(Start { feed: feed::from_files(paths, &position)?, position, live: None, origin })
}

fn start_server(
    config: ServerConfig,
    saved: Option<&Saved>,
    mut origin: Origin,
    tables: &mut Tables,
    state: &StateEntries,
    context: &SourceContext,
) -> Result<Start> {
    let ServerConfig { login, server_id, startup, chunk_rows } = config;
    let mut link = Link::new(login);
    let info = link.run(ServerInfo::read)?;
    let position = link.run(|connection| match saved {
        Some(saved) => check_resumable(connection, &info, saved).map(|()| saved.position.clone()),
        None => first_position(connection, &info, &startup),
    })?;
    // The head comes second, so that a listed table's CREATE is before it if it's in the log at all.
    let names = link.run(|connection| catalog::matching(connection, &tables.selection))?;
    let head = link.run(Head::read)?;
    if names.is_empty() && saved.is_none() {
        let problem = format!("no table (views aside) that this user can see matches {}", origin.patterns);
        let fix = format!("{PATTERN_ADVICE}, and GRANT SELECT on the tables to this user");
        return Err(Error::definition(problem).within("`source.tables`").with_fix(fix));
    }
    tables.selection.warn_of_unmatched(&names);
    names.iter().try_for_each(|name| head.check_logs(&name.database))?;

    let copies = matches!(startup, Startup::CopyAndFollow | Startup::CopyOnly);
    tables.server = Some(Server { link: link.sibling(), name_case: info.name_case, copies });
    origin.server_uuid = Some(info.uuid);
    origin.catalog_mark = saved
        .filter(|saved| saved.origin.server_uuid == origin.server_uuid)
        .map(|saved| saved.origin.catalog_mark)
        .unwrap_or_default();
    if copies {
        names.iter().for_each(|name| _ = tables.note_stranger(name));
    } else if saved.is_none_or(|saved| saved.origin.patterns != origin.patterns) {
        // With the same patterns, the binlog tells of every new table.
        let new: Vec<_> = names.into_iter().filter(|name| tables.get(name).is_none()).collect();
        for found in link.run(|connection| catalog::describe(connection, new.clone()))? {
            tables.add(found.definition)?;
            origin.catalog_mark = head.mark();
        }
    }

    let settings = CopySettings {
        workers: context.parallelism,
        chunk_rows,
        memory: context.budget.copy(),
        commits_in_log_order: info.commits_in_log_order,
    };
    let mut copier = Copier::new(settings, link.sibling(), context.progress.clone());
    copier.restore(tables.names().filter_map(|name| tables.get(name)), state)?;
    copier.hold_until(head.mark());
    let goal = match startup {
        Startup::CopyOnly => Goal::EndOfCopy,
        _ if context.until_caught_up => Goal::CatchUp,
        _ => Goal::FollowForever,
    };
    let feed = link.run_detached(|connection| feed::from_server(connection, server_id, &position))?;
    if goal == Goal::EndOfCopy && copier.tables_left() == 0 && !tables.has_strangers() {
        tracing::warn!(
            "this state's copy is finished, and `scan.startup.mode: snapshot` does no \
             more. With `initial`, a run goes on from it"
        );
    }
    let mut live = Live::new(link, server_id, copier, goal, head.mark());
    // A first run has no backlog in which a table's history could be.
    if saved.is_none() {
        live.adopt_strangers(tables)?
    } else {
        live.announce_copy()
    }
    Ok(Start { position, feed, live: Some(live), origin })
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

fn check_resumable(connection: &mut Connection, info: &ServerInfo, saved: &Saved) -> Result<()> {
    let Saved { position, origin } = saved;
    let problem = match (&position.gtids, &origin.server_uuid) {
        (Some(gtids), _) if !server::executed_gtids(connection)?.contains_all(gtids) => {
            "this server lacks transactions that the state has read"
        }
        (None, Some(uuid)) if *uuid != info.uuid => "the state's position is in another server's binlog",
        (None, _) if Mark::new(&position.file, position.offset) > Head::read(connection)?.mark() => {
            "the state's position is past the end of this server's binlog"
        }
        _ => return Ok(()),
    };
    Err(Error::fatal(format!("{problem} ({position})"))
        .with_fix(format!("connect to the server that this state followed, or {START_OVER}")))
}
