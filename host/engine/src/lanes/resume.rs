//! Gives paused tables a lane, once they're resumed.

use std::collections::BTreeSet;
use std::mem::take;

use inlet_core::{Error, Result, Selector, StateDelta, StateEntries, TableName, decode_state, encode_state};

use super::records::{Lane, Pause, Reader, Records, Resume};
use super::{Lanes, in_server};
use crate::routing::Recipe;
use crate::servers::state_of;
use crate::state::concerns::is_late_commit_of_original;
use crate::state::{
    KEEP_ROWS, LANES, PARKED, PAUSED, RECIPES, RESNAPSHOTS, SOURCE, StateLog, key, replacing,
    unparked as unparked_key,
};
use crate::sync::{Reason, Request};

/// Each is a connection to every server. Further tables wait for these to catch up.
const MAX_LANES: usize = 8;

/// Gives the sink tables: none when no paused table matches. A source table stands for its sink tables.
pub fn request_resume(log: &mut StateLog, pattern: &Selector, how: Resume) -> Result<Vec<TableName>> {
    let (delta, tables) = ask_to_resume(log, &meant_by(pattern, log)?, false, how)?;
    if delta.is_empty() { Ok(tables) } else { log.append(delta).map(|()| tables) }
}

/// Gives the entries that ask it, and every table that's resumed with those that match.
pub fn ask_to_resume(
    log: &StateLog,
    is_meant: &dyn Fn(&TableName) -> bool,
    only_sinks: bool,
    how: Resume,
) -> Result<(StateDelta, Vec<TableName>)> {
    let (mut delta, mut tables) = (StateDelta::new(), Vec::new());
    for (id, mut pause) in Records::read(log)?.paused {
        let mut named: BTreeSet<_> = pause.tables.iter().filter(|table| is_meant(table)).cloned().collect();
        for source in pause.sources.iter().filter(|source| !only_sinks && is_meant(source)) {
            match log.get(&format!("{PARKED}{id}/{}", key(RECIPES, source))) {
                Some(recipe) => {
                    named.extend(decode_state::<Recipe>(&recipe)?.sinks.into_iter().map(|sink| sink.name))
                }
                None if named.is_empty() => named.clone_from(&pause.tables),
                None => {}
            }
        }
        if !named.is_empty() {
            pause.ask_to(how, named)?;
            delta.insert(format!("{PAUSED}{id}"), Some(encode_state(&pause)?));
            tables.extend(pause.tables);
        }
    }
    Ok((delta, tables))
}

/// A pattern ignores letter case, but one that spells a table's name mustn't reach its namesake too.
pub fn meant_by<'a>(pattern: &'a Selector, log: &StateLog) -> Result<impl Fn(&TableName) -> bool + use<'a>> {
    let spells = |name: &TableName| pattern.matches(name) && Selector::literal(name) == pattern.text();
    let sources = log
        .keys()
        .filter_map(|key| unparked_key(key).strip_prefix(RECIPES))
        .map(TableName::from_key)
        .collect::<Result<Vec<_>>>()?;
    let is_exact =
        sources.iter().chain(Records::read(log)?.waiting().flat_map(|pause| &pause.tables)).any(spells);
    Ok(move |name: &TableName| if is_exact { spells(name) } else { pattern.matches(name) })
}

/// For a new process: the user may have mended their causes.
pub fn retry_paused(log: &mut StateLog) -> Result<()> {
    let mut delta = StateDelta::new();
    for (id, pause) in Records::read(log)?.paused.into_iter().filter(|(_, pause)| pause.resume.is_none()) {
        delta.insert(
            format!("{PAUSED}{id}"),
            Some(encode_state(&Pause { resume: Some(Resume::CatchUp), ..pause })?),
        );
    }
    if delta.is_empty() { Ok(()) } else { log.append(delta) }
}

