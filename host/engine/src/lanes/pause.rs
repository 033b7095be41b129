//! Sets failed tables aside in the state, with their position, and gives them a lane when they're resumed.

use std::collections::BTreeSet;

use inlet_core::{
    Culprit, Error, Result, Selector, StateDelta, StateEntries, TableName, decode_state, encode_state,
    now_millis,
};

use super::records::{Lane, Pause, Reader, Records, Resume, advice};
use super::{Lanes, in_server};
use crate::owner::PipelineRecord;
use crate::resnapshot::Request;
use crate::routing::Recipe;
use crate::servers::{lane_prefix, state_of};
use crate::state::concerns::{about_sinks, is_about_tables, with_relatives};
use crate::state::{
    LANES, Late, PARKED, PAUSED, PIPELINE, RECIPES, RESNAPSHOTS, SOURCE, StateLog, replacing,
};

impl Lanes {
    /// `false` unless each of the errors is about a table. No run may be going on. `saved_until` is the time of the
    /// state's oldest position, if it's known.
    pub fn pause(&self, log: &mut StateLog, errors: &Error, saved_until: Option<i64>) -> Result<bool> {
        let sinks = |error: &Error| match error.culprit()? {
            Culprit::Source(name) => Some(self.sinks_of(name)),
            Culprit::Sink(name) => Some(vec![name.with_instance(0)]),
        };
        let errors = errors.clone().into_all();
        let Some(sinks) = errors.iter().map(sinks).collect::<Option<Vec<_>>>() else { return Ok(false) };
        let mut has_paused = false;
        for (error, sinks) in errors.iter().zip(sinks) {
            has_paused |= self.park(log, sinks, error, saved_until.unwrap_or_else(now_millis))?;
        }
        Ok(has_paused)
    }

    /// With the tables that share a source with them. `false` when they're paused already.
    fn park(
        &self,
        log: &mut StateLog,
        sinks: Vec<TableName>,
        error: &Error,
        mut position_time: i64,
    ) -> Result<bool> {
        let mut records = Records::read(log)?;
        let lane = match records.reader_of(&sinks) {
            Reader::Nobody => return Ok(false),
            Reader::Main => None,
            Reader::Lane(id) => Some(id),
        };
        let mut tables = with_relatives(&log.entries_under(RECIPES), sinks.into_iter().collect())?;
        // A lane that was paused before goes as a whole, or its last table would leave an empty one.
        let whole_lane = lane.clone().filter(|id| matches!(records.lanes[id], Lane::Resumed(_)));
        let mut owed_copy = None;
        if let Some(Lane::Resumed(earlier)) = whole_lane.as_ref().and_then(|id| records.lanes.remove(id)) {
            tables.extend(earlier.tables);
            owed_copy = earlier.owed_copy;
            position_time = position_time.min(earlier.position_time);
        }
        let (group, rest) = (tables.clone(), tables.clone());
        let group = self.confined(move |sinks| sinks.iter().any(|sink| group.contains(sink)), None)?;
        let rest = self.confined(move |sinks| !sinks.iter().any(|sink| rest.contains(sink)), None)?;

        let (mut all, sources) = (log.entries_under(""), log.entries_under(SOURCE));
        all.retain(|key, _| is_about_tables(key).unwrap_or(false));
        let sinks_of = |source: &TableName| self.sinks_of(source);
        let taken = about_sinks(&all, &|sink| tables.contains(sink), &sinks_of)?;
        let mut delta = replacing("", &all, about_sinks(&all, &|sink| !tables.contains(sink), &sinks_of)?);
        let left = if whole_lane.is_some() {
            StateEntries::new()
        } else {
            self.own_state(&rest, lane.as_deref(), &sources)?
        };
        delta.append(&mut self.lane_replaced(log, lane.as_deref(), left));
        delta.extend(whole_lane.map(|id| (format!("{LANES}{id}"), None)));

        let id = uuid::Uuid::new_v4().simple().to_string();
        let names = taken.keys().filter_map(|key| key.strip_prefix(RECIPES)).map(TableName::from_key);
        let mut names = names.collect::<Result<BTreeSet<_>>>()?;
        names.extend(if let Some(Culprit::Source(name)) = error.culprit() {
            Some(name.clone())
        } else {
            None
        });
        let commit = log.get(PIPELINE).map(|bytes| decode_state::<PipelineRecord>(&bytes)).transpose()?;
        let late = |(key, value): (String, _)| {
            (commit.iter().fold(key, |key, record| Late::key(&record.commit_id(), key)), value)
        };
        let position = self.own_state(&group, lane.as_deref(), &sources)?;
        let parked = taken
            .into_iter()
            .map(late)
            .chain(position.into_iter().map(|(key, value)| (format!("{SOURCE}{key}"), value)));
        delta.extend(parked.map(|(key, value)| (format!("{PARKED}{id}/{key}"), Some(value))));

        let first = tables.first().cloned().unwrap_or_default();
        let others = if tables.len() > 1 {
            format!(", with {} that share its sources", tables.len() - 1)
        } else {
            String::new()
        };
        let stored = error.clone().without_variables();
        let pause = Pause {
            tables,
            sources: names,
            since: now_millis(),
            position_time,
            error: stored.to_string(),
            fix: stored.fix().map(str::to_owned),
            resume: None,
            owed_copy,
        };
        delta.insert(format!("{PAUSED}{id}"), Some(encode_state(&pause)?));
        log.append(delta)?;
        tracing::warn!("{first} is paused{others}: {error} (fix: {})", advice(&first, error.fix()));
        Ok(true)
    }

