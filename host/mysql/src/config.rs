//! The `source` section of a pipeline file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use inlet_core::OptionNote::{self, NoEffect, NotBuilt};
use inlet_core::units::{number_in, parse_bool, parse_duration, split_list};
use inlet_core::{Error, Options, Result, Selector, TableName};

use crate::binlog::position::Position;
use crate::client::Login;

const STARTUP_MODE: &str = "scan.startup.mode";
const OFFSET_FILE: &str = "scan.startup.specific-offset.file";
const OFFSET_POS: &str = "scan.startup.specific-offset.pos";
const OFFSET_GTIDS: &str = "scan.startup.specific-offset.gtid-set";
const FILES: &str = "binlog.files";
pub const AS_TEXT: &str = "columns-as-text";
pub const TINYINT_AS_BOOLEAN: &str = "treat-tinyint1-as-boolean.enabled";

pub const PATTERN_ADVICE: &str =
    r"check the pattern (`.` separates the database from the table, and `\.*` is any name)";

const OWN_CHUNKS: &str = "chunks are found one after another as the copy goes";
const NEW_TABLES: &str = "a new table that matches is always picked up";

const OTHER_KEYS: &[OptionNote] = &[
    NoEffect("server-time-zone", "TIMESTAMP values are read in UTC, whatever the server's zone"),
    NoEffect("scan.snapshot.fetch.size", "a chunk's rows are streamed"),
    NoEffect("chunk-meta.group.size", OWN_CHUNKS),
    NoEffect("chunk-key.even-distribution.factor.", OWN_CHUNKS),
    NoEffect("split-key.even-distribution.factor.", OWN_CHUNKS),
    NoEffect("scan.incremental.snapshot.unbounded-chunk-first.enabled", OWN_CHUNKS),
    NoEffect("scan.incremental.snapshot.backfill.skip", "every chunk is reconciled with the binlog"),
    NoEffect(
        "scan.incremental.close-idle-reader.enabled",
        "the copy's connections always close when it ends",
    ),
    NoEffect("scan.emit.create-table-events.in-batch.enabled", "tables are always made in batches"),
    NoEffect(
        "scan.only.deserialize.captured.tables.changelog.enabled",
        "other tables' rows are never decoded",
    ),
    NoEffect("scan.newly-added-table.enabled", NEW_TABLES),
    NoEffect("scan.binlog.newly-added-table.enabled", NEW_TABLES),
    NoEffect(
        "connection.pool.size",
        "there's one connection for each unit of `pipeline.parallelism`, and two more",
    ),
    NoEffect("heartbeat.interval", "the server sends a heartbeat every second"),
    NoEffect("use.legacy.json.format", "JSON is always written as a SELECT shows it"),
    NoEffect(
        "jdbc.properties.allowPublicKeyRetrieval",
        "the server's key is always fetched when the login needs it",
    ),
    NotBuilt("scan.startup.timestamp-millis"),
    NotBuilt("scan.startup.specific-offset.skip-events"),
    NotBuilt("scan.startup.specific-offset.skip-rows"),
    NotBuilt("scan.incremental.snapshot.chunk.key-column"),
    NotBuilt("metadata.list"),
    NotBuilt("using.built-in-catalog"),
    NotBuilt("jdbc.properties."),
    NotBuilt("debezium."),
];

/// Switches, and the one value of each that is built.
const FIXED_SWITCHES: [(&str, bool); 4] = [
    ("schema-change.enabled", true),
    ("include-comments.enabled", false),
    ("jdbc.properties.useSSL", false),
    ("scan.parse.online.schema.changes.enabled", false),
];

pub struct Config {
    pub input: Input,
    pub selection: Selection,
    pub mapping: TypeMapping,
}

pub enum Input {
    Server(ServerConfig),
    Files(Vec<PathBuf>),
}

pub struct ServerConfig {
    pub login: Login,
    pub server_id: u32,
    pub startup: Startup,
    pub chunk_rows: u64,
}

/// Where a first run starts.
pub enum Startup {
    CopyAndFollow,
    CopyOnly,
    Earliest,
    Latest,
    At(Position),
}

#[derive(Clone)]
pub struct Selection {
    include: Selector,
    exclude: Option<Selector>,
}

/// The options that change a column's type.
pub struct TypeMapping {
    pub tinyint_as_boolean: bool,
    /// Each pattern's columns, by name.
    pub as_text: Vec<(Selector, String)>,
}

impl Config {
    pub fn read(mut options: Options, base: &Path) -> Result<Self> {
        for (key, built) in FIXED_SWITCHES {
            if options.parsed(key, parse_bool)? == Some(!built) {
                return Err(options.not_built(key, &(!built).to_string(), "remove it"));
            }
        }
        options.refuse_unbuilt(OTHER_KEYS)?;
        let input = match options.texts(FILES)? {
            Some(files) => read_files(&options, &files, base)?,
            None => Input::Server(read_server(&mut options)?),
        };
        let selection = Selection {
            include: options.parsed("tables", Selector::parse)?.ok_or_else(|| options.missing("tables"))?,
            exclude: options.parsed("tables.exclude", Selector::parse)?,
        };
        let mapping = TypeMapping {
            tinyint_as_boolean: options.parsed(TINYINT_AS_BOOLEAN, parse_bool)?.unwrap_or(true),
            as_text: options.parsed(AS_TEXT, parse_columns)?.unwrap_or_default(),
        };
        let mut notes = OTHER_KEYS.to_vec();
        if matches!(input, Input::Files(_)) {
            let server_keys = [
                "port",
                "username",
                "password",
                "server-id",
                "connect.",
                "scan.incremental.snapshot.chunk.size",
            ];
            notes.extend(server_keys.map(|key| NoEffect(key, "`binlog.files` needs no server")));
        }
        options.finish(&notes)?;
        Ok(Self { input, selection, mapping })
    }
}

