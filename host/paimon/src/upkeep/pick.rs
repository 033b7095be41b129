//! Universal compaction's choice: which of a bucket's sorted runs to merge, and into which level.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::format::manifest::DataFile;
use crate::options::TableOptions;

/// Each open run costs memory. The newest level-0 files past this wait for the next round.
const MAX_RUNS_AT_ONCE: usize = 12;

pub struct Pick {
    pub files: Vec<Arc<DataFile>>,
    pub level: i32,
    /// Nothing older is left out, so retractions can go.
    pub reaches_bottom: bool,
}

/// A file of level 0, or all the files of a higher level.
struct Run {
    level: i32,
    size: i64,
    files: Vec<Arc<DataFile>>,
}

pub fn count_runs(files: &[Arc<DataFile>]) -> usize {
    runs_newest_first(files).len()
}

fn runs_newest_first(files: &[Arc<DataFile>]) -> Vec<Run> {
    let mut files = files.to_vec();
    files.sort_by_key(|file| (file.level, Reverse(file.max_sequence)));
    let runs = files.chunk_by(|a, b| a.level == b.level && a.level > 0);
    runs.map(|files| Run {
        level: files[0].level,
        size: files.iter().map(|file| file.size).sum(),
        files: files.to_vec(),
    })
    .collect()
}

pub fn pick(files: &[Arc<DataFile>], options: &TableOptions) -> Option<Pick> {
    let runs = runs_newest_first(files);
    if runs.len() < options.compaction_trigger.max(2) {
        return None;
    }
    let level_0 = runs.iter().take_while(|run| run.level == 0).count();
    let runs = &runs[runs.len().saturating_sub(MAX_RUNS_AT_ONCE).min(level_0.saturating_sub(1))..];
    let mut count = count_to_merge(runs, options)?;

    // The output needs a free level above 0 and below every run that's left out.
    while runs.get(count).is_some_and(|next| next.level <= 1) {
        count += 1;
    }
    let top_level = options.top_level.max(runs[runs.len() - 1].level);
    Some(Pick {
        files: runs[..count].iter().flat_map(|run| run.files.clone()).collect(),
        level: runs.get(count).map_or(top_level, |next| next.level - 1),
        reaches_bottom: count == runs.len(),
    })
}

fn count_to_merge(runs: &[Run], options: &TableOptions) -> Option<usize> {
    let size_of = |count: usize| i128::from(runs[..count].iter().map(|run| run.size).sum::<i64>());
    let oldest = runs.len() - 1;
    if size_of(oldest) * 100
        > i128::from(runs[oldest].size) * i128::from(options.max_size_amplification_percent)
    {
        return Some(runs.len());
    }
    // Takes in each next run that's no larger than all the newer ones together.
    let grow = |mut count: usize| {
        while count < runs.len()
            && size_of(count) * i128::from(100 + options.size_ratio_percent)
                >= i128::from(runs[count].size) * 100
        {
            count += 1;
        }
        count
    };
    let excess = runs.len().saturating_sub(options.compaction_trigger);
    let count = if runs.len() == MAX_RUNS_AT_ONCE { excess.max(1) + 1 } else { excess + 1 };
    Some(grow(count)).filter(|&count| count > 1)
}
