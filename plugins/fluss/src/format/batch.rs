//! Record batches: what one request carries for one bucket.

use std::rc::Rc;

use crc::{CRC_32_ISCSI, Crc, Table};
use inlet_sdk::RowKind;

use super::{Codec, KeyFormat, RowFormat, arrow, ipc};
use crate::data::{Buffers, Column, Output};
use crate::table::TableInfo;

static CRC_32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

const KV_HEADER_SIZE: usize = 28;
const LOG_HEADER_SIZE: usize = 48;
/// Both headers end with the writer, the sequence and the count.
const HEADER_TAIL_SIZE: usize = 16;
const APPEND_ONLY_BATCH: u8 = 1;
const APPEND_ONLY_RECORD: u8 = 0;

#[derive(Debug)]
pub enum Layout {
    /// `key` is the primary key without the partition keys.
    Keyed {
        key: Vec<usize>,
        key_format: KeyFormat,
        rows: RowFormat,
    },
    Rows(RowFormat),
    Arrow(Option<Codec>),
}

/// Checked changes, in the columns of the table's schema.
pub struct Rows<'a> {
    pub table: &'a Rc<TableInfo>,
    pub layout: &'a Layout,
    pub columns: &'a [Column<'a>],
    pub kinds: &'a [RowKind],
    /// A guess, for a row on average.
    pub row_size: usize,
}

pub struct BatchBuilder {
    table: Rc<TableInfo>,
    count: usize,
    /// Starts with room for the header.
    out: Output,
    arrow: Option<(Vec<Buffers>, Option<Codec>)>,
}

impl BatchBuilder {
    pub fn new(rows: &Rows) -> Self {
        let mut out = Output::default();
        out.zeros(if rows.table.has_key() { KV_HEADER_SIZE } else { LOG_HEADER_SIZE });
        let arrow = match rows.layout {
            Layout::Arrow(codec) => Some((rows.table.columns.iter().map(Buffers::new).collect(), *codec)),
            _ => None,
        };
        Self { table: rows.table.clone(), count: 0, out, arrow }
    }

    pub fn suits(&self, rows: &Rows) -> bool {
        self.table.schema_id == rows.table.schema_id
    }

    pub fn size(&self) -> usize {
        self.measure(Output::len)
    }

    pub fn memory(&self) -> usize {
        self.measure(Output::capacity) + size_of_val(self.columns())
    }

    fn measure(&self, size: fn(&Output) -> usize) -> usize {
        size(&self.out) + self.columns().iter().map(|column| column.measure(size)).sum::<usize>()
    }

    fn columns(&self) -> &[Buffers] {
        self.arrow.as_ref().map_or(&[], |(columns, _)| columns)
    }

    /// `picked` has indexes into `rows`.
    pub fn append(&mut self, rows: &Rows, picked: &[u32]) {
        self.count += picked.len();
        if let Some((columns, _)) = &mut self.arrow {
            return columns
                .iter_mut()
                .zip(rows.columns)
                .for_each(|(to, column)| arrow::gather(to, column, picked));
        }
        let out = &mut self.out;
        out.reserve(picked.len() * rows.row_size);
        for row in picked.iter().map(|&row| row as usize) {
            let start = out.len();
            out.put([0; 4]);
            if let Layout::Keyed { key, key_format, rows: format } = rows.layout {
                write_key(out, *key_format, rows.columns, key, row);
                // A key without a row is a delete.
                if rows.kinds[row] != RowKind::Delete {
                    format.write(out, rows.columns, row);
                }
            } else if let Layout::Rows(format) = rows.layout {
                out.put([APPEND_ONLY_RECORD]);
                format.write(out, rows.columns, row);
            }
            out.set(start, ((out.len() - start - 4) as u32).to_le_bytes());
        }
    }

    pub fn seal(self) -> SealedBatch {
        let Self { table, count, mut out, arrow } = self;
        if let Some((columns, codec)) = arrow {
            ipc::write(&mut out, &columns, &table.columns, count, codec);
        }
        // The magic byte, the offset and the time stay 0; the server sets the last two.
        let (length_at, crc_at, header_size) =
            if table.has_key() { (0, 5, KV_HEADER_SIZE) } else { (8, 21, LOG_HEADER_SIZE) };
        out.set(length_at, ((out.len() - length_at - 4) as u32).to_le_bytes());
        out.set(crc_at + 4, table.schema_id.to_le_bytes());
        if !table.has_key() {
            out.set(crc_at + 6, [APPEND_ONLY_BATCH]);
            out.set(crc_at + 7, (count as u32 - 1).to_le_bytes());
        }
        out.set(header_size - 4, (count as u32).to_le_bytes());
        SealedBatch { out, crc_at, writer_at: header_size - HEADER_TAIL_SIZE }
    }
}

#[inline(always)]
fn write_key(out: &mut Output, format: KeyFormat, columns: &[Column], key: &[usize], row: usize) {
    // Nearly all keys have a length of one byte, which saves moving them.
    let start = out.len();
    out.put([0]);
    format.write(out, columns, key, row);
    match out.len() - start - 1 {
        size @ ..0x80 => out.set(start, [size as u8]),
        _ => {
            out.truncate(start);
            format.write(out, columns, key, row);
            out.insert_length(start);
        }
    }
}

pub struct SealedBatch {
    out: Output,
    crc_at: usize,
    writer_at: usize,
}

impl SealedBatch {
    pub fn bytes(&self) -> &[u8] {
        self.out.bytes()
    }

    pub fn memory(&self) -> usize {
        self.out.capacity()
    }

    /// Completes the header. The checksum covers all that follows it.
    pub fn stamp(&mut self, writer: i64, sequence: i32) {
        self.out.set(self.writer_at, writer.to_le_bytes());
        self.out.set(self.writer_at + 8, sequence.to_le_bytes());
        self.out.set(self.crc_at, CRC_32C.checksum(&self.out.bytes()[self.crc_at + 4..]).to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::data::nested::tests::column;
    use crate::table::tests::table;

    #[test]
    fn a_delete_is_a_key_without_a_row() {
        let table = Rc::new(table(&["a", "p"], &["a"], json!({})));
        let columns = [["1", "2"], ["null", "4"], ["5", "6"]].map(|rows| column("INT", &rows));
        let kinds = [RowKind::Insert, RowKind::Delete];
        let rows = Rows {
            table: &table,
            layout: &table.layout().unwrap(),
            columns: &columns,
            kinds: &kinds,
            row_size: 1,
        };
        let mut builder = BatchBuilder::new(&rows);
        builder.append(&rows, &[0, 1]);
        let mut batch = builder.seal();
        batch.stamp(7, 9);
        let bytes = batch.bytes();
        assert_eq!(bytes[..5], [39, 0, 0, 0, 0]);
        assert_eq!(bytes[9..28], [1, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 2, 0, 0, 0]);
        assert_eq!(bytes[28..], [5, 0, 0, 0, 1, 1, 2, 1, 5, 2, 0, 0, 0, 1, 2]);
    }

    #[test]
    fn a_long_key_has_a_length_of_two_bytes() {
        let mut out = Output::default();
        write_key(
            &mut out,
            KeyFormat::Compacted,
            &[column("STRING", &[&format!("{:?}", "k".repeat(127))])],
            &[0],
            0,
        );
        assert_eq!((&out.bytes()[..4], out.len()), (&[0x80, 1, 127, b'k'][..], 130));
    }
}