    /// Gives the resumed tables their lanes, and has those whose binlog is gone copied again.
    pub fn take_up_resumed(&self, log: &mut StateLog) -> Result<()> {
        for (id, pause) in Records::read(log)?.paused.into_iter().filter(|(_, pause)| pause.resume.is_some())
        {
            let parked = log.entries_under(&format!("{PARKED}{id}/"));
            let mut delta = replacing(&format!("{PARKED}{id}/"), &parked, StateEntries::new());
            for (key, value) in parked {
                let (key, value) = match key.strip_prefix(SOURCE) {
                    Some(own) => (format!("{SOURCE}{}{own}", lane_prefix(Some(&id))), value),
                    // The other tables' part of it may still wait under its id.
                    None if key.starts_with(RESNAPSHOTS) => {
                        decode_state::<Request>(&value)?.renewed().entry()?
                    }
                    None => (key, value),
                };
                delta.insert(key, Some(value));
            }
            pause.tables.iter().for_each(|table| tracing::info!("{table} is resumed"));
            delta.insert(format!("{PAUSED}{id}"), None);
            delta.insert(format!("{LANES}{id}"), Some(encode_state(&Lane::Resumed(pause))?));
            log.append(delta)?;
        }
        Records::read(log)?.lanes.into_iter().try_for_each(|(id, lane)| self.bridge_gap(log, &id, lane))
    }

    fn bridge_gap(&self, log: &mut StateLog, id: &str, mut lane: Lane) -> Result<()> {
        let (all, records) = (log.entries_under(SOURCE), Records::read(log)?);
        let wish = match &mut lane {
            // It's asked for once.
            Lane::Resumed(pause) => pause.resume.replace(Resume::CatchUp).unwrap_or(Resume::CatchUp),
            Lane::Inherited(_) => Resume::CatchUp,
        };
        let seats = self.seats(&records, Reader::Lane(id.to_owned()))?;
        let (mut has_gap, mut skipping, mut tables) = (false, StateEntries::new(), BTreeSet::new());
        for seat in &seats {
            let mut state = state_of(Some(id), seat.server, &all);
            has_gap |= wish == Resume::CatchUp && seat.source.has_gap(&state)?;
            for table in seat.source.saved_tables(&state)? {
                let recipe = log.get(&crate::state::key(RECIPES, &table.name.with_instance(seat.server)));
                let recipe = recipe.map(|bytes| decode_state::<Recipe>(&bytes)).transpose()?;
                tables.extend(recipe.into_iter().flat_map(|recipe| recipe.sinks).map(|sink| sink.name));
            }
            seat.source.skip_backlog(&mut state);
            skipping.extend(in_server(seat.server, state));
        }
        if wish == Resume::CatchUp && !has_gap {
            return Ok(());
        }
        let overwrites = wish == Resume::Overwrite;
        if let Lane::Resumed(pause) = &mut lane
            && seats.iter().any(|seat| !seat.source.copies_new_tables())
        {
            let unread = &pause.tables - &tables;
            for table in unread.iter().filter(|_| has_gap) {
                tracing::warn!("{table} has no position in the binlog to go on from, so it will be copied");
            }
            pause.owed_copy =
                (!unread.is_empty()).then(|| Request { id: String::new(), tables: unread, overwrites });
        }
        let mut delta: StateDelta = self.lane_replaced(log, Some(id), skipping);
        delta.insert(format!("{LANES}{id}"), Some(encode_state(&lane)?));
        if let Some(first) = tables.first().filter(|_| has_gap) {
            tracing::warn!("the binlog that {first} needs is gone, so it's copied again");
        }
        delta.append(&mut copy_request(log, tables, overwrites)?);
        log.append(delta)
    }
}

/// What to store for it. A refusal pauses the tables again.
pub fn copy_request(log: &StateLog, tables: BTreeSet<TableName>, overwrites: bool) -> Result<StateDelta> {
    let Some(first) = tables.first().cloned() else { return Ok(StateDelta::new()) };
    let request = Request::checked(log, tables, overwrites).map_err(|error| {
        error.about_sink(&first).with_fix(format!("`inlet resume {first} --overwrite` replaces all its rows"))
    })?;
    request.entry().map(|(key, value)| [(key, Some(value))].into())
}

/// Gives the sink tables: none when no paused table matches. A source table stands for its sink tables.
pub fn request_resume(log: &mut StateLog, pattern: &Selector, how: Resume) -> Result<Vec<TableName>> {
    let (mut delta, mut tables) = (StateDelta::new(), Vec::new());
    for (id, mut pause) in Records::read(log)?.paused {
        if pause.tables.iter().chain(&pause.sources).any(|name| pattern.matches(name)) {
            pause.resume = Some(how);
            delta.insert(format!("{PAUSED}{id}"), Some(encode_state(&pause)?));
            tables.extend(pause.tables);
        }
    }
    (!delta.is_empty()).then(|| log.append(delta)).transpose().map(|_| tables)
}
