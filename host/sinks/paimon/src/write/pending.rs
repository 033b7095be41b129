//! The steps that a stored checkpoint owes one table. Each can be run again without harm.
//! These types are part of the state's format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use inlet_connector::Claim;
use inlet_core::{Error, RESNAPSHOT_COMMAND, Result, millis_ago};
use inlet_store::side_by_side;
use serde::{Deserialize, Serialize};

use crate::catalog::TableLocation;
use crate::commit::{Author, Change};
use crate::committed::Committed;
use crate::data::reader::{Extent, FileReader};
use crate::data::writer::discard;
use crate::format::hash::hash_row;
use crate::format::index::{self, HashFile};
use crate::format::manifest::{BucketId, DataFile, Entry};
use crate::format::schema::Schema;
use crate::format::snapshot::{APPEND, OVERWRITE, Snapshot, UNMATCHED_ROWS};
use crate::format::tag::Tag;
use crate::layout::{Buckets, Layout};
use crate::partition::filter::PartitionFilter;
use crate::table::OpenTable;
use crate::write::retractions::Retractions;
use crate::{announcement, maintenance};

/// No cleaner takes a younger file for an orphan.
const FRESH: Duration = Duration::from_secs(3600);
const LOOKS_AT_ONCE: usize = 16;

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
    let remove_all = |layout: &Layout, committed: &Committed| {
        if author.is_overtaken(&layout.store, committed.snapshot.as_ref())? {
            return Ok(None);
        }
        let is_ours = |latest: &&Snapshot| author.made(latest) && latest.commit_kind == OVERWRITE;
        if let Some(made) = committed.snapshot.as_ref().filter(is_ours) {
            announcement::repeat(layout, committed, made)?;
        }
        Ok(Some(Change::clearing(committed, |_| true)).filter(|change| !change.entries.is_empty()))
    };
    table.commit(author, remove_all).map(drop)
}

