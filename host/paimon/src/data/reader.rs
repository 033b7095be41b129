//! Reads one data file, whichever schema it was written with.

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{Int8Type, Int64Type};
use inlet_core::{Column, Context, DataType, Error, Result, Within};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ParquetMetaData;

use super::file_schema::from_stored;
use super::retype::read_as;
use super::{Records, SLICE_ROWS};
use crate::format::manifest::DataFile;
use crate::format::schema::Schema;
use crate::layout::{KIND_COLUMN, Layout, SEQUENCE_COLUMN};

const BATCH_BYTES: i64 = 1 << 20;

pub struct FileReader {
    parquet: ParquetRecordBatchReader,
    /// For each of the table's columns, its type, and how the file has it if it existed then.
    columns: Vec<(DataType, Option<Column>)>,
    description: String,
}

impl FileReader {
    pub fn open(layout: &Layout, file: &DataFile) -> Result<Self> {
        let older = (file.schema_id != layout.schema.id)
            .then(|| Schema::read(&layout.store, file.schema_id))
            .transpose()?;
        Self::written_with(older.as_ref().unwrap_or(&layout.schema), layout, file)
    }

    /// `schema` is the file's.
    pub fn written_with(schema: &Schema, layout: &Layout, file: &DataFile) -> Result<Self> {
        let path = layout.file_path(&file.bucket, &file.name)?;
        let description = layout.store.describe(&path);
        if !file.name.ends_with(".parquet") {
            return Err(Error::fatal(format!(
                "{description}: data files in other formats than Parquet aren't supported yet"
            )));
        }
        let columns = stored_columns(layout, schema).within(|| &description)?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder =
            ParquetRecordBatchReaderBuilder::try_new_with_options(layout.store.open(&path)?, options)
                .context(|| &description)?;
        // The key columns repeat some of the table's, and not every writer stores them.
        let is_needed = |name: &str| {
            [SEQUENCE_COLUMN, KIND_COLUMN].contains(&name)
                || columns.iter().any(|(_, stored)| stored.as_ref().is_some_and(|stored| stored.name == name))
        };
        let needed =
            builder.schema().fields().iter().enumerate().filter(|(_, field)| is_needed(field.name()));
        let projection = ProjectionMask::roots(builder.parquet_schema(), needed.map(|(index, _)| index));
        let rows = batch_rows(builder.metadata());
        let parquet =
            builder.with_projection(projection).with_batch_size(rows).build().context(|| &description)?;
        Ok(Self { parquet, columns, description })
    }

    pub fn next(&mut self) -> Result<Option<Records>> {
        let batch = self.parquet.next().transpose().context(|| &self.description)?;
        batch.map(|batch| self.to_records(&batch)).transpose().within(|| &self.description)
    }

    fn to_records(&self, batch: &RecordBatch) -> Result<Records> {
        let column = |name: &str, data_type| -> Result<ArrayRef> {
            from_stored(
                batch
                    .column_by_name(name)
                    .ok_or_else(|| Error::fatal(format!("the column `{name}` is missing")))?,
                data_type,
            )
        };
        let columns = self.columns.iter().map(|(data_type, stored)| match stored {
            Some(stored) => read_as(&column(&stored.name, stored.data_type)?, stored.data_type, *data_type)
                .within(|| format!("the column `{}`", stored.name)),
            None => Ok(new_null_array(&data_type.arrow(), batch.num_rows())),
        });
        Ok(Records {
            columns: columns.collect::<Result<_>>()?,
            sequences: column(SEQUENCE_COLUMN, DataType::BigInt)?.as_primitive::<Int64Type>().clone(),
            kinds: column(KIND_COLUMN, DataType::TinyInt)?.as_primitive::<Int8Type>().clone(),
        })
    }
}

/// Columns are matched by id, so that renames don't matter.
fn stored_columns(layout: &Layout, schema: &Schema) -> Result<Vec<(DataType, Option<Column>)>> {
    let stored = |column: &Column| {
        let field = schema.fields.iter().find(|field| field.id == column.id);
        Ok((column.data_type, field.map(|field| field.column()).transpose()?))
    };
    layout.columns.iter().map(stored).collect()
}

/// Fewer rows at a time when they're large.
fn batch_rows(metadata: &ParquetMetaData) -> usize {
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    let bytes: i64 = chunks
        .map(|chunk| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)))
        .sum();
    (BATCH_BYTES * metadata.file_metadata().num_rows() / bytes.max(1)).clamp(1, SLICE_ROWS as i64) as usize
}
