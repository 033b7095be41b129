//! Merges sorted runs, key by key.

use std::cmp::Ordering;
use std::sync::Arc;

use inlet_core::Result;

use super::keys::Keys;
use super::reader::{Extent, FileReader};
use super::sections::Section;
use super::{Records, SLICE_ROWS};
use crate::engine::Groups;
use crate::format::deletion_vectors::RowSets;
use crate::format::manifest::DataFile;
use crate::layout::Layout;

/// Holds one batch of each run at a time.
pub struct Merge<'a> {
    layout: &'a Layout,
    masks: &'a RowSets,
    runs: Vec<RunReader>,
    /// The batches that cursors and picked rows refer to.
    batches: Vec<Arc<Batch>>,
    /// One for each unfinished run, by key, and newest first.
    cursors: Vec<Cursor>,
}

struct RunReader {
    /// With its level.
    file: Option<(FileReader, i32)>,
    rest: std::vec::IntoIter<Arc<DataFile>>,
}

struct Batch {
    records: Records,
    keys: Keys,
    level: i32,
}

#[derive(Clone, Copy)]
struct Cursor {
    run: usize,
    batch: usize,
    row: usize,
    /// These spare most comparisons a look into the batch.
    prefix: i64,
    sequence: i64,
}

impl Batch {
    #[inline(always)]
    fn cursor(&self, run: usize, batch: usize, row: usize) -> Cursor {
        Cursor { run, batch, row, prefix: self.keys.prefix(row), sequence: self.records.sequences.value(row) }
    }
}

impl<'a> Merge<'a> {
    /// The rows in `masks` are left out.
    pub fn new(layout: &'a Layout, section: Section, masks: &'a RowSets) -> Result<Self> {
        let runs = section.into_iter().map(|run| RunReader { file: None, rest: run.into_iter() }).collect();
        let mut merge = Self { layout, masks, runs, batches: Vec::new(), cursors: Vec::new() };
        for run in 0..merge.runs.len() {
            if let Some(cursor) = merge.next_batch(run)? {
                merge.cursors.insert(0, cursor);
                merge.sift(0);
            }
        }
        Ok(merge)
    }

    /// One record for each of the next keys.
    pub fn next(&mut self) -> Result<Option<Records>> {
        if self.runs.len() == 1 {
            let batch = self.cursors.pop().map(|cursor| self.batches.remove(cursor.batch));
            let next = self.next_batch(0)?;
            self.cursors.extend(next);
            return Ok(batch.map(|batch| batch.records.clone()));
        }
        if !self.layout.newest_wins() {
            return self.next_groups()?.map(|groups| self.layout.merge(&groups)).transpose();
        }
        let mut rows = Vec::with_capacity(SLICE_ROWS);
        while let Some(newest) = self.next_key(rows.len()) {
            rows.push((newest.batch, newest.row));
            self.pass_key(|_| {})?;
        }
        self.gather(&rows)
    }

    /// All the records of each of the next keys.
    pub fn next_groups(&mut self) -> Result<Option<Groups>> {
        let (mut rows, mut ends) = (Vec::with_capacity(SLICE_ROWS), Vec::new());
        while let Some(newest) = self.next_key(rows.len()) {
            let start = rows.len();
            rows.push((newest.batch, newest.row));
            self.pass_key(|older| rows.push((older.batch, older.row)))?;
            rows[start..].reverse();
            ends.push(rows.len());
        }
        let levels = rows.iter().map(|&(batch, _)| self.batches[batch].level).collect();
        Ok(self.gather(&rows)?.map(|records| Groups { records, levels, ends }))
    }

    /// Its newest record, unless enough are picked or held.
    #[inline]
    fn next_key(&self, picked: usize) -> Option<Cursor> {
        self.cursors
            .first()
            .copied()
            .filter(|_| picked < SLICE_ROWS && self.batches.len() <= 2 * self.runs.len())
    }

    #[inline]
    fn pass_key(&mut self, mut see_older: impl FnMut(Cursor)) -> Result<()> {
        let newest = self.cursors[0];
        while let Some(&older) =
            self.cursors.get(1).filter(|&&older| self.compare_keys(newest, older).is_eq())
        {
            see_older(older);
            self.advance(1)?;
        }
        self.advance(0)
    }

    fn gather(&mut self, rows: &[(usize, usize)]) -> Result<Option<Records>> {
        let batches: Vec<_> = self.batches.iter().map(|batch| &batch.records).collect();
        let records = (!rows.is_empty()).then(|| Records::gather(&batches, rows)).transpose()?;
        self.forget_finished_batches();
        Ok(records)
    }

    fn forget_finished_batches(&mut self) {
        self.batches = self.cursors.iter().map(|cursor| self.batches[cursor.batch].clone()).collect();
        for (index, cursor) in self.cursors.iter_mut().enumerate() {
            cursor.batch = index;
        }
    }

    #[inline]
    fn advance(&mut self, index: usize) -> Result<()> {
        let cursor = &mut self.cursors[index];
        let batch = &self.batches[cursor.batch];
        if cursor.row + 1 < batch.records.len() {
            *cursor = batch.cursor(cursor.run, cursor.batch, cursor.row + 1);
        } else {
            let run = cursor.run;
            let Some(next) = self.next_batch(run)? else {
                self.cursors.remove(index);
                return Ok(());
            };
            self.cursors[index] = next;
        }
        self.sift(index);
        Ok(())
    }

    /// Moves a cursor back to its place. Often it stays where it is.
    #[inline]
    fn sift(&mut self, index: usize) {
        let moving = self.cursors[index];
        let comes_first = |&other: &Cursor| {
            self.compare_keys(moving, other).then_with(|| other.sequence.cmp(&moving.sequence)).is_gt()
        };
        if self.cursors.get(index + 1).is_some_and(comes_first) {
            let place = index + 1 + self.cursors[index + 2..].partition_point(comes_first);
            self.cursors.copy_within(index + 1..=place, index);
            self.cursors[place] = moving;
        }
    }

    #[inline(always)]
    fn compare_keys(&self, a: Cursor, b: Cursor) -> Ordering {
        let in_full = || self.batches[a.batch].keys.compare(a.row, &self.batches[b.batch].keys, b.row);
        a.prefix.cmp(&b.prefix).then_with(in_full)
    }

    fn next_batch(&mut self, run: usize) -> Result<Option<Cursor>> {
        let reader = &mut self.runs[run];
        loop {
            if let Some((file, level)) = &mut reader.file
                && let Some(records) = file.next()?
            {
                let keys = Keys::new(&self.layout.key.select(&records.columns))?;
                let batch = Batch { records, keys, level: *level };
                let cursor = batch.cursor(run, self.batches.len(), 0);
                self.batches.push(Arc::new(batch));
                return Ok(Some(cursor));
            }
            let open = |file: Arc<DataFile>| {
                FileReader::open(self.layout, &file, Extent::without(self.masks, &file))
                    .map(|reader| (reader, file.level))
            };
            reader.file = reader.rest.next().map(open).transpose()?;
            if reader.file.is_none() {
                return Ok(None);
            }
        }
    }
}
