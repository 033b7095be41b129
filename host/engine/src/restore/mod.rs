//! Makes a savepoint the state, unless the sinks have moved on since.

mod merge;

use inlet_config::units::counted;
use inlet_connector::CommitId;
use inlet_core::{Error, Result, StateDelta, StateEntries, Within, decode_state, encode_state};
use inlet_state::shards::other_counts;
use inlet_state::{
    Components, EarlierCommit, Entries, Owner, PIPELINE, RECEIPTS, RESTORED, RETIRED, ROW_COUNTS, SYNC,
    Savepoint, StateLog, SyncEvent, TABLES, TableSync, replacing, without_pause,
};
use inlet_store::Store;

use crate::catch_ups::CatchUps;
use crate::sink_tables::Output;
use merge::{check_divisible, merge};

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
        if RESTORED.get(log, &())?.as_ref() == Some(&mark) && !log.is_retired() {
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
            *entries = EarlierCommit::set_aside(&pipeline.commit_id(), std::mem::take(entries))?;
        }
        let mut entries = match &parts[..] {
            [same] if same.label.shard == shard => same.entries.clone(),
            others => merge(others, catch_ups).within(|| format!("the savepoint in {place}"))?,
        };

        let mut other_counts = other_counts(root, shard)?;
        other_counts.retain(|(_, other_count)| !other_count.is_retired());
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
            let is_stale = |key: &str| RECEIPTS.contains(key) || ROW_COUNTS.contains(key);
            entries.retain(|key, _| !is_stale(without_pause(key)));
            // Their staging tables may be gone.
            for (_, sync) in entries.iter_mut().filter(|(key, _)| SYNC.contains(without_pause(key))) {
                *sync = encode_state(&decode_state::<TableSync>(sync)?.after(SyncEvent::GivenUp))?;
            }
        }
        other_counts.into_iter().try_for_each(|(_, other_count)| retire(other_count))?;

        Components::of(log).restore(&mut entries)?;
        let pipeline = parts[0].pipeline.successor(&lasts);
        entries.extend([PIPELINE.entry(&(), &pipeline)?, RESTORED.entry(&(), &mark)?]);
        log.append(replacing(&log.entries_under(""), entries))?;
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
        let Some(record) = PIPELINE.get(log, &())?.filter(|_| !log.is_retired()) else { return Ok(()) };
        owner.check_claim(&record.owner, &format!("the state in {}", log.describe()))?;
        let CommitId { pipeline, checkpoint } = record.commit_id();
        let is_behind = |last: &CommitId| last.checkpoint < checkpoint;
        let has_moved_on = match RESTORED.get(log, &())?.is_some_and(|origin| origin == mark) {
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
    let written = TABLES.of(&output.id);
    let tables = entries.keys().filter_map(|key| written.parse(without_pause(key)).transpose());
    let tables = tables.collect::<Result<Vec<_>>>()?;
    match output
        .sink
        .read_back()
        .map(|sink| sink.changed_since(&tables, lasts, taken_at))
        .transpose()?
        .as_deref()
    {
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
    let (store, mut delta) = (other_count.store().clone(), StateDelta::new());
    RETIRED.put(&mut delta, &(), &())?;
    other_count.append(delta).or_else(|error| match StateLog::peek(store)?.is_retired() {
        true => Ok(()),
        false => Err(error.with_fix("stop all the shards of the former count, and run again")),
    })
}