fn read_files(options: &Options, files: &[String], base: &Path) -> Result<Input> {
    if let Some(key) = ["hostname", STARTUP_MODE, OFFSET_FILE, OFFSET_POS, OFFSET_GTIDS]
        .into_iter()
        .find(|key| options.contains(key))
    {
        return Err(Error::definition(format!("{} can't be used with `{FILES}`", options.name(key)))
            .with_fix("remove one of the two"));
    }
    let paths: Vec<_> = files.iter().map(|file| base.join(file)).collect();
    let problem = match paths.iter().find(|path| !path.is_file()) {
        Some(missing) => format!("{} isn't a file", missing.display()),
        None if paths.is_empty() => "the list is empty".to_owned(),
        None => return Ok(Input::Files(paths)),
    };
    Err(Error::definition(problem)
        .within(options.name(FILES))
        .with_fix("list binlog files, oldest first, by paths relative to the pipeline file"))
}

fn read_server(options: &mut Options) -> Result<ServerConfig> {
    let login = Login {
        hostname: options.required("hostname")?,
        port: options.parsed("port", number_in(1, u16::MAX))?.unwrap_or(3306),
        username: options.required("username")?,
        password: options.required("password")?,
        connect_timeout: options
            .parsed("connect.timeout", parse_duration)?
            .unwrap_or(Duration::from_secs(30))
            .max(Duration::from_millis(1)),
        max_retries: options.parsed("connect.max-retries", number_in(0, 1_000_000))?.unwrap_or(3),
    };
    Ok(ServerConfig {
        login,
        // Far from the ids that people choose, and too many for two readers to draw the same.
        server_id: options
            .parsed("server-id", parse_server_id)?
            .unwrap_or_else(|| fastrand::u32(1 << 30..1 << 31)),
        startup: read_startup(options)?,
        chunk_rows: options
            .parsed("scan.incremental.snapshot.chunk.size", number_in(1, i32::MAX as u64))?
            .unwrap_or(8096),
    })
}

/// There's one binlog reader, so it takes the first of a range.
fn parse_server_id(text: &str) -> Result<u32> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = number_in(1, u32::MAX)(first)?;
    number_in(first, u32::MAX)(last).map(|_| first)
}

fn read_startup(options: &mut Options) -> Result<Startup> {
    let mode = options.text(STARTUP_MODE)?.unwrap_or("initial".into()).to_ascii_lowercase();
    let startup = match mode.as_str() {
        "initial" => Startup::CopyAndFollow,
        "snapshot" => Startup::CopyOnly,
        "earliest-offset" => Startup::Earliest,
        "latest-offset" => Startup::Latest,
        "specific-offset" => return read_offset(options).map(Startup::At),
        _ => {
            return Err(options.not_built(
                STARTUP_MODE,
                &mode,
                "use initial, snapshot, earliest-offset, latest-offset or specific-offset",
            ));
        }
    };
    match [OFFSET_FILE, OFFSET_POS, OFFSET_GTIDS].into_iter().find(|key| options.contains(key)) {
        Some(key) => {
            Err(Error::definition(format!("{} needs `{STARTUP_MODE}: specific-offset`", options.name(key)))
                .with_fix("set that mode, or remove the key"))
        }
        None => Ok(startup),
    }
}

fn read_offset(options: &mut Options) -> Result<Position> {
    let (file, offset) =
        (options.text(OFFSET_FILE)?, options.parsed(OFFSET_POS, number_in(4, u64::from(u32::MAX)))?);
    match (options.parsed(OFFSET_GTIDS, str::parse)?, file, offset) {
        (Some(gtids), file, offset) => {
            if file.is_some() || offset.is_some() {
                tracing::warn!("`{OFFSET_FILE}` and `{OFFSET_POS}` have no effect: the GTID set is used");
            }
            Ok(Position { gtids: Some(gtids), ..Position::default() })
        }
        (None, Some(file), Some(offset)) => Ok(Position { file, offset, ..Position::default() }),
        (None, file, _) => Err(options.missing(if file.is_none() { OFFSET_FILE } else { OFFSET_POS })),
    }
}

fn parse_columns(text: &str) -> Result<Vec<(Selector, String)>> {
    let column = |entry: &String| match entry
        .rsplit_once('.')
        .map(|(tables, column)| (Selector::parse(tables), column))
    {
        Some((Ok(tables), column)) => Ok((tables, column.to_owned())),
        _ => Err(Error::definition(format!("`{entry}` doesn't name a column"))
            .with_fix("write DATABASE.TABLE.COLUMN; the first two may be patterns")),
    };
    split_list(text, ",").iter().map(column).collect()
}

impl Selection {
    pub fn matches(&self, name: &TableName) -> bool {
        let is_system =
            ["mysql", "sys", "information_schema", "performance_schema"].contains(&name.database.as_str());
        !is_system
            && self.include.matches(name)
            && !self.exclude.as_ref().is_some_and(|exclude| exclude.matches(name))
    }

    pub fn warn_of_unmatched(&self, selected: &[TableName]) {
        for pattern in self.include.unmatched(selected) {
            tracing::warn!("`source.tables`: `{pattern}` selects no table so far");
        }
    }

    /// The patterns as written, for the state and for messages.
    pub fn describe(&self) -> String {
        match &self.exclude {
            Some(exclude) => format!("`{}` without `{}`", self.include.text(), exclude.text()),
            None => format!("`{}`", self.include.text()),
        }
    }
}
