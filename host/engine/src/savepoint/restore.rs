//! Makes a savepoint the state, unless the sinks have moved on since.

use inlet_config::units::counted;
use inlet_connector::CommitId;
use inlet_core::{Error, Result, StateEntries, TableName, Within, decode_state, encode_state};
use inlet_store::Store;

use super::merge::{check_divisible, merge};
use super::{COMPONENT, Savepoint};
use crate::catch_ups::CatchUps;
use crate::owner::{Owner, PipelineRecord};
use crate::plugins::Components;
use crate::sink_tables::Output;
use crate::state::shards::other_counts;
use crate::state::{
    EarlierCommit, PIPELINE, RECEIPTS, RESTORED, RETIRED, ROW_COUNTS, SYNC, Scope, StateLog, TABLES,
    replacing, without_pause,
};
use crate::sync::{Event, TableSync};

const ALLOW: &str = "use a newer savepoint, or go on from the state without -s. With --allow-older-savepoint, the \
                     changes since are applied again: right in the end only for tables with a key and no aggregation";

pub struct Restore {
    pub folder: Store,
    /// Even if the sinks have later changes.
    pub allows_older: bool,
}

impl Restore {
    /// Does nothing to a state that came from this savepoint, so that a restart may have the same command. `root` has
    /// the states of all shards.
    pub fn apply(
        &self,
        log: &mut StateLog,
        root: &Store,
        owner: &Owner,
        catch_ups: &CatchUps,
        outputs: &mut [Output],
    ) -> Result<()> {
        let (mut parts, shard, place) =
            (Savepoint::read_all(&self.folder)?, catch_ups.shard(), self.folder.describe(""));
        let mark = parts[0].label.id.clone().into_bytes();
        if log.get(RESTORED).as_ref() == Some(&mark) && log.get(RETIRED).is_none() {
            tracing::info!(
                "the state came from the savepoint in {place}, and goes on from its own last checkpoint"
            );
            return Ok(());
        }
        let lasts: Vec<_> = parts.iter().map(|part| part.pipeline.commit_id()).collect();
        for part in &parts {
            owner.check_claim(&part.pipeline.owner, &format!("the savepoint in {place}"))?;
        }
        // For all the new shards: the first to start leaves no way back.
        if parts[0].label.shard.count != shard.count {
            check_divisible(&parts, shard.count).within(|| format!("the savepoint in {place}"))?;
        }
        parts.retain(|part| part.label.shard.meets(shard));
        for Savepoint { entries, pipeline, .. } in &mut parts {
            // What's still to be committed is known by the id that it was prepared under.
            let as_earlier_commit = |(key, value)| (EarlierCommit::key(&pipeline.commit_id(), key), value);
            *entries = std::mem::take(entries).into_iter().map(as_earlier_commit).collect();
        }
        let mut entries = match &parts[..] {
            [same] if same.label.shard == shard => same.entries.clone(),
            others => merge(others, catch_ups).within(|| format!("the savepoint in {place}"))?,
        };

        let mut other_counts = other_counts(root, shard)?;
        other_counts.retain(|(_, other_count)| other_count.get(RETIRED).is_none());
        for other in other_counts
            .iter()
            .map(|(_, other_count)| other_count)
            .chain([&*log])
            .filter(|other| other.has_progress())
        {
            self.check_replaceable(other, owner, &lasts, &mark)?;
        }
        let taken_at = parts.iter().map(|part| part.label.taken_at).max().unwrap_or(0);
        for output in outputs.iter_mut().filter(|_| !self.allows_older) {
            check_sink(output, &entries, &lasts, taken_at)
                .within(|| format!("the savepoint in {place} is too old"))?;
        }
        if self.allows_older {
            // The user knows that the tables have later commits, and so other rows.
            let is_stale = |rest: &str| rest.starts_with(RECEIPTS) || rest.starts_with(ROW_COUNTS);
            entries
                .retain(|key, _| !Scope::split(without_pause(key)).is_some_and(|(_, rest)| is_stale(rest)));
            // Their staging tables may be gone.
            for (_, sync) in entries.iter_mut().filter(|(key, _)| without_pause(key).starts_with(SYNC)) {
                *sync = encode_state(&decode_state::<TableSync>(sync)?.after(Event::GivenUp))?;
            }
        }
        other_counts.into_iter().try_for_each(|(_, other_count)| retire(other_count))?;

        for (_, bytes) in entries.extract_if(.., |key, _| key.starts_with(COMPONENT)) {
            Components::of(log).restore(&bytes)?;
        }
        let pipeline = parts[0].pipeline.successor(&lasts);
        entries.extend([(PIPELINE.to_owned(), encode_state(&pipeline)?), (RESTORED.to_owned(), mark)]);
        log.append(replacing("", &log.entries_under(""), entries))?;
        tracing::info!("restored the savepoint in {place}");
        Ok(())
    }

    /// For a state that the savepoint is about to take the place of.
    fn check_replaceable(
        &self,
        log: &StateLog,
        owner: &Owner,
        lasts: &[CommitId],
        mark: &[u8],
    ) -> Result<()> {
        let Some(record) = log.get(PIPELINE).filter(|_| log.get(RETIRED).is_none()) else { return Ok(()) };
        let record: PipelineRecord = decode_state(&record)?;
        owner.check_claim(&record.owner, &format!("the state in {}", log.describe()))?;
        let CommitId { pipeline, checkpoint } = record.commit_id();
        let is_behind = |last: &CommitId| last.checkpoint < checkpoint;
        let has_moved_on = match log.get(RESTORED).is_some_and(|origin| origin == mark) {
            true => lasts.iter().all(is_behind),
            false => lasts.iter().any(|last| last.pipeline == pipeline && is_behind(last)),
        };
        if has_moved_on && !self.allows_older {
            let problem = format!(
                "the savepoint is too old: the state in {} has committed changes since",
                log.describe()
            );
            return Err(Error::definition(problem).with_fix(ALLOW));
        }
        Ok(())
    }
}

fn check_sink(output: &mut Output, entries: &StateEntries, lasts: &[CommitId], taken_at: i64) -> Result<()> {
    let prefix = Scope::of_sink(&output.id).prefix(TABLES);
    let keys = entries.keys().map(|key| without_pause(key));
    let tables = keys.filter_map(|key| key.strip_prefix(&prefix)).map(TableName::from_key);
    match output.sink.changed_since(&tables.collect::<Result<Vec<_>>>()?, lasts, taken_at)?.as_deref() {
        None => tracing::warn!(
            "the sink `{}` can't tell whether it has changes from after the savepoint: those would come again",
            output.id
        ),
        Some([]) => {}
        Some([first, others @ ..]) => {
            let more = match others.len() as u64 {
                0 => "has".to_owned(),
                count => format!("and {} have", counted(count, "other table")),
            };
            return Err(Error::definition(format!("{first} {more} later changes")).with_fix(ALLOW));
        }
    }
    Ok(())
}

/// Also fences a process that's still running on it. Another new shard may be first.
fn retire(mut other_count: StateLog) -> Result<()> {
    let store = other_count.store().clone();
    other_count.append([(RETIRED.to_owned(), Some(Vec::new()))].into()).or_else(|error| match StateLog::peek(
        store,
    )?
    .get(RETIRED)
    {
        Some(_) => Ok(()),
        None => Err(error.with_fix("stop all the shards of the former count, and run again")),
    })
}
