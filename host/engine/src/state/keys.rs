//! The state's keys. Those that end in `/` go on with a table's key.

use inlet_connector::CommitId;
use inlet_core::TableName;

pub const PIPELINE: &str = "pipeline";
/// While a run that commits once is committing: its label.
pub const BATCH: &str = "batch";
/// Goes on with a key of the source's own.
pub const SOURCE: &str = "source/";
/// For each source table, how its rows were written.
pub const PLAN_FINGERPRINTS: &str = "recipes/";
/// The source tables that have left, while their rows stayed. The value is empty, unless the table was only deselected.
pub const LEFT: &str = "left/";
/// For each sink table that a route leads to, which source tables have fed it.
pub const UPSTREAM_TABLES: &str = "feeders/";
/// Goes on with an id: a call of `inlet resnapshot` that no run has taken up yet.
pub const RESNAPSHOTS: &str = "resnapshots/";
/// For each sink table that isn't in sync, its `TableSync`.
pub const SYNC: &str = "sync/";
/// The sink tables for which the user has chosen `--keep-rows`, until that's acted on. The values are empty.
pub const KEEP_ROWS: &str = "keep-rows/";
/// Goes on with a plugin's name: which version of it runs.
pub const PLUGINS: &str = "plugins/";
/// Goes on with a plugin's name, and a key of its own.
pub const PLUGIN_STATE: &str = "plugin-state/";
/// Goes on with an id: tables that failed together, and why.
pub const PAUSED: &str = "paused/";
/// Goes on with that id, a slash, and a key that the state had for those tables.
pub const PAUSED_KEYS: &str = "parked/";
/// Goes on with an id: tables that are read from their own position, which is under `source/lane-ID/`.
pub const CATCH_UPS: &str = "lanes/";
/// Goes on with a commit's id and a key of pending work: see `EarlierCommit`.
pub const EARLIER_COMMITS: &str = "late/";
/// The id of the savepoint that the state came from.
pub const RESTORED: &str = "restored";
/// A savepoint has given its tables to another count of shards. The value is empty.
pub const RETIRED: &str = "retired";

/// Pending work of an earlier checkpoint than the last, or of the state that a savepoint was taken from.
pub struct EarlierCommit;

impl EarlierCommit {
    /// Any other key than one of pending work stays as it is.
    pub fn key(id: &CommitId, key: String) -> String {
        match Scope::split(&key) {
            Some((_, rest)) if rest.starts_with(PENDING) => {
                format!("{EARLIER_COMMITS}{}/{}/{key}", id.pipeline, id.checkpoint)
            }
            _ => key,
        }
    }

    pub fn split(key: &str) -> Option<(CommitId, &str)> {
        let (pipeline, rest) = key.strip_prefix(EARLIER_COMMITS)?.split_once('/')?;
        let (checkpoint, pending) = rest.split_once('/')?;
        Some((CommitId { pipeline: pipeline.to_owned(), checkpoint: checkpoint.parse().ok()? }, pending))
    }
}

pub fn is_unfinished_commit(key: &str) -> bool {
    key.starts_with(EARLIER_COMMITS) || Scope::split(key).is_some_and(|(_, rest)| rest.starts_with(PENDING))
}

/// The key that a paused table's had, and any other as it is.
pub fn without_pause(key: &str) -> &str {
    key.strip_prefix(PAUSED_KEYS).and_then(|rest| rest.split_once('/')).map_or(key, |(_, own)| own)
}

pub fn key(prefix: &str, table: &TableName) -> String {
    format!("{prefix}{}", table.key())
}

/// Where one sink's keys are. Those below are within it.
pub struct Scope(String);

/// The sink tables that a checkpoint has made or adopted.
pub const TABLES: &str = "tables/";
/// For a sink that can't describe its tables, how each is.
pub const SHAPES: &str = "shapes/";
/// For each sink table, the steps that the stored checkpoint still owes.
pub const PENDING: &str = "pending/";
/// For each sink table, what names its last commit.
pub const RECEIPTS: &str = "receipts/";
/// For each merged table whose shards may share keys, how many rows it should have.
pub const ROW_COUNTS: &str = "row-counts/";
/// The sink tables that have had a commit since the sink last maintained them. The values are empty.
pub const MAINTENANCE: &str = "upkeep/";

impl Scope {
    /// The length keeps an id with `/` in it apart from a key.
    pub fn of_sink(id: &str) -> Self {
        Self(format!("sinks/{}:{id}/", id.len()))
    }

    /// The sink's id, and the rest of the key.
    pub fn split(key: &str) -> Option<(&str, &str)> {
        let (length, rest) = key.strip_prefix("sinks/")?.split_once(':')?;
        let (id, rest) = rest.split_at_checked(length.parse().ok()?)?;
        Some((id, rest.strip_prefix('/')?))
    }

    pub fn prefix(&self, kind: &str) -> String {
        format!("{}{kind}", self.0)
    }

    pub fn key(&self, kind: &str, table: &TableName) -> String {
        key(&self.prefix(kind), table)
    }
}
