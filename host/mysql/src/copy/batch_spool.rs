//! Batches that wait in a temporary file.

use std::io::{BufReader, Seek};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt8Array};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, UInt8Type};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use inlet_core::{ChangeBatch, Context, Result, RowKind, Table};
use tempfile::SpooledTempFile;

use crate::binlog::spool::trouble;

const IN_MEMORY: usize = 1 << 20;

pub struct BatchSpool {
    table: Arc<Table>,
    /// The rows' kinds and commit times, then the table's columns.
    schema: SchemaRef,
    writer: StreamWriter<SpooledTempFile>,
}

impl BatchSpool {
    pub fn new(table: Arc<Table>) -> Result<Self> {
        let types = table.columns.iter().map(|column| column.data_type.arrow());
        let types = [DataType::UInt8, DataType::Int64].into_iter().chain(types);
        let schema = Arc::new(Schema::new(types.map(|each| Field::new("", each, true)).collect::<Vec<_>>()));
        let writer = StreamWriter::try_new(SpooledTempFile::new(IN_MEMORY), &schema)?;
        Ok(Self { table, schema, writer })
    }

    pub fn push(&mut self, batch: ChangeBatch) -> Result<()> {
        let kinds: ArrayRef =
            Arc::new(UInt8Array::from_iter_values(batch.kinds.iter().map(|&kind| kind as u8)));
        let columns =
            [kinds, Arc::new(Int64Array::from(batch.commit_times))].into_iter().chain(batch.columns);
        self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns.collect())?).context(trouble)
    }

    pub fn read(self, origin: Arc<str>) -> Result<impl Iterator<Item = Result<ChangeBatch>>> {
        let mut file = self.writer.into_inner().context(trouble)?;
        file.rewind().context(trouble)?;
        Ok(StreamReader::try_new(BufReader::new(file), None)?.map(move |stored| {
            let stored = stored.context(trouble)?;
            let kinds = stored.column(0).as_primitive::<UInt8Type>().values();
            Ok(ChangeBatch {
                table: self.table.clone(),
                columns: stored.columns()[2..].to_vec(),
                kinds: kinds.iter().copied().filter_map(RowKind::from_number).collect(),
                places: vec![0; stored.num_rows()],
                commit_times: stored.column(1).as_primitive::<Int64Type>().values().to_vec(),
                origin: origin.clone(),
            })
        }))
    }
}
