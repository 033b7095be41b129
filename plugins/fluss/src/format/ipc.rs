//! One Arrow IPC message that holds a record batch. Fluss sends no schema with it.

use std::borrow::Cow;

use crate::data::{Buffers, Output};
use crate::table::{Field, Kind};

/// The codec that a table declares. A server that projects columns labels the batch with it, whatever the batch
/// said. So a batch must name it too, and mark each of its buffers as left uncompressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Lz4 = 0,
    Zstd = 1,
}

const UNCOMPRESSED: i64 = -1;
/// Where the metadata's first vector starts; its tables have a fixed size.
const TABLES_SIZE: usize = 96;

#[derive(Default)]
struct Parts<'a> {
    /// Rows and NULLs of each column, parents first.
    nodes: Vec<[usize; 2]>,
    buffers: Vec<Cow<'a, [u8]>>,
}

impl<'a> Parts<'a> {
    fn add(&mut self, column: &'a Buffers, field: &Field) {
        self.nodes.push([column.rows, column.nulls]);
        self.buffers.push(column.validity.bytes().into());
        if matches!(field.kind, Kind::Char(_) | Kind::String | Kind::Bytes | Kind::Array | Kind::Map) {
            self.buffers.push(column.offsets.bytes().into());
        }
        if !field.kind.is_nested() {
            self.buffers.push(column.values.bytes().into());
        }
        if field.kind == Kind::Map {
            // In Arrow, a struct of entries lies between a map and its keys and values.
            let entries = column.children[0].rows;
            self.nodes.push([entries, 0]);
            self.buffers.push(vec![u8::MAX; entries.div_ceil(8)].into());
        }
        column.children.iter().zip(&field.children).for_each(|(child, field)| self.add(child, field));
    }
}

pub fn write(out: &mut Output, columns: &[Buffers], fields: &[Field], rows: usize, codec: Option<Codec>) {
    let mut parts = Parts::default();
    columns.iter().zip(fields).for_each(|(column, field)| parts.add(column, field));
    let (mut spans, mut body_size) = (Vec::new(), 0);
    for buffer in &parts.buffers {
        let size = buffer.len() + if codec.is_some() { 8 } else { 0 };
        spans.push([body_size, size]);
        body_size += size.next_multiple_of(8);
    }
    let metadata_size = TABLES_SIZE + 16 * (1 + parts.nodes.len() + spans.len());
    out.reserve(8 + metadata_size + body_size + 8);
    out.put([u8::MAX; 4]);
    out.put((metadata_size as u32).to_le_bytes());
    write_tables(out, rows, body_size, parts.nodes.len(), codec);
    for pairs in [&parts.nodes, &spans] {
        // The padding before the count aligns the pairs.
        out.put([0; 4]);
        out.put((pairs.len() as u32).to_le_bytes());
        pairs.iter().flatten().for_each(|&number| out.put((number as u64).to_le_bytes()));
    }
    for buffer in &parts.buffers {
        if codec.is_some() {
            out.put(if buffer.is_empty() { 0 } else { UNCOMPRESSED }.to_le_bytes());
        }
        out.extend(buffer);
        out.zeros(buffer.len().next_multiple_of(8) - buffer.len());
    }
}

/// The FlatBuffers tables. A vtable has its own size, its table's, and each field's place. A table starts with
/// the distance back to its vtable, and refers to others by the distance ahead.
fn write_tables(out: &mut Output, rows: usize, body_size: usize, node_count: usize, codec: Option<Codec>) {
    let shorts = |out: &mut Output, numbers: &[u16]| numbers.iter().for_each(|n| out.put(n.to_le_bytes()));
    let ints =
        |out: &mut Output, numbers: &[usize]| numbers.iter().for_each(|&n| out.put((n as u32).to_le_bytes()));
    let (version_5, record_batch) = (4, 3);
    let (nodes_at, buffers_at) = (TABLES_SIZE + 4, TABLES_SIZE + 12 + 16 * node_count);

    ints(out, &[16]);
    // At 4, `Message`: version, header type, header, body length.
    shorts(out, &[12, 24, 4, 6, 8, 16]);
    ints(out, &[12]);
    shorts(out, &[version_5, record_batch]);
    ints(out, &[56 - 24, 0, body_size, 0]);
    // At 40, `RecordBatch`: length, nodes, buffers, compression.
    shorts(out, &[12, 24, 16, 4, 8, if codec.is_some() { 12 } else { 0 }, 0, 0]);
    ints(out, &[16, nodes_at - 60, buffers_at - 64, 88 - 68, rows, 0]);
    // At 80, `BodyCompression`: codec.
    shorts(out, &[6, 8, 4, 0]);
    ints(out, &[8, codec.map_or(0, |codec| codec as usize)]);
}
