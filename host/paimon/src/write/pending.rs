//! The steps that a stored checkpoint owes one table. Each can be run again without harm.
//! These types are part of the state's format.

use std::collections::BTreeSet;
use std::sync::Arc;

use inlet_core::{CrashPoint, Error, Result};
use inlet_store::Store;
use serde::{Deserialize, Serialize};

use crate::commit::{Author, Change};
use crate::committed::Committed;
use crate::data::writer::discard;
use crate::format::index::{self, HashFile};
use crate::format::manifest::{BucketId, DataFile, Entry};
use crate::format::schema::Schema;
use crate::format::snapshot::{APPEND, OVERWRITE, Snapshot};
use crate::layout::Layout;
use crate::partition::filter::PartitionFilter;
use crate::table::OpenTable;
use crate::upkeep;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// The first schema makes the table.
    Publish(Schema),
    /// Its files may be of several schemas.
    Append(Append),
    /// In one snapshot, the files replace all that those partitions have.
    Overwrite(Append, PartitionFilter),
    /// Comes last, as does `Drop`: no later row is in the same checkpoint.
    Truncate,
    Drop,
}

pub fn truncate(table: &OpenTable, author: &Author) -> Result<()> {
    let remove_all = |_: &Layout, committed: &Committed| {
        Ok(Some(Change::clearing(committed, |_| true)).filter(|change| !change.entries.is_empty()))
    };
    table.commit(author, remove_all).map(drop)
}

pub fn drop_table(folder: &Store) -> Result<()> {
    // Without its schemas, catalogs no longer show the table.
    folder.delete_folder("schema")?;
    CrashPoint::DURING_DROP.pass();
    folder.delete_folder("")
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Append {
    /// If the commit was made, it's in a later snapshot than this.
    pub base_snapshot: i64,
    pub data: Vec<Arc<DataFile>>,
    pub changelog: Vec<Arc<DataFile>>,
    pub indexes: Vec<IndexUpdate>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IndexUpdate {
    pub file: HashFile,
    /// The file that it grew from.
    pub replaces: Option<String>,
}

impl Append {
    pub fn commit(&self, table: &OpenTable, author: &Author) -> Result<()> {
        let additions = |files: &[Arc<DataFile>]| files.iter().cloned().map(Entry::add).collect();
        let prepare = |layout: &Layout, committed: &Committed| {
            if self.is_committed(layout, committed, author, APPEND)? {
                return Ok(None);
            }
            self.check_files_exist(layout)?;
            self.data
                .iter()
                .try_for_each(|file| check_bucket_count(committed, &file.bucket, file.total_buckets))?;
            let mut indexes = (!self.indexes.is_empty()).then(|| committed.indexes.clone());
            if let Some(indexes) = &mut indexes {
                for update in &self.indexes {
                    indexes.hashes.insert(update.file.bucket.clone(), update.rebased(layout, committed)?);
                }
            }
            Ok(Some(Change {
                kind: APPEND,
                entries: additions(&self.data),
                changelog: additions(&self.changelog),
                indexes,
            }))
        };
        table.commit(author, prepare).map(drop)
    }

    pub fn overwrite(&self, table: &OpenTable, author: &Author, partitions: &PartitionFilter) -> Result<()> {
        let layout = table.latest_layout()?;
        if self.is_committed(&layout, &*table.refreshed()?, author, OVERWRITE)? {
            return Ok(());
        }
        self.check_files_exist(&layout)?;
        // Otherwise those partitions might look empty until their compaction.
        let visible = upkeep::made_visible(table, &layout, &self.data)?;
        let prepare = |layout: &Layout, committed: &Committed| {
            let mut change = Change::clearing(committed, |partition| partitions.passes(layout, partition));
            change.entries.extend(visible.iter().cloned().map(Entry::add));
            for IndexUpdate { file, .. } in &self.indexes {
                let indexes = change.indexes.get_or_insert_with(|| committed.indexes.clone());
                indexes.hashes.insert(file.bucket.clone(), file.clone());
            }
            Ok(Some(change))
        };
        table.commit(author, prepare)?;
        let mut replaced = self.data.clone();
        replaced.retain(|file| !visible.iter().any(|kept| kept.name == file.name));
        discard(&layout, &replaced);
        Ok(())
    }

    fn is_committed(
        &self,
        layout: &Layout,
        committed: &Committed,
        author: &Author,
        kind: &str,
    ) -> Result<bool> {
        if committed.snapshot_id() < self.base_snapshot {
            return Err(undecided(format!(
                "it was at snapshot {} and is now at {}",
                self.base_snapshot,
                committed.snapshot_id()
            )));
        }
        for id in (self.base_snapshot + 1..=committed.snapshot_id()).rev() {
            match Snapshot::read(&layout.store, id)? {
                Some(snapshot) if author.made(&snapshot) && snapshot.commit_kind == kind => {
                    return Ok(true);
                }
                Some(_) => {}
                None => {
                    let is_live = |file: &Arc<DataFile>| {
                        committed.files_of(&file.bucket).iter().any(|live| live.name == file.name)
                    };
                    return match self.data.iter().any(is_live) {
                        true => Ok(true),
                        false => Err(undecided(format!("snapshot {id} has expired"))),
                    };
                }
            }
        }
        Ok(false)
    }

    /// Another engine may have cleaned them away as orphans while we were stopped.
    fn check_files_exist(&self, layout: &Layout) -> Result<()> {
        let files =
            self.data.iter().chain(&self.changelog).map(|file| layout.file_path(&file.bucket, &file.name));
        for path in files.chain(self.indexes.iter().map(|update| Ok(index::path(&update.file.name)))) {
            let path = path?;
            if !layout.store.exists(&path)? {
                return Err(start_over(format!(
                    "{}, which the last checkpoint wrote, is gone",
                    layout.store.describe(&path)
                )));
            }
        }
        Ok(())
    }
}

impl IndexUpdate {
    /// Keeps the hashes that another writer has added to the bucket meanwhile.
    fn rebased(&self, layout: &Layout, committed: &Committed) -> Result<HashFile> {
        match committed.indexes.hashes.get(&self.file.bucket) {
            Some(theirs) if Some(&theirs.name) != self.replaces.as_ref() => {
                let hashes: BTreeSet<i32> =
                    theirs.read(&layout.store)?.into_iter().chain(self.file.read(&layout.store)?).collect();
                HashFile::write(&layout.store, self.file.bucket.clone(), hashes.into_iter())
            }
            _ => Ok(self.file.clone()),
        }
    }
}

/// Rows that were hashed for another number of buckets wouldn't meet their older records.
pub fn check_bucket_count(committed: &Committed, bucket: &BucketId, count: i32) -> Result<()> {
    let mut files = committed.partition(&bucket.partition).filter_map(|(_, files)| files.first());
    match files.find(|file| file.bucket.number >= 0) {
        Some(other) if count > 0 && other.total_buckets != count => Err(Error::fatal(format!(
            "its files were written for {} buckets, and its options say {count}",
            other.total_buckets
        ))
        .with_fix("rescale the table with an overwrite, and run again")),
        _ => Ok(()),
    }
}

fn undecided(why: String) -> Error {
    start_over(format!("can't tell whether the last checkpoint was committed: {why}"))
}

pub fn start_over(problem: String) -> Error {
    Error::fatal(problem).with_fix(
        "restore the warehouse that this state belongs to, or copy again with a new \
     --state and an empty table",
    )
}
