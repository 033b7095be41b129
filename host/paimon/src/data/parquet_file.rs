//! Encodes batches into one Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use inlet_store::NewFile;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::int96;

/// A row group is held in memory until it's complete.
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

pub struct ParquetFile {
    file: SerializedFileWriter<NewFile>,
    encoders: ArrowRowGroupWriterFactory,
    /// Empty between row groups.
    columns: Vec<ArrowColumnWriter>,
    rows_in_group: usize,
}

impl ParquetFile {
    pub fn new(file: NewFile, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        // This one writes nothing: it lends its schema and its encoders.
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let (model, encoders) =
            ArrowWriter::try_new_with_options(std::io::sink(), schema, options)?.into_serialized_writer()?;
        let schema = int96::revealed(&model.schema_descr().root_schema_ptr())?;
        let file = SerializedFileWriter::new(file, schema, Arc::clone(model.properties()))?;
        Ok(Self { file, encoders, columns: Vec::new(), rows_in_group: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.columns.is_empty() {
            self.columns = self.encoders.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut columns = self.columns.iter_mut();
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            compute_leaves(field, values)?
                .iter()
                .zip(&mut columns)
                .try_for_each(|(leaf, column)| column.write(leaf))?;
        }
        self.rows_in_group += batch.num_rows();
        if self.buffered() >= ROW_GROUP_BYTES || self.rows_in_group >= ROW_GROUP_ROWS {
            self.end_row_group()?;
        }
        Ok(())
    }

    /// An estimate, while it's open.
    pub fn size(&self) -> usize {
        self.file.bytes_written() + self.buffered()
    }

    /// The file is then still to be made durable.
    pub fn finish(&mut self) -> Result<(ParquetMetaData, &mut NewFile)> {
        if !self.columns.is_empty() {
            self.end_row_group()?;
        }
        Ok((self.file.finish()?, self.file.inner_mut()))
    }

    fn buffered(&self) -> usize {
        self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn end_row_group(&mut self) -> Result<()> {
        let leaves = self.file.schema_descr().columns().to_vec();
        let mut group = self.file.next_row_group()?;
        for (column, leaf) in self.columns.drain(..).zip(leaves) {
            let mut chunk = column.close()?;
            if leaf.physical_type() == Physical::INT96 {
                let closed = chunk.close_mut();
                closed.metadata = int96::reveal_chunk(&closed.metadata, leaf)?;
                closed.column_index = None;
            }
            chunk.append_to_row_group(&mut group)?;
        }
        self.rows_in_group = 0;
        group.close().map(drop)
    }
}