impl Lanes {
    /// Tables that were paused at one position, and are resumed in one way, share a lane.
    pub fn take_up_resumed(&self, log: &mut StateLog) -> Result<()> {
        let Records { paused, lanes: running, .. } = Records::read(log)?;
        let (mut lanes, mut delta) = (Vec::<(String, Pause, Vec<StateEntries>)>::new(), StateDelta::new());
        'pauses: for (id, pause) in paused.into_iter().filter(|(_, pause)| pause.resume.is_some()) {
            let position = log.entries_under(&format!("{PARKED}{id}/{SOURCE}"));
            for (_, shared, positions) in
                lanes.iter_mut().filter(|(_, shared, _)| shared.resume == pause.resume)
            {
                if self.all_joined(&[positions[0].clone(), position.clone()])?.is_some() {
                    delta.append(&mut unparked(log, &id, &pause)?);
                    positions.push(position);
                    shared.tables.extend(pause.tables);
                    shared.sources.extend(pause.sources);
                    shared.copied.extend(pause.copied);
                    shared.overwritten.extend(pause.overwritten);
                    continue 'pauses;
                }
            }
            if running.len() + lanes.len() < MAX_LANES {
                delta.append(&mut unparked(log, &id, &pause)?);
                lanes.push((id, pause, vec![position]));
            }
        }
        for (id, pause, positions) in lanes {
            let position = self
                .all_joined(&positions)?
                .ok_or_else(|| Error::fatal("the resumed tables aren't at one position"))?;
            pause.tables.iter().for_each(|table| tracing::info!("{table} is resumed"));
            delta.append(&mut self.lane_replaced(log, Some(&id), position));
            delta.insert(format!("{LANES}{id}"), Some(encode_state(&Lane::Resumed(Box::new(pause)))?));
        }
        if !delta.is_empty() {
            log.append(delta)?;
        }
        Records::read(log)?.lanes.into_iter().try_for_each(|(id, lane)| self.bridge_gap(log, &id, lane))
    }

    /// `None` unless they stand at one position. It goes by halves, since there may be thousands.
    fn all_joined(&self, positions: &[StateEntries]) -> Result<Option<StateEntries>> {
        if positions.len() == 1 || positions.iter().all(StateEntries::is_empty) {
            return Ok(positions.first().cloned());
        }
        let (ours, theirs) = positions.split_at(positions.len() / 2);
        let Some((ours, theirs)) = self.all_joined(ours)?.zip(self.all_joined(theirs)?) else {
            return Ok(None);
        };
        self.joined((None, &ours), (None, &theirs))
    }

    /// Passes over a lane's binlog and asks for a resnapshot, if the user wants that or the binlog is gone.
    fn bridge_gap(&self, log: &mut StateLog, id: &str, mut lane: Lane) -> Result<()> {
        let (all, records) = (log.entries_under(SOURCE), Records::read(log)?);
        let (wish, mut tables, copied, overwritten) = match &mut lane {
            // It's asked for once.
            Lane::Resumed(pause) => (
                pause.resume.replace(Resume::CatchUp),
                pause.tables.clone(),
                take(&mut pause.copied),
                take(&mut pause.overwritten),
            ),
            Lane::Inherited(_) => Default::default(),
        };
        let (is_wanted, mut has_gap, mut skipping) = (wish >= Some(Resume::Copy), false, StateEntries::new());
        for seat in self.seats(&records, Reader::Lane(id.to_owned()))? {
            let mut state = state_of(Some(id), seat.server, &all);
            has_gap |= !is_wanted && seat.source.has_gap(&state)?;
            for table in seat.source.saved_tables(&state)? {
                let recipe = log.get(&key(RECIPES, &table.name.with_instance(seat.server)));
                let recipe = recipe.map(|bytes| decode_state::<Recipe>(&bytes)).transpose()?;
                tables.extend(recipe.into_iter().flat_map(|recipe| recipe.sinks).map(|sink| sink.name));
            }
            seat.source.skip_backlog(&mut state);
            skipping.extend(in_server(seat.server, state));
        }
        if !has_gap && !is_wanted {
            return Ok(());
        }
        if let Some(first) = tables.first().filter(|_| has_gap) {
            tracing::warn!(
                "the binlog that {first} needs is gone, so it's copied again (fix: resume tables sooner, or keep the binlog longer)"
            );
        }
        let mut delta = self.lane_replaced(log, Some(id), skipping);
        delta.insert(format!("{LANES}{id}"), Some(encode_state(&lane)?));
        tables.retain(|table| !copied.contains(table) && !overwritten.contains(table));
        let why = if has_gap {
            "the binlog that it needs is gone"
        } else {
            "it was paused with a table that's copied again"
        };
        for (tables, reason) in [
            (tables, Reason::missed_changes(why)),
            // The binlog that's passed over has deletes, which a soft delete should still see.
            (copied, Reason { deletes: true, ..Reason::requested(false) }),
            (overwritten, Reason::requested(true)),
        ] {
            if !tables.is_empty() {
                delta.extend([Request::new(tables, reason).entry()?]);
            }
        }
        log.append(delta)
    }
}

/// What gives the engine's keys of a pause back to the state.
fn unparked(log: &StateLog, id: &str, pause: &Pause) -> Result<StateDelta> {
    let (prefix, is_copied) = (format!("{PARKED}{id}/"), pause.resume >= Some(Resume::Copy));
    let parked = log.entries_under(&prefix);
    let mut delta = replacing(&prefix, &parked, StateEntries::new());
    delta.insert(format!("{PAUSED}{id}"), None);
    for (key, value) in parked.into_iter().filter(|(key, _)| !key.starts_with(SOURCE)) {
        if key.starts_with(RESNAPSHOTS) {
            // The other tables' part of it may still wait under its id.
            let Request { tables, reason, .. } = decode_state(&value)?;
            delta.extend([Request::new(tables, reason).entry()?]);
        } else if !(is_copied && is_late_commit_of_original(&key)) {
            // That commit may be what keeps failing, and the resnapshot has its rows.
            delta.insert(key, Some(value));
        }
    }
    if pause.resume == Some(Resume::KeepRows) {
        delta.extend(pause.tables.iter().map(|table| (key(KEEP_ROWS, table), Some(Vec::new()))));
    }
    Ok(delta)
}