pub fn drop_table(location: &TableLocation, author: &Author) -> Result<()> {
    // A half-removed table has lost its schemas first, and the rest may not be readable.
    let is_whole = !location.list("schema")?.is_empty();
    if is_whole && author.is_overtaken(location, location.latest_snapshot()?.as_ref())? {
        Ok(())
    } else {
        location.drop_table()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Append {
    /// If the commit was made, it's in a later snapshot than this.
    pub base_snapshot: i64,
    pub data: Vec<Arc<DataFile>>,
    pub changelog: Vec<Arc<DataFile>>,
    pub indexes: Vec<IndexUpdate>,
    #[serde(default)]
    pub claim: Option<Claim>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retractions: Option<Retractions>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IndexUpdate {
    pub file: HashFile,
    /// The file that it grew from.
    pub replaces: Option<String>,
}

impl Append {
    /// Gives whether the table lacked a row to retract that it was meant to have.
    pub fn commit(&self, table: &OpenTable, author: &Author) -> Result<bool> {
        let Some(retractions) = &self.retractions else { return self.append(table, author).map(|()| false) };
        self.retract_committed_rows(retractions, table, author)?;
        if !self.data.is_empty() {
            self.append(table, author)?;
        }
        let layout = table.recent_layout()?;
        discard(&layout, &retractions.files);
        for id in (self.base_snapshot + 1..=table.snapshot_id()).rev().filter(|_| retractions.is_complete) {
            let snapshot = Snapshot::read(&layout.store, id)?;
            if snapshot
                .is_some_and(|snapshot| author.made(&snapshot) && snapshot.property(UNMATCHED_ROWS).is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// In a snapshot of its own, before the new rows'. Streaming readers skip an OVERWRITE, and would take the
    /// rewritten files of an APPEND for new rows.
    fn retract_committed_rows(
        &self,
        retractions: &Retractions,
        table: &OpenTable,
        author: &Author,
    ) -> Result<()> {
        let (is_untried, mut written) = (table.protects_from(self.base_snapshot), Vec::new());
        let prepare = |layout: &Layout, committed: &Committed| {
            discard(layout, &std::mem::take(&mut written));
            if self.is_committed(layout, committed, author, APPEND)?
                || self.is_committed(layout, committed, author, OVERWRITE)?
            {
                return Ok(None);
            }
            self.check_files_exist(layout, is_untried)?;
            let change = retractions.of_committed(layout, committed, &self.data, &table.quota)?;
            written
                .extend(change.entries.iter().filter(|entry| !entry.removes).map(|entry| entry.file.clone()));
            let is_partial = !self.data.is_empty();
            let is_needed = !is_partial || !change.entries.is_empty() || change.unmatched_rows > 0;
            Ok(is_needed.then_some(Change { claim: self.claim, is_partial, ..change }))
        };
        table.commit(author, prepare).map(drop)
    }

    /// Its data files, without the rows that the same checkpoint has retracted.
    fn remaining_data(&self, layout: &Layout, table: &OpenTable) -> Result<Vec<Arc<DataFile>>> {
        self.retractions
            .as_ref()
            .map_or_else(|| Ok(self.data.clone()), |it| it.of_new(layout, &self.data, &table.quota))
    }

    fn append(&self, table: &OpenTable, author: &Author) -> Result<()> {
        let mut remaining = None;
        let additions = |files: &[Arc<DataFile>]| files.iter().cloned().map(Entry::add).collect();
        let is_untried = table.protects_from(self.base_snapshot);
        let prepare = |layout: &Layout, committed: &Committed| {
            // Even at first: a process that has taken over our state may have made this very commit.
            if self.is_committed(layout, committed, author, APPEND)? {
                return Ok(None);
            }
            self.check_files_exist(layout, is_untried)?;
            self.data
                .iter()
                .try_for_each(|file| committed.check_bucket_count(&file.bucket, file.total_buckets))?;
            let mut hashes = self
                .indexes
                .iter()
                .map(|update| update.rebased(layout, committed))
                .collect::<Result<Vec<_>>>()?;
            hashes.extend(self.lost_indexes(layout, committed)?);
            let indexes = (!hashes.is_empty()).then(|| {
                let mut indexes = committed.indexes.clone();
                indexes.hashes.extend(hashes.into_iter().map(|file| (file.bucket.clone(), file)));
                indexes
            });
            let data = match &remaining {
                Some(data) => data,
                None => remaining.insert(self.remaining_data(layout, table)?),
            };
            let (entries, changelog) = (additions(data), additions(&self.changelog));
            Ok(Some(Change { entries, changelog, claim: self.claim, indexes, ..Change::empty(APPEND) }))
        };
        if table.commit(author, prepare)? && self.retractions.is_some() {
            self.discard_all_but(&*table.recent_layout()?, &remaining.unwrap_or_default());
        }
        Ok(())
    }

    fn discard_all_but(&self, layout: &Layout, kept: &[Arc<DataFile>]) {
        let mut replaced = self.data.clone();
        replaced.retain(|file| !kept.iter().any(|kept| kept.name == file.name));
        discard(layout, &replaced);
    }

    pub fn overwrite(&self, table: &OpenTable, author: &Author, partitions: &PartitionFilter) -> Result<()> {
        let layout = table.latest_layout()?;
        if self.is_committed(&layout, &*table.refreshed()?, author, OVERWRITE)? {
            return Ok(());
        }
        self.check_files_exist(&layout, table.protects_from(self.base_snapshot))?;
        // Otherwise those partitions might look empty until their compaction.
        let visible = maintenance::made_visible(table, &layout, &self.remaining_data(&layout, table)?)?;
        let prepare = |layout: &Layout, committed: &Committed| {
            if self.is_committed(layout, committed, author, OVERWRITE)? {
                return Ok(None);
            }
            let mut change = Change::clearing(committed, |partition| partitions.passes(layout, partition));
            change.claim = self.claim;
            change.entries.extend(visible.iter().cloned().map(Entry::add));

            for IndexUpdate { file, .. } in &self.indexes {
                let indexes = change.indexes.get_or_insert_with(|| committed.indexes.clone());
                indexes.hashes.insert(file.bucket.clone(), file.clone());
            }
            Ok(Some(change))
        };
        if !table.commit(author, prepare)? {
            return Ok(());
        }
        self.discard_all_but(&layout, &visible);
        self.retractions.iter().for_each(|retractions| discard(&layout, &retractions.files));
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
                    return announcement::repeat(layout, committed, &snapshot).map(|()| true);
                }
                Some(_) => {}
                None => return self.has_left_a_trace(layout, committed, id),
            }
        }
        Ok(false)
    }

    /// When the snapshots up to `expired` are gone. Had they been committed, the files would be in a snapshot or a tag
    /// that's left, or expiry would have removed them.
    fn has_left_a_trace(&self, layout: &Layout, latest: &Committed, expired: i64) -> Result<bool> {
        let store = &layout.store;
        let is_in = |committed: &Committed| self.data.iter().any(|file| committed.has(file));
        let tags = Tag::all(store)?
            .into_iter()
            .map(|tag| tag.snapshot)
            .filter(|tagged| tagged.id > self.base_snapshot);
        if is_in(latest) {
            return Ok(true);
        }
        let oldest = Snapshot::read(store, expired + 1)?.ok_or_else(|| {
            Error::fatal("its snapshots are expiring just now").with_fix("run again: nothing is lost")
        })?;
        for snapshot in [oldest].into_iter().chain(tags) {
            if is_in(&Committed::at(store, Some(snapshot))?) {
                return Ok(true);
            }
        }
        // The removal of rows leaves no trace of this kind.
        if self.retractions.is_none() && self.check_files_exist(layout, false).is_ok() {
            return Ok(false);
        }
        Err(undecided(format!("snapshot {expired} has expired")))
    }

    /// A partition may have been cleared, with its index, since its keys were given their buckets.
    fn lost_indexes(&self, layout: &Layout, committed: &Committed) -> Result<Vec<HashFile>> {
        let has_index = |bucket: &BucketId| {
            committed.indexes.hashes.contains_key(bucket)
                || self.indexes.iter().any(|update| update.file.bucket == *bucket)
        };
        let mut lost: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for file in
            self.data.iter().filter(|file| layout.buckets == Buckets::Dynamic && !has_index(&file.bucket))
        {
            let mut reader = FileReader::open(layout, file, Extent::default())?;
            while let Some(records) = reader.next()? {
                let mut keys = layout.bucket_key.encoder(&records.columns);
                lost.entry(&file.bucket)
                    .or_default()
                    .extend((0..records.len()).map(|row| hash_row(keys.encode(row))));
            }
        }
        lost.into_iter()
            .map(|(bucket, hashes)| HashFile::write(&layout.store, bucket.clone(), hashes.into_iter()))
            .collect()
    }

    /// Another engine may have cleaned them away as orphans while we were stopped.
    fn check_files_exist(&self, layout: &Layout, are_our_own: bool) -> Result<()> {
        let store = &layout.store;
        let is_fresh = |file: &Arc<DataFile>| file.created_at.is_some_and(|at| at > millis_ago(FRESH));
        if are_our_own && store.capabilities().has_high_latency && self.data.iter().all(is_fresh) {
            return Ok(());
        }
        let files =
            self.data.iter().chain(&self.changelog).chain(self.retractions.iter().flat_map(|it| &it.files));
        let files = files.flat_map(|file| file.names().map(|name| layout.file_path(&file.bucket, name)));
        let paths = files.chain(self.indexes.iter().map(|update| Ok(index::path(&update.file.name))));
        let check = |path: Result<String>| match path? {
            path if store.exists(&path)? => Ok(()),
            path => Err(start_over(format!(
                "{}, which the last checkpoint wrote, is gone",
                store.describe(&path)
            ))),
        };
        side_by_side(paths, if store.capabilities().has_high_latency { LOOKS_AT_ONCE } else { 1 }, check)
            .map(drop)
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

fn undecided(why: String) -> Error {
    start_over(format!("can't tell whether the last checkpoint was committed: {why}"))
}

pub fn start_over(problem: String) -> Error {
    Error::fatal(problem).with_fix(format!(
        "copy it again with {RESNAPSHOT_COMMAND}; or restore the warehouse that this state belongs to"
    ))
}
