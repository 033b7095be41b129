//! Makes one shard's state from the savepoints of another count of shards.

use std::collections::BTreeSet;

use inlet_core::{Error, Result, Shard, StateEntries, TableName, decode_state, encode_state};

use super::{COMPONENT, Savepoint};
use crate::catch_ups::CatchUps;
use crate::catch_ups::concerns::about_sinks;
use crate::plugins::swapped_in;
use crate::routing::PlanFingerprint;
use crate::servers::catch_up_prefix;
use crate::state::pauses::CatchUp;
use crate::state::{
    CATCH_UPS, PAUSED, PLAN_FINGERPRINTS, PLUGIN_STATE, PLUGINS, SOURCE, is_unfinished_commit,
};

/// Whether `merge` can make any other count of shards from these, which are all.
pub fn check_mergeable(parts: &[Savepoint]) -> Result<()> {
    for Savepoint { label, entries, .. } in parts {
        let has_any = |prefix| entries.keys().any(|key| key.starts_with(prefix));
        if has_any(PAUSED) || has_any(CATCH_UPS) {
            return Err(Error::definition(format!(
                "the shard {} had tables that were paused or catching up",
                label.shard
            ))
            .with_fix("resume them, wait until they've caught up, and take the savepoint again"));
        }
        if has_any(PLUGIN_STATE) {
            return Err(Error::definition("a plugin keeps state, which can't be divided among other shards")
                .with_fix("keep the count of shards, or start over with a new --state"));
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

/// Whether it can make each of so many.
pub fn check_divisible(parts: &[Savepoint], count: u32) -> Result<()> {
    check_mergeable(parts)?;
    let shard_of = |sink: &TableName| (1..=count).find(|&number| Shard { number, count }.has(sink));
    let mut readers = BTreeSet::new();
    for Savepoint { label, entries, .. } in parts {
        for (source, plan_fingerprint) in
            entries.iter().filter_map(|(key, value)| Some((key.strip_prefix(PLAN_FINGERPRINTS)?, value)))
        {
            let sinks = decode_state::<PlanFingerprint>(plan_fingerprint)?.sinks;
            let shards: BTreeSet<_> = sinks.iter().map(|sink| shard_of(&sink.name)).collect();
            if !shards.into_iter().all(|shard| readers.insert((source, shard))) {
                return Err(Error::definition(format!(
                    "{} feeds tables that were in two shards, at two positions, and would now be in one",
                    TableName::from_key(source)?
                ))
                .with_fix(format!("choose a count of shards that's a multiple of {}", label.shard.count)));
            }
        }
    }
    Ok(())
}

/// `parts` are those that may have had its tables. The first gives the main position, and each other one a catch-up
/// reader.
pub fn merge(parts: &[Savepoint], catch_ups: &CatchUps) -> Result<StateEntries> {
    let (shard, mut merged) = (catch_ups.shard(), StateEntries::new());
    for (place, Savepoint { label, entries, .. }) in parts.iter().enumerate() {
        let under = |prefix: &'static str| entries.iter().filter(move |(key, _)| key.starts_with(prefix));
        merged.extend(about_sinks(entries, &|sink| shard.has(sink), &|source| catch_ups.sinks_of(source))?);

        let (former, catch_up) = (label.shard, (place > 0).then(|| format!("shard{}", label.shard.number)));
        let sources = catch_ups.confined(move |sinks| sinks.iter().any(|sink| former.has(sink)), None)?;
        let all = under(SOURCE).map(|(key, value)| (key[SOURCE.len()..].to_owned(), value.clone())).collect();
        let prefix = format!("{SOURCE}{}", catch_up_prefix(catch_up.as_deref()));
        merged.extend(
            catch_ups
                .own_state(&sources, None, &all)?
                .into_iter()
                .map(|(key, value)| (format!("{prefix}{key}"), value)),
        );
        match catch_up {
            Some(id) => {
                _ = merged.insert(format!("{CATCH_UPS}{id}"), encode_state(&CatchUp::Inherited(former))?)
            }
            None => merged.extend(
                under(PLUGINS).chain(under(COMPONENT)).map(|(key, value)| (key.clone(), value.clone())),
            ),
        }
    }
    Ok(merged)
}
