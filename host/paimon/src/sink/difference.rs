//! Which rows a table and its second copy don't share, in bounded memory. Each row becomes a fingerprint of its key
//! and one of its values. Those are dealt into temporary files by the key, and compared file by file.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::sync::Arc;

use arrow::array::Array;
use foldhash::HashMap;
use inlet_core::{ChangeBatch, Context, Result, RowKind, SecondCopy, SoftDeletes, Table, TableName};
use roaring::RoaringTreemap;
use tempfile::SpooledTempFile;
use twox_hash::XxHash3_128;

use crate::committed::Committed;
use crate::data::forms;
use crate::layout::Layout;
use crate::partition::filter::PartitionFilter;
use crate::read::splits::{Split, Visibility};

/// In a hash table that has just grown.
const BYTES_FOR_A_ROW: usize = 128;
/// Each is two open files.
const MAX_PILES: usize = 256;
const PILE_IN_MEMORY: usize = 64 << 10;

/// A table's rows as of one snapshot. They come in the same order each time, so a number names each.
pub struct Rows {
    pub layout: Arc<Layout>,
    pub table: Arc<Table>,
    splits: Vec<Split>,
}

impl Rows {
    pub fn new(layout: Arc<Layout>, name: &TableName, committed: &Committed) -> Result<Self> {
        let splits = Split::all(&layout, committed, &PartitionFilter::all(), Visibility::Everything)?;
        Ok(Self { table: Arc::new(layout.describe(name)), layout, splits })
    }

    /// `take` hears the number of the batch's first row.
    pub fn for_each(&self, mut take: impl FnMut(u64, ChangeBatch) -> Result<()>) -> Result<()> {
        let (mut next, origin) = (0, Arc::<str>::from("in the second copy"));
        for split in &self.splits {
            split.read(&self.layout, &mut |records| {
                let (typed, rows) = (records.columns.iter().zip(&self.layout.types), records.len());
                let batch = ChangeBatch {
                    table: self.table.clone(),
                    columns: typed
                        .map(|(values, field)| forms::for_pipeline(values, field))
                        .collect::<Result<_>>()?,
                    kinds: vec![RowKind::Insert; rows],
                    places: vec![0; rows],
                    commit_times: vec![0; rows],
                    origin: origin.clone(),
                };
                next += rows as u64;
                take(next - rows as u64, batch).map(|()| true)
            })?;
        }
        Ok(())
    }
}

/// By the rows' numbers.
#[derive(Default)]
pub struct Difference {
    /// Of the table: the copy lacks their keys.
    pub removed: RoaringTreemap,
    /// Of the table: the copy has other values.
    pub replaced: RoaringTreemap,
    /// Of the copy.
    pub added: RoaringTreemap,
}

struct Fingerprint {
    key: u128,
    values: u128,
    number: u64,
    may_stay: bool,
}

type Pile = BufWriter<SpooledTempFile>;

fn trouble() -> String {
    format!("can't use a temporary file in {} (TMPDIR)", std::env::temp_dir().display())
}

impl Difference {
    pub fn between(old: &Rows, new: &Rows, copy: &SecondCopy, memory: usize) -> Result<Self> {
        let records: i64 = old.splits.iter().map(Split::records).sum();
        let piles = (records as usize * BYTES_FOR_A_ROW).div_ceil(memory).clamp(1, MAX_PILES);
        let mut difference = Self::default();
        for (old, new) in deal(old, copy, piles)?.into_iter().zip(deal(new, copy, piles)?) {
            let mut unmatched = HashMap::default();
            read(old, |row| _ = unmatched.insert(row.key, (row.values, row.number, row.may_stay)))?;
            read(new, |row| match unmatched.remove(&row.key) {
                Some((values, ..)) if values == row.values => {}
                other => {
                    difference.replaced.extend(other.map(|(_, number, _)| number));
                    difference.added.insert(row.number);
                }
            })?;
            let mut gone: Vec<_> =
                unmatched.into_values().filter(|(.., may_stay)| !may_stay).map(|it| it.1).collect();
            gone.sort_unstable();
            difference.removed.extend(gone);
        }
        Ok(difference)
    }
}

fn deal(rows: &Rows, copy: &SecondCopy, count: usize) -> Result<Vec<Pile>> {
    let mut piles: Vec<_> =
        (0..count).map(|_| BufWriter::new(SpooledTempFile::new(PILE_IN_MEMORY))).collect();
    // The pipeline's columns alone, in its order.
    let filled = copy.table.columns.iter().filter_map(|column| rows.table.column_index(&column.name));
    let (volatile, compared): (Vec<_>, Vec<_>) =
        filled.partition(|&index| copy.volatile_columns.contains(&rows.table.columns[index].name));
    let mut bytes = Vec::new();
    rows.for_each(|first, batch| {
        let (keys, values) = (batch.comparable(&rows.table.identity())?, batch.comparable(&compared)?);
        let marks = copy.soft_deletes.marks(&batch);
        for row in 0..batch.len() {
            let is_marked = marks.as_ref().map(|marks| marks[row]);
            bytes.clear();
            bytes.extend(values.row(row).data());
            bytes.extend(volatile.iter().map(|&index| u8::from(batch.columns[index].is_null(row))));
            bytes.extend(is_marked.map(u8::from));
            let key = XxHash3_128::oneshot(keys.row(row).data());
            let may_stay = is_marked.unwrap_or(copy.soft_deletes != SoftDeletes::None);
            let place = u128::from(first + row as u64) << 1 | u128::from(may_stay);
            let pile = &mut piles[(key >> 64) as usize % count];
            pile.write_all([key, XxHash3_128::oneshot(&bytes), place].map(u128::to_le_bytes).as_flattened())
                .context(trouble)?;
        }
        Ok(())
    })?;
    Ok(piles)
}

fn read(pile: Pile, mut take: impl FnMut(Fingerprint)) -> Result<()> {
    let mut file = pile.into_inner().map_err(|error| error.into_error()).context(trouble)?;
    let mut words = [[0; size_of::<u128>()]; 3];
    let count = file.stream_position().context(trouble)? / size_of_val(&words) as u64;
    file.rewind().context(trouble)?;
    let mut input = BufReader::new(file);
    for _ in 0..count {
        input.read_exact(words.as_flattened_mut()).context(trouble)?;
        let [key, values, place] = words.map(u128::from_le_bytes);
        take(Fingerprint { key, values, number: (place >> 1) as u64, may_stay: place & 1 == 1 });
    }
    Ok(())
}
