//! Gives paused tables a lane, once they're resumed.

use inlet_core::{Result, Selector, StateDelta, StateEntries, TableName, decode_state, encode_state};

use super::records::{Lane, Pause, Reader, Records, Resume};
use super::{Lanes, in_server};
use crate::routing::Recipe;
use crate::servers::state_of;
use crate::state::concerns::is_late_commit_of_original;
use crate::state::{
    KEEP_ROWS, LANES, PARKED, PAUSED, RECIPES, RESNAPSHOTS, SOURCE, StateLog, key, replacing,
};
use crate::sync::{Reason, Request};

/// Each is a connection to every server. Further tables wait for these to catch up.
const MAX_LANES: usize = 8;

/// Gives the sink tables: none when no paused table matches. A source table stands for its sink tables.
pub fn request_resume(log: &mut StateLog, pattern: &Selector, how: Resume) -> Result<Vec<TableName>> {
    resume_chosen(log, how, |pause| {
        pause.tables.iter().chain(&pause.sources).any(|name| pattern.matches(name))
    })
}

/// For a new process: the user may have mended their causes.
pub fn retry_paused(log: &mut StateLog) -> Result<()> {
    resume_chosen(log, Resume::CatchUp, |pause| pause.resume.is_none()).map(drop)
}

fn resume_chosen(
    log: &mut StateLog,
    how: Resume,
    is_chosen: impl Fn(&Pause) -> bool,
) -> Result<Vec<TableName>> {
    let (mut delta, mut tables) = (StateDelta::new(), Vec::new());
    for (id, mut pause) in Records::read(log)?.paused.into_iter().filter(|(_, pause)| is_chosen(pause)) {
        pause.ask_to(how)?;
        delta.insert(format!("{PAUSED}{id}"), Some(encode_state(&pause)?));
        tables.extend(pause.tables);
    }
    if delta.is_empty() { Ok(tables) } else { log.append(delta).map(|()| tables) }
}

impl Lanes {
    /// Tables that were paused at one position, and are resumed in one way, share a lane.
    pub fn take_up_resumed(&self, log: &mut StateLog) -> Result<()> {
        let Records { paused, lanes: running } = Records::read(log)?;
        let (mut lanes, mut delta) = (Vec::<(String, Pause, StateEntries)>::new(), StateDelta::new());
        'pauses: for (id, pause) in paused.into_iter().filter(|(_, pause)| pause.resume.is_some()) {
            let position = log.entries_under(&format!("{PARKED}{id}/{SOURCE}"));
            for (_, shared, state) in lanes.iter_mut().filter(|(_, shared, _)| shared.resume == pause.resume)
            {
                let are_unread = state.is_empty() && position.is_empty();
                let joined = if are_unread {
                    Some(StateEntries::new())
                } else {
                    self.joined((None, state), (None, &position))?
                };
                if let Some(joined) = joined {
                    delta.append(&mut unparked(log, &id, &pause)?);
                    *state = joined;
                    shared.tables.extend(pause.tables);
                    shared.sources.extend(pause.sources);
                    continue 'pauses;
                }
            }
            if running.len() + lanes.len() < MAX_LANES {
                delta.append(&mut unparked(log, &id, &pause)?);
                lanes.push((id, pause, position));
            }
        }
        for (id, pause, position) in lanes {
            pause.tables.iter().for_each(|table| tracing::info!("{table} is resumed"));
            delta.append(&mut self.lane_replaced(log, Some(&id), position));
            delta.insert(format!("{LANES}{id}"), Some(encode_state(&Lane::Resumed(pause))?));
        }
        if !delta.is_empty() {
            log.append(delta)?;
        }
        Records::read(log)?.lanes.into_iter().try_for_each(|(id, lane)| self.bridge_gap(log, &id, lane))
    }

    /// Passes over a lane's binlog and asks for a resnapshot, if the user wants that or the binlog is gone.
    fn bridge_gap(&self, log: &mut StateLog, id: &str, mut lane: Lane) -> Result<()> {
        let (all, records) = (log.entries_under(SOURCE), Records::read(log)?);
        let (wish, mut tables) = match &mut lane {
            // It's asked for once.
            Lane::Resumed(pause) => (pause.resume.replace(Resume::CatchUp), pause.tables.clone()),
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
        let reason = match wish {
            _ if has_gap => Reason::missed_changes("the binlog that it needs is gone"),
            // The binlog that's passed over has deletes, which a soft delete should still see.
            Some(Resume::Copy) => Reason { deletes: true, ..Reason::requested(false) },
            Some(Resume::Overwrite) => Reason::requested(true),
            _ => return Ok(()),
        };
        if let Some(first) = tables.first().filter(|_| has_gap) {
            tracing::warn!("the binlog that {first} needs is gone, so it's copied again");
        }
        let mut delta = self.lane_replaced(log, Some(id), skipping);
        delta.extend([
            (format!("{LANES}{id}"), Some(encode_state(&lane)?)),
            Request::new(tables, reason).entry()?,
        ]);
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
