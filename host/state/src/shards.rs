//! Where the shards keep their states, under one `--state`.

use inlet_core::{Error, Result, Shard};
use inlet_store::Store;

use super::StateLog;
use crate::log;

/// Such as `-2-of-4`, for the name of a folder or a file.
pub fn suffix_of(shard: Shard) -> String {
    if shard == Shard::WHOLE { String::new() } else { format!("-{}-of-{}", shard.number, shard.count) }
}

pub fn shard_in(name: &str, stem: &str) -> Option<Shard> {
    match name.strip_prefix(stem)? {
        "" => Some(Shard::WHOLE),
        suffix => suffix.strip_prefix('-')?.replace("-of-", "/").parse().ok(),
    }
}

pub fn folder_of(root: &Store, shard: Shard) -> Store {
    if shard == Shard::WHOLE { root.clone() } else { root.child(&format!("shard{}", suffix_of(shard))) }
}

/// Those that have a state there, of any count, and in order.
fn all_in(root: &Store) -> Result<Vec<Shard>> {
    let names = root.list("")?;
    let whole = names
        .iter()
        .any(|name| name.starts_with(log::PREFIX) || name == log::REACHED)
        .then_some(Shard::WHOLE);
    let mut shards: Vec<_> = names.iter().filter_map(|name| shard_in(name, "shard")).chain(whole).collect();
    shards.sort_by_key(|shard| (shard.count, shard.number));
    Ok(shards)
}

/// Those that no savepoint has replaced. They're only to look at.
pub fn states_in(root: &Store) -> Result<Vec<(Shard, StateLog)>> {
    let mut states = Vec::new();
    for shard in all_in(root)? {
        let log = StateLog::peek(folder_of(root, shard))?;
        states.extend((!log.is_retired()).then_some((shard, log)));
    }
    // A run with the wrong count of shards leaves an empty state.
    if let Some(count) = states.iter().find(|(_, log)| log.has_progress()).map(|(shard, _)| shard.count) {
        states.retain(|(shard, log)| shard.count == count || log.has_progress());
    }
    Ok(states)
}

/// Those of another count that have a claim on tables.
pub fn other_counts(root: &Store, shard: Shard) -> Result<Vec<(Shard, StateLog)>> {
    let others = all_in(root)?.into_iter().filter(|other| other.count != shard.count);
    let states = others.map(|other| Ok((other, StateLog::peek(folder_of(root, other))?)));
    let mut states = states.collect::<Result<Vec<_>>>()?;
    states.retain(|(_, log)| log.has_progress());
    Ok(states)
}

/// For a run without a savepoint: it would copy tables that another state has, and be their second writer.
pub fn check_count(root: &Store, shard: Shard, own: &StateLog) -> Result<()> {
    let fix = "keep the count of shards, or change it with `inlet savepoint` and `run -s`, as docs/operating.md says";
    if own.is_retired() {
        let problem =
            format!("the state in {} was left behind when the count of shards changed", own.describe());
        return Err(Error::definition(problem).with_fix(fix));
    }
    let other_counts = if own.has_progress() { Vec::new() } else { other_counts(root, shard)? };
    match other_counts.into_iter().min_by_key(|(_, other_count)| other_count.is_retired()) {
        Some((_, former)) if former.is_retired() => Err(Error::definition(format!(
            "the count of shards in {} has changed, and {shard} has no state",
            root.describe("")
        ))
        .with_fix("give it the count and the -s that the other shards were started with")),
        Some((other, _)) => Err(Error::definition(format!(
            "{} has the state of a run in {}, and this run has {}",
            root.describe(""),
            counted(other),
            counted(shard)
        ))
        .with_fix(fix)),
        None => Ok(()),
    }
}

fn counted(shard: Shard) -> String {
    if shard.count == 1 { "one process".to_owned() } else { format!("{} shards", shard.count) }
}
