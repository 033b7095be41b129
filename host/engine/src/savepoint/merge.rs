//! Makes one shard's state from the savepoints of another count of shards.

use inlet_core::{Error, Result, StateEntries, TableName, encode_state};

use super::{COMPONENT, Savepoint};
use crate::lanes::Lanes;
use crate::lanes::records::Lane;
use crate::servers::lane_prefix;
use crate::state::concerns::about_sinks;
use crate::state::{LANES, PAUSED, PLUGIN_STATE, PLUGINS, RECIPES, SOURCE};

/// `parts` are those that may have had its tables. The first gives the main position, and each other one a lane.
pub fn merge(parts: &[Savepoint], lanes: &Lanes) -> Result<StateEntries> {
    let (shard, mut merged) = (lanes.shard(), StateEntries::new());
    for (place, Savepoint { label, entries, .. }) in parts.iter().enumerate() {
        let under = |prefix: &'static str| entries.iter().filter(move |(key, _)| key.starts_with(prefix));
        if under(PAUSED).chain(under(LANES)).next().is_some() {
            return Err(Error::definition(format!(
                "the shard {} had tables that were paused or catching up",
                label.shard
            ))
            .with_fix("resume them, wait until they've caught up, and take the savepoint again"));
        }
        if under(PLUGIN_STATE).next().is_some() {
            return Err(Error::definition("a plugin keeps state, which can't be divided among other shards")
                .with_fix("keep the count of shards, or start over with a new --state"));
        }
        let own = about_sinks(entries, &|sink| shard.has(sink), &|source| lanes.sinks_of(source))?;
        for (key, value) in own {
            let is_taken = merged.contains_key(&key);
            if let Some(source) = key.strip_prefix(RECIPES).filter(|_| is_taken) {
                return Err(Error::definition(format!(
                    "{} feeds tables that were in two shards, at two positions, and would now be in one",
                    TableName::from_key(source)?
                ))
                .with_fix(format!("choose a count of shards that's a multiple of {}", label.shard.count)));
            }
            merged.insert(key, value);
        }

        let (former, lane) = (label.shard, (place > 0).then(|| format!("shard{}", label.shard.number)));
        let sources = lanes.confined(move |sinks| sinks.iter().any(|sink| former.has(sink)), None)?;
        let all = under(SOURCE).map(|(key, value)| (key[SOURCE.len()..].to_owned(), value.clone())).collect();
        let prefix = format!("{SOURCE}{}", lane_prefix(lane.as_deref()));
        merged.extend(
            lanes
                .own_state(&sources, None, &all)?
                .into_iter()
                .map(|(key, value)| (format!("{prefix}{key}"), value)),
        );
        match lane {
            Some(id) => _ = merged.insert(format!("{LANES}{id}"), encode_state(&Lane::Inherited(former))?),
            None => merged.extend(
                under(PLUGINS).chain(under(COMPONENT)).map(|(key, value)| (key.clone(), value.clone())),
            ),
        }
    }
    Ok(merged)
}
