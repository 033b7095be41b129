//! What each key of the state is about, so that a pause or another count of shards can divide the state by tables.

use inlet_core::{Result, StateEntries, TableName, decode_state, encode_state};

use crate::keys::{ALL, EarlierCommit};
use crate::keyspace::{Json, StateKey, split_sink};

/// Says whether a sink table is among those that are meant.
pub type Choice<'a> = &'a dyn Fn(&TableName) -> bool;

type Narrow = fn(&[u8], Choice<'_>) -> Result<Option<Vec<u8>>>;

#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// It's about this state alone, and a restore makes its own.
    Process,
    /// Every shard has the same.
    Shards,
    /// The source divides it.
    Source,
    /// Its key names a sink table, or the staging table of one.
    SinkTable,
    /// Its key names a source table, and it goes with each of that one's sink tables.
    SourceTable,
    /// Its value lists sink tables. The function cuts it down to the chosen ones, and gives `None` if there are none.
    Listed(Narrow),
    /// Its key ends in that of pending work.
    EarlierCommit,
    /// A savepoint that has it can't change the count of shards.
    Indivisible { problem: &'static str, fix: &'static str },
}

/// A value that lists sink tables.
pub(crate) trait SinkList: Json {
    /// Gives whether any is left.
    fn retain(&mut self, is_chosen: Choice<'_>) -> bool;
}

pub(crate) fn narrow<T: SinkList>(value: &[u8], is_chosen: Choice<'_>) -> Result<Option<Vec<u8>>> {
    let mut list: T = decode_state(value)?;
    list.retain(is_chosen).then(|| encode_state(&list)).transpose()
}

/// With the rest of the key, after its keyspace's prefix.
pub(crate) fn scope_of(key: &str) -> Option<(Scope, &str)> {
    let (is_of_sink, key) = split_sink(key).map_or((false, key), |(_, rest)| (true, rest));
    let mut candidates = ALL.iter().filter(|(_, is_per_sink, _)| *is_per_sink == is_of_sink);
    candidates.find_map(|(prefix, _, scope)| Some((*scope, key.strip_prefix(prefix)?)))
}

/// Those of the entries that are about the chosen sink tables alone, cut down to them. The source's keys aren't among
/// them. `sinks_of` routes a source table.
pub fn about_sinks(
    entries: &StateEntries,
    is_chosen: Choice<'_>,
    sinks_of: &dyn Fn(&TableName) -> Vec<TableName>,
) -> Result<StateEntries> {
    let mut chosen = StateEntries::new();
    for (key, value) in entries {
        let kept = match scope_of(key) {
            Some((Scope::Listed(narrow), _)) => narrow(value, is_chosen)?,
            Some((Scope::SourceTable, source)) => {
                sinks_of(&TableName::from_key(source)?).iter().any(is_chosen).then(|| value.clone())
            }
            _ => sink_table_of(key)?.filter(is_chosen).map(|_| value.clone()),
        };
        chosen.extend(kept.map(|value| (key.clone(), value)));
    }
    Ok(chosen)
}

/// Whether `about_sinks` may give it.
pub fn is_about_tables(key: &str) -> bool {
    matches!(scope_of(key), Some((Scope::Listed(_) | Scope::SourceTable, _)))
        || matches!(sink_table_of(key), Ok(Some(_)))
}

pub fn is_same_in_all_shards(key: &str) -> bool {
    matches!(scope_of(key), Some((Scope::Shards, _)))
}

/// The original's name, for a staging table.
fn sink_table_of(key: &str) -> Result<Option<TableName>> {
    let name = match scope_of(key) {
        Some((Scope::SinkTable, table)) => StateKey::decode(table)?,
        Some((Scope::EarlierCommit, commit)) => EarlierCommit::decode(commit)?.table,
        _ => None,
    };
    Ok(name.map(|name| name.plain()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{LEFT, MAINTENANCE, PENDING, RESNAPSHOTS, RETIRED};
    use crate::{Departure, Reason, RequestedResnapshot};
    use inlet_core::StagingId;

    #[test]
    fn a_table_takes_along_all_that_is_about_it_and_nothing_else() -> Result<()> {
        let [ours, theirs, source] = ["ours", "theirs", "source"].map(|name| TableName::new("db", name));
        let request =
            RequestedResnapshot::new([ours.clone(), theirs.clone()].into(), Reason::requested(false));
        let taken = [
            LEFT.entry(&source, &Departure::Dropped)?,
            MAINTENANCE.of("lake").entry(&ours.staging_table(StagingId(2)), &())?,
            RESNAPSHOTS.entry(&request.id, &request)?,
        ];
        let left = [
            MAINTENANCE.of("lake").entry(&theirs, &())?,
            PENDING.of("hook").entry(&None, &Vec::new())?,
            RETIRED.entry(&(), &())?,
        ];
        let all = taken.iter().chain(&left).cloned().collect();
        let part = about_sinks(&all, &|sink| *sink == ours, &|_| vec![ours.clone()])?;
        assert!(part.keys().eq(StateEntries::from(taken).keys()));
        assert_eq!(RESNAPSHOTS.all(&part)?[&request.id].tables, [ours].into());
        Ok(())
    }
}
