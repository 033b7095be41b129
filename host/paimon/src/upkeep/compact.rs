//! Merges the picked files of each bucket, and commits the result.

use std::sync::Arc;

use inlet_core::{CrashPoint, Result};
use rayon::prelude::*;

use super::pick::{Pick, pick};
use crate::commit::{Author, Change};
use crate::committed::{Committed, is_same};
use crate::data::merge::Merge;
use crate::data::sections::{Section, sections};
use crate::data::writer::{FileWriter, Purpose, discard};
use crate::format::manifest::{BucketId, DataFile, Entry};
use crate::format::snapshot::COMPACT;
use crate::layout::Layout;
use crate::table::OpenTable;

/// A file that overlaps no other is rewritten only when it's smaller than this part of the target size.
const SMALL_FILE_DIVISOR: usize = 32;

struct Compaction {
    bucket: BucketId,
    /// The bucket's files when the pick was made.
    seen: Vec<Arc<DataFile>>,
    pick: Pick,
}

#[derive(Default)]
struct Outcome {
    entries: Vec<Entry>,
    written: Vec<Arc<DataFile>>,
}

/// `false` when no bucket needs compaction.
pub fn one_round(
    table: &OpenTable,
    author: &Author,
    is_cancelled: &(dyn Fn() -> bool + Sync),
) -> Result<bool> {
    let committed = table.refreshed()?;
    // After the files, so that none of them has a newer schema.
    let layout = table.latest_layout()?;
    let plan = |(bucket, files): (&BucketId, &Vec<Arc<DataFile>>)| {
        pick(files, &layout.options).map(|pick| Compaction {
            bucket: bucket.clone(),
            seen: files.clone(),
            pick,
        })
    };
    let compactions: Vec<_> = committed.files.iter().filter_map(plan).collect();
    drop(committed);
    if compactions.is_empty() {
        return Ok(false);
    }

    let mut total = Outcome::default();
    let mut failure = None;
    for outcome in
        compactions.par_iter().map(|compaction| compaction.run(&layout, is_cancelled)).collect::<Vec<_>>()
    {
        match outcome {
            Ok(outcome) => {
                total.entries.extend(outcome.entries);
                total.written.extend(outcome.written);
            }
            Err(error) => failure = Some(error),
        }
    }
    let is_valid =
        |committed: &Committed| compactions.iter().all(|compaction| compaction.still_applies(committed));
    let change = || Change {
        kind: COMPACT,
        entries: total.entries.clone(),
        changelog: Vec::new(),
        indexes: Vec::new(),
    };
    CrashPoint::BEFORE_COMPACTION_COMMIT.pass();
    if failure.is_none()
        && !is_cancelled()
        && table.commit(author, |_, committed| Ok(is_valid(committed).then(change)))?
    {
        return Ok(true);
    }
    discard(&layout, &total.written);
    match failure {
        // Another compactor may have removed the files that we were reading; then the next round starts afresh.
        Some(error) if is_valid(&*table.refreshed()?) => Err(error),
        _ => Ok(true),
    }
}

impl Compaction {
    /// Only new level-0 files may have come since the pick.
    fn still_applies(&self, committed: &Committed) -> bool {
        let now = committed.files_of(&self.bucket);
        let kept = now.iter().filter(|file| self.seen.iter().any(|seen| is_same(seen, file))).count();
        let upper = |files: &[Arc<DataFile>]| files.iter().filter(|file| file.level > 0).count();
        kept == self.seen.len() && upper(now) == upper(&self.seen)
    }

    fn run(&self, layout: &Layout, is_cancelled: &dyn Fn() -> bool) -> Result<Outcome> {
        let level = self.pick.level;
        let sections = sections(layout, &self.pick.files)?;
        let is_large = |section: &Section| {
            self.movable(section).is_some_and(|file| {
                file.size as usize >= layout.options.target_file_size / SMALL_FILE_DIVISOR
            })
        };
        let mut entries = Vec::new();
        let mut writer = FileWriter::new(layout, &self.bucket, Purpose::Compaction { level });
        for neighbours in sections.chunk_by(|a, b| !is_large(a) && !is_large(b)) {
            if let [section] = neighbours
                && let Some(file) = self.movable(section)
            {
                if file.level != level {
                    entries.extend([
                        Entry::remove(file.clone()),
                        Entry::add(Arc::new(DataFile { level, ..DataFile::clone(file) })),
                    ]);
                }
                continue;
            }
            for section in neighbours {
                let mut merge = Merge::new(layout, section.clone(), self.pick.reaches_bottom)?;
                while let Some(records) = merge.next()? {
                    if is_cancelled() {
                        return Ok(Outcome::default());
                    }
                    writer.write(&records)?;
                }
                entries.extend(section.iter().flatten().cloned().map(Entry::remove));
            }
            // A level's files mustn't overlap, and a moved file may come next.
            writer.close_file()?;
        }
        let written = writer.finish()?;
        entries.extend(written.iter().cloned().map(Entry::add));
        Ok(Outcome { entries, written })
    }

    /// The section's only file, if it can change level without being rewritten.
    fn movable<'a>(&self, section: &'a Section) -> Option<&'a Arc<DataFile>> {
        let [run] = section.as_slice() else { return None };
        let [file] = run.as_slice() else { return None };
        (!self.pick.reaches_bottom || file.retractions == Some(0)).then_some(file)
    }
}
