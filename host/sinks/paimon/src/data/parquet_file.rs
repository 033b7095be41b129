//! Encodes batches into one Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use inlet_store::NewFile;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::int96;

/// A row group is held in memory until it's complete.
const ROW_GROUP_BYTES: usize = 16 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// An encoder takes over 100 kB whatever its rows. The columns after these wait as they are, and are encoded in turns.
const COLUMNS_AT_ONCE: usize = 128;

pub struct ParquetFile {
    file: SerializedFileWriter<Box<dyn NewFile>>,
    schema: SchemaRef,
    /// For the first columns. Empty between row groups.
    encoders: Vec<ArrowColumnWriter>,
    /// The row group's batches, with the other columns.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    rows_in_group: usize,
}

impl ParquetFile {
    pub fn new(file: Box<dyn NewFile>, schema: SchemaRef, properties: WriterProperties) -> Result<Self> {
        let stored = int96::revealed(&ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr())?;
        let file = SerializedFileWriter::new(file, stored, Arc::new(properties))?;
        Ok(Self {
            file,
            schema,
            encoders: Vec::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            rows_in_group: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.encoders.is_empty() {
            self.encoders = encoders(&self.schema, 0, self.file.properties())?;
        }
        encode(batch, 0, &mut self.encoders)?;
        if batch.num_columns() > COLUMNS_AT_ONCE {
            let rest = batch.project(&Vec::from_iter(COLUMNS_AT_ONCE..batch.num_columns()))?;
            self.waiting_bytes += rest.get_array_memory_size();
            self.waiting.push(rest);
        }
        self.rows_in_group += batch.num_rows();
        if self.encoded_bytes() + self.waiting_bytes >= ROW_GROUP_BYTES
            || self.rows_in_group >= ROW_GROUP_ROWS
        {
            self.end_row_group()?;
        }
        Ok(())
    }

    /// An estimate, while it's open.
    pub fn size(&self) -> usize {
        self.file.bytes_written() + self.encoded_bytes()
    }

    /// The file is then still to be made durable.
    pub fn finish(&mut self) -> Result<(ParquetMetaData, &mut Box<dyn NewFile>)> {
        if !self.encoders.is_empty() {
            self.end_row_group()?;
        }
        Ok((self.file.finish()?, self.file.inner_mut()))
    }

    fn encoded_bytes(&self) -> usize {
        self.encoders.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn end_row_group(&mut self) -> Result<()> {
        let (mut leaves, properties) =
            (self.file.schema_descr().columns().to_vec().into_iter(), self.file.properties().clone());
        let mut group = self.file.next_row_group()?;
        for first in (0..self.schema.fields().len()).step_by(COLUMNS_AT_ONCE) {
            if first > 0 {
                self.encoders = encoders(&self.schema, first, &properties)?;
                self.waiting
                    .iter()
                    .try_for_each(|batch| encode(batch, first - COLUMNS_AT_ONCE, &mut self.encoders))?;
            }
            for (encoder, leaf) in self.encoders.drain(..).zip(&mut leaves) {
                let mut chunk = encoder.close()?;
                if leaf.physical_type() == Physical::INT96 {
                    let closed = chunk.close_mut();
                    closed.metadata = int96::reveal_chunk(&closed.metadata, leaf)?;
                    closed.column_index = None;
                }
                chunk.append_to_row_group(&mut group)?;
            }
        }
        (self.waiting, self.waiting_bytes, self.rows_in_group) = (Vec::new(), 0, 0);
        group.close().map(drop)
    }
}

/// For one turn's columns, from `first` on.
fn encoders(
    schema: &Schema,
    first: usize,
    properties: &Arc<WriterProperties>,
) -> Result<Vec<ArrowColumnWriter>> {
    let part =
        Schema::new(schema.fields().iter().skip(first).take(COLUMNS_AT_ONCE).cloned().collect::<Vec<_>>());
    // This one writes nothing: it only lends its encoders.
    let stored = ArrowSchemaConverter::new().convert(&part)?.root_schema_ptr();
    let model = SerializedFileWriter::new(std::io::sink(), stored, properties.clone())?;
    ArrowRowGroupWriterFactory::new(&model, Arc::new(part)).create_column_writers(0)
}

fn encode(batch: &RecordBatch, first: usize, encoders: &mut [ArrowColumnWriter]) -> Result<()> {
    let mut encoders = encoders.iter_mut();
    for (field, values) in
        batch.schema_ref().fields().iter().zip(batch.columns()).skip(first).take(COLUMNS_AT_ONCE)
    {
        compute_leaves(field, values)?
            .iter()
            .zip(&mut encoders)
            .try_for_each(|(leaf, encoder)| encoder.write(leaf))?;
    }
    Ok(())
}
