//! Merges sorted runs, keeping each key's newest record.

use std::cmp::Ordering;
use std::sync::Arc;

use inlet_core::Result;

use super::keys::Keys;
use super::reader::FileReader;
use super::sections::Section;
use super::{Records, SLICE_ROWS, gather};
use crate::format::manifest::DataFile;
use crate::layout::Layout;

/// Holds one batch of each run at a time.
pub struct Merge<'a> {
    layout: &'a Layout,
    drop_retractions: bool,
    runs: Vec<RunReader>,
    /// The batches that cursors and picked rows refer to.
    batches: Vec<Arc<Batch>>,
    /// One for each unfinished run, by key, and newest first.
    cursors: Vec<Cursor>,
}

struct RunReader {
    file: Option<FileReader>,
    rest: std::vec::IntoIter<Arc<DataFile>>,
}

struct Batch {
    records: Records,
    keys: Keys,
}

#[derive(Clone, Copy)]
struct Cursor {
    run: usize,
    batch: usize,
    row: usize,
}

impl<'a> Merge<'a> {
    /// Retractions may be dropped only when no older record can lie outside the section.
    pub fn new(layout: &'a Layout, section: Section, drop_retractions: bool) -> Result<Self> {
        let runs = section.into_iter().map(|run| RunReader { file: None, rest: run.into_iter() }).collect();
        let mut merge = Self { layout, drop_retractions, runs, batches: Vec::new(), cursors: Vec::new() };
        for run in 0..merge.runs.len() {
            if let Some(cursor) = merge.next_batch(run)? {
                merge.cursors.insert(0, cursor);
                merge.sift(0);
            }
        }
        Ok(merge)
    }

    /// Never gives an empty batch.
    pub fn next(&mut self) -> Result<Option<Records>> {
        while !self.cursors.is_empty() {
            let rows = self.pick_rows()?;
            let records = (!rows.is_empty()).then(|| self.gather(&rows)).transpose()?;
            self.forget_finished_batches();
            if records.is_some() {
                return Ok(records);
            }
        }
        Ok(None)
    }

    fn pick_rows(&mut self) -> Result<Vec<(usize, usize)>> {
        let mut rows = Vec::with_capacity(SLICE_ROWS);
        while let Some(&newest) = self.cursors.first() {
            if rows.len() == SLICE_ROWS || self.batches.len() > 2 * self.runs.len() {
                break;
            }
            if !(self.drop_retractions && self.batches[newest.batch].records.is_retraction(newest.row)) {
                rows.push((newest.batch, newest.row));
            }
            while self.cursors.get(1).is_some_and(|&older| self.compare_keys(newest, older).is_eq()) {
                self.advance(1)?;
            }
            self.advance(0)?;
        }
        Ok(rows)
    }

    fn gather(&self, rows: &[(usize, usize)]) -> Result<Records> {
        let column =
            |index: usize| gather(self.batches.iter().map(|batch| &batch.records.columns[index]), rows);
        let picked = || rows.iter().map(|&(batch, row)| (&self.batches[batch].records, row));
        Ok(Records {
            columns: (0..self.layout.columns.len()).map(column).collect::<Result<_>>()?,
            sequences: picked().map(|(records, row)| records.sequences.value(row)).collect::<Vec<_>>().into(),
            kinds: picked().map(|(records, row)| records.kinds.value(row)).collect::<Vec<_>>().into(),
        })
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
        cursor.row += 1;
        if cursor.row == self.batches[cursor.batch].records.len() {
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

    /// Moves a cursor back to its place. Runs are few, and often it stays where it is.
    #[inline]
    fn sift(&mut self, mut index: usize) {
        let moving = self.cursors[index];
        let sequence = |cursor: Cursor| self.batches[cursor.batch].records.sequences.value(cursor.row);
        while let Some(&next) = self.cursors.get(index + 1) {
            if self.compare_keys(moving, next).then_with(|| sequence(next).cmp(&sequence(moving))).is_le() {
                break;
            }
            self.cursors[index] = next;
            index += 1;
        }
        self.cursors[index] = moving;
    }

    #[inline]
    fn compare_keys(&self, a: Cursor, b: Cursor) -> Ordering {
        self.batches[a.batch].keys.compare(a.row, &self.batches[b.batch].keys, b.row)
    }

    fn next_batch(&mut self, run: usize) -> Result<Option<Cursor>> {
        let reader = &mut self.runs[run];
        loop {
            if let Some(file) = &mut reader.file
                && let Some(records) = file.next()?
            {
                let keys = Keys::new(&self.layout.key.select(&records.columns))?;
                self.batches.push(Arc::new(Batch { records, keys }));
                return Ok(Some(Cursor { run, batch: self.batches.len() - 1, row: 0 }));
            }
            reader.file = reader.rest.next().map(|file| FileReader::open(self.layout, &file)).transpose()?;
            if reader.file.is_none() {
                return Ok(None);
            }
        }
    }
}
