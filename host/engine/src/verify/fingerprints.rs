//! A row as it's compared: its key, a hash of its values, and two bytes of a hash of each, to tell which differ.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use arrow::row::{RowConverter, SortField};
use inlet_core::json::row_to_json;
use inlet_core::{ChangeBatch, Column, DataType, Result, RowKind, cell_text, hash_partitions};
use twox_hash::XxHash3_128;

use super::compared::ComparedTable;
use super::{Fault, Finding};

const NUMBER_BYTES: usize = 4;
const HASH_BYTES: usize = 8;
const COLUMN_BYTES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lake,
    /// The changes since the state's position. The pipeline has applied some of them, and will apply the rest.
    Log,
    /// The resnapshot, and the changes to its rows.
    Source,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// As a scan found it.
    Found,
    Written,
    /// The row was deleted or soft-deleted.
    Gone,
}

pub fn read_tag(tag: u8) -> (Side, Event) {
    let (side, event) = (usize::from(tag >> 2), usize::from(tag & 3));
    ([Side::Lake, Side::Log, Side::Source][side], [Event::Found, Event::Written, Event::Gone][event])
}

/// Of the table that a record's key belongs to.
pub fn number_in(key: &[u8]) -> usize {
    key.first_chunk().map_or(0, |&bytes| u32::from_be_bytes(bytes) as usize)
}

/// Adds a record for each row. The batch has the compared table's shape. Without a key, a row's values stand for one.
pub fn write(compared: &ComparedTable, batch: &ChangeBatch, side: Side, records: &mut Vec<u8>) -> Result<()> {
    let columns = batch.table.columns.iter().zip(&batch.columns).map(as_stored).collect();
    let batch = ChangeBatch { columns, ..batch.clone() };
    let labels = (!compared.label.is_empty()).then(|| batch.comparable(&compared.label)).transpose()?;
    let cells = compared.compared.iter().map(|&index| batch.comparable(&[index]));
    let (cells, marks) = (cells.collect::<Result<Vec<_>>>()?, compared.kept_rows.marks(&batch));
    let (mut key, mut hashes, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..batch.len() {
        hashes.clear();
        hashes.extend(cells.iter().map(|column| hash(column.row(row).data())));
        key.clear();
        key.extend((compared.number as u32).to_be_bytes());
        labels.iter().for_each(|labels| key.extend_from_slice(labels.row(row).data()));
        values.clear();
        if compared.has_key() {
            values.extend(hash(hashes.as_flattened()));
            hashes.iter().for_each(|hash| values.extend_from_slice(&hash[..COLUMN_BYTES]));
        } else {
            key.extend(hash(hashes.as_flattened()));
        }
        let event = match batch.kinds[row] {
            kind if kind.is_retraction() || marks.as_ref().is_some_and(|marks| marks[row]) => Event::Gone,
            RowKind::Insert if batch.is_copied(row) => Event::Found,
            _ => Event::Written,
        };
        hash_partitions::frame((side as u8) << 2 | event as u8, &key, &values, records);
    }
    Ok(())
}

fn hash(bytes: &[u8]) -> [u8; HASH_BYTES] {
    (XxHash3_128::oneshot(bytes) as u64).to_le_bytes()
}

/// A computed timestamp may be finer than its type, and the lake keeps only its milliseconds.
fn as_stored((column, values): (&Column, &ArrayRef)) -> ArrayRef {
    let (DataType::Timestamp(..=3) | DataType::TimestampLtz(..=3)) = column.data_type else {
        return values.clone();
    };
    let micros = values.as_primitive::<TimestampMicrosecondType>();
    let cut = micros.unary::<_, TimestampMicrosecondType>(|micros| micros.div_euclid(1000) * 1000);
    Arc::new(cut.with_data_type(values.data_type().clone()))
}

/// One in 65,536 goes unnamed. Its row is found all the same.
pub fn differing_columns(compared: &ComparedTable, ours: &[u8], theirs: &[u8]) -> Vec<String> {
    let pairs = ours[HASH_BYTES..].chunks(COLUMN_BYTES).zip(theirs[HASH_BYTES..].chunks(COLUMN_BYTES));
    let differing = compared.compared.iter().zip(pairs).filter(|(_, (ours, theirs))| ours != theirs);
    differing.map(|(&index, _)| compared.shape.columns[index].name.clone()).collect()
}

/// Turns a record's key back into values.
pub fn finding(compared: &ComparedTable, key: &[u8], fault: Fault, columns: Vec<String>) -> Result<Finding> {
    let label: Vec<_> = compared.label.iter().map(|&index| compared.shape.columns[index].clone()).collect();
    let converter = RowConverter::new(label.iter().map(|it| SortField::new(it.data_type.arrow())).collect())?;
    let bytes = &key[NUMBER_BYTES..key.len() - if compared.has_key() { 0 } else { HASH_BYTES }];
    let values = converter.convert_rows([converter.parser().parse(bytes)])?;
    let text = |(column, values): (&Column, &ArrayRef)| {
        format!("{}={}", column.name, cell_text(values, column.data_type, 0).as_deref().unwrap_or("NULL"))
    };
    let key_text = label.iter().zip(&values).map(text).collect::<Vec<_>>().join(", ");
    Ok(Finding { fault, key: row_to_json(&label, &values, 0), key_text, columns })
}
