//! A savepoint: one file for each shard, with all that a run needs to go on.
//!
//! It's laid out as a base record of the state, with the number 0. Beside the state's entries it has `savepoint`, a
//! `Label`, and the swapped-in components under `component/`.

use inlet_core::{
    Error, ErrorCode, Result, Shard, StateEntries, Within, decode_state, encode_state, now_millis,
};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use crate::keys::{BATCH, COMPONENTS, PENDING, PIPELINE, RESTORED, is_unfinished_commit};
use crate::keyspace::Entries;
use crate::log::StateLog;
use crate::owner::PipelineRecord;
use crate::plugin::{Components, swapped_in};
use crate::scope::{Scope, about_sinks, scope_of};
use crate::shards::{shard_in, suffix_of};
use crate::{migration, record};

const FILE: &str = "savepoint";
const LABEL: &str = "savepoint";

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub id: String,
    pub shard: Shard,
    /// In milliseconds since 1970.
    pub taken_at: i64,
}

pub struct Savepoint {
    pub label: Label,
    pub pipeline: PipelineRecord,
    pub entries: StateEntries,
}

impl Savepoint {
    /// Of a state that's between two checkpoints.
    pub fn take(log: &StateLog, shard: Shard) -> Result<Vec<u8>> {
        if !log.has_progress() || !BATCH.is_empty(log) {
            return Err(Error::definition(format!(
                "the state in {} has no position to save",
                log.describe()
            ))
            .with_fix("wait for its first checkpoint. A batch that commits once has none"));
        }
        let mut entries = log.entries_under("");
        if entries.keys().any(|key| matches!(PENDING.parse(key), Ok(Some((_, None))))) {
            return Err(Error::fatal("a sink plugin's last commit is unfinished")
                .with_fix("run the pipeline once more, or copy the whole state's folder"));
        }
        entries.remove(&RESTORED.key(&()));
        entries.append(&mut COMPONENTS.prefixed(Components::of(log).all()?));
        let label = Label { id: uuid::Uuid::new_v4().to_string(), shard, taken_at: now_millis() };
        entries.insert(LABEL.to_owned(), encode_state(&label)?);
        let mut bytes = Vec::new();
        record::write(&mut bytes, 0, true, entries.iter().map(|(key, value)| (key, Some(value))))
            .map_err(Error::fatal)?;
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut entries = StateEntries::new();
        let record = record::Record::open(bytes, 0)?;
        let is_old = record.version < record::VERSION;
        record.read_entries(|key, value| entries.extend(value.map(|value| (key, value))))?;
        if is_old {
            migration::from_format_1(&mut entries)?;
        }
        let mut take = |key: &str| entries.remove(key).ok_or_else(|| record::damaged("is damaged"));
        Ok(Self {
            label: decode_state(&take(LABEL)?)?,
            pipeline: decode_state(&take(&PIPELINE.key(&()))?)?,
            entries,
        })
    }

    /// Fails if the folder has another.
    pub fn check_room(folder: &Store) -> Result<()> {
        folder.ensure_writable()?;
        match folder.list("")?.iter().any(|name| shard_in(name, FILE).is_some()) {
            true => Err(taken(folder)),
            false => Ok(()),
        }
    }

    /// Takes each shard's. Gives why it can't serve to change their count, if so.
    pub fn store(all: &[Vec<u8>], folder: &Store) -> Result<Option<Error>> {
        let parts = all.iter().map(|bytes| Self::decode(bytes)).collect::<Result<Vec<_>>>()?;
        for (part, bytes) in parts.iter().zip(all) {
            if !folder.create_if_absent(&format!("{FILE}{}", suffix_of(part.label.shard)), bytes)? {
                return Err(taken(folder));
            }
        }
        Ok(check_mergeable(&parts).err())
    }

    /// Those of all the shards, in order.
    pub fn read_all(folder: &Store) -> Result<Vec<Self>> {
        let mut found: Vec<_> =
            folder.list("")?.into_iter().filter_map(|name| Some((shard_in(&name, FILE)?, name))).collect();
        found.sort();
        let Some(count) = found.first().map(|(shard, _)| shard.count) else {
            return Err(Error::definition(format!("there's no savepoint in {}", folder.describe("")))
                .with_fix("give -s the folder that `inlet savepoint` wrote"));
        };
        if !found.iter().map(|(shard, _)| *shard).eq((1..=count).map(|number| Shard { number, count })) {
            let shards: Vec<_> = found.iter().map(|(shard, _)| shard.to_string()).collect();
            return Err(Error::definition(format!(
                "{} has only the shards {}",
                folder.describe(""),
                shards.join(", ")
            ))
            .with_fix("take a savepoint of all shards, with an --addr for each, or with --state"));
        }
        let read = |(shard, name): &(Shard, String)| {
            let own = |part: Self| {
                Some(part)
                    .filter(|part| part.label.shard == *shard)
                    .ok_or_else(|| record::damaged("is another shard's"))
            };
            let explain = |error: Error| match error.code() {
                Some(ErrorCode::NewerFormat) => error,
                _ => error.with_fix("use a whole copy of this savepoint, or another"),
            };
            Self::decode(&folder.read(name)?).and_then(own).map_err(explain).within(|| folder.describe(name))
        };
        found.iter().map(read).collect()
    }
}

fn taken(folder: &Store) -> Error {
    Error::definition(format!("{} has a savepoint already", folder.describe("")))
        .with_fix("name a new folder")
}

/// Whether any other count of shards can be made from these, which are all.
pub fn check_mergeable(parts: &[Savepoint]) -> Result<()> {
    for Savepoint { label, entries, .. } in parts {
        for key in entries.keys() {
            if let Some((Scope::Indivisible { problem, fix }, _)) = scope_of(key) {
                return Err(Error::definition(format!("the shard {} {problem}", label.shard)).with_fix(fix));
            }
        }
        // Each shard has a table of dead letters, whatever its name's hash.
        let strays = about_sinks(entries, &|sink| !label.shard.has(sink), &|_| Vec::new())?;
        if strays.keys().any(|key| is_unfinished_commit(key)) {
            return Err(Error::definition(format!("the shard {} had uncommitted dead letters", label.shard))
                .with_fix("run it until it has caught up, and take the savepoint again"));
        }
        let (first, own) = (swapped_in(&parts[0].entries)?, swapped_in(entries)?);
        if let Some((plugin, _)) = first.symmetric_difference(&own).next() {
            return Err(Error::definition(format!(
                "the shards {} and {} had different versions of the plugin `{plugin}`",
                parts[0].label.shard, label.shard
            ))
            .with_fix("swap the same one into all, and take the savepoint again"));
        }
    }
    Ok(())
}
