//! Joins the small files of a table without a key, keeping their rows' order.

use std::sync::Arc;

use inlet_core::Result;

use super::compact::{CompactionContext, Goal, Outcome};
use crate::data::writer::{FileWriter, Purpose, is_whole_remainder};
use crate::format::deletion_vectors::RowSets;
use crate::format::manifest::{DataFile, Entry};
use crate::layout::Layout;

/// Paimon's line between small files and finished ones.
const SMALL_PERCENT: i64 = 70;

/// Runs of neighbours, each to be joined.
pub fn pick(
    files: &[Arc<DataFile>],
    layout: &Layout,
    goal: Goal,
    is_masked: impl Fn(&DataFile) -> bool,
) -> Vec<Vec<Arc<DataFile>>> {
    let mut files = files.to_vec();
    files.sort_by_key(|file| file.min_sequence);
    let target = layout.target_file_size() as i64;
    let is_small = |file: &DataFile| {
        file.size * 100 < target * SMALL_PERCENT && (goal == Goal::Full || !is_whole_remainder(file))
            || goal == Goal::Full && is_masked(file)
    };
    let worth_joining = |run: &[Arc<DataFile>]| {
        let size_from = |start: usize| run[start..].iter().map(|file| file.size).sum::<i64>();
        if goal == Goal::Full || size_from(0) >= target {
            return (run.len() > 1 || goal == Goal::Full && is_masked(&run[0])).then(|| run.to_vec());
        }
        // A file waits until the newer ones match its size, or each row would be rewritten over and over.
        let start = (0..run.len()).find(|&start| run[start].size <= size_from(start + 1))?;
        (run.len() - start >= layout.options.compaction.min_small_files).then(|| run[start..].to_vec())
    };
    files.split(|file| !is_small(file)).filter(|run| !run.is_empty()).filter_map(worth_joining).collect()
}

pub fn join(
    context: &CompactionContext<'_>,
    runs: &[Vec<Arc<DataFile>>],
    masks: &mut RowSets,
    outcome: &mut Outcome,
) -> Result<()> {
    for run in runs {
        let (layout, first) = (context.layout, &run[0]);
        let mut writer = FileWriter::new(
            layout,
            &first.bucket,
            first.total_buckets,
            Purpose::Compaction { level: 0 },
            &context.syncs,
        );
        let mut next = first.min_sequence;
        for file in run {
            next = writer.copy_rows(file, masks, next, context.is_cancelled)?;
            masks.remove(&file.name);
        }
        outcome.entries.extend(run.iter().cloned().map(Entry::remove));
        outcome.add_written(writer.finish()?);
    }
    Ok(())
}
