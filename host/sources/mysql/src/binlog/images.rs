//! Walks the images of a row event by its table map alone, without decoding a value.

use inlet_core::RowKind;

use super::column_type as code;
use super::event::RowsEvent;
use super::table_map::TableMap;
use crate::cursor::{Cursor, Malformed, Parsed, bit};

/// One column of an image: `None` when it isn't logged, and `Some(None)` for NULL.
type Cell<'a> = Option<Option<&'a [u8]>>;

/// Passes one row, which for an update is two images. `see` hears each column's image, index and bytes.
fn pass_row<'a>(
    map: &TableMap,
    event: &RowsEvent<'_>,
    row: &mut Cursor<'a>,
    mut see: impl FnMut(usize, usize, Cell<'a>),
) -> Parsed<()> {
    const HAS_PARTIAL_JSON: u64 = 1;
    if event.columns != map.columns.len() {
        return Err(Malformed);
    }
    for (image, present) in event.present.chunks(event.columns.div_ceil(8)).enumerate() {
        if image == 1 && event.is_partial_json && row.packed()? & HAS_PARTIAL_JSON != 0 {
            row.take(map.columns.iter().filter(|column| column.code == code::JSON).count().div_ceil(8))?;
        }
        let nulls = row.take((0..event.columns).filter(|&index| bit(present, index)).count().div_ceil(8))?;
        let mut logged = 0;
        for (index, column) in map.columns.iter().enumerate() {
            let mut cell = None;
            if bit(present, index) {
                cell = Some(if bit(nulls, logged) { None } else { Some(column.take_value(row)?) });
                logged += 1;
            }
            see(image, index, cell);
        }
    }
    Ok(())
}

/// How many bytes the event's first rows take.
pub fn length_of_rows(map: &TableMap, event: &RowsEvent<'_>, rows: u64) -> Parsed<usize> {
    let mut rest = Cursor(event.images);
    for _ in 0..rows {
        if rest.is_empty() {
            break;
        }
        pass_row(map, event, &mut rest, |_, _, _| {})?;
    }
    Ok(event.images.len() - rest.0.len())
}

/// Whether an update may give any of these columns another value in any row.
pub fn changes_any(map: &TableMap, event: &RowsEvent<'_>, columns: &[usize]) -> Parsed<bool> {
    let (mut rest, mut before, mut changes) = (Cursor(event.images), vec![None; columns.len()], false);
    while event.kind == RowKind::UpdateBefore && !rest.is_empty() && !changes {
        let length = rest.0.len();
        pass_row(map, event, &mut rest, |image, index, cell| {
            match columns.iter().position(|column| *column == index) {
                Some(place) if image == 0 => before[place] = cell,
                Some(place) => changes |= cell.is_some() && cell != before[place],
                None => {}
            }
        })?;
        if rest.0.len() == length {
            return Err(Malformed);
        }
    }
    Ok(changes)
}
