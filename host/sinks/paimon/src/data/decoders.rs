//! A file's batches as its format's library gives them: Parquet, or another writer's ORC or Avro.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType as ArrowType, FieldRef, Schema};
use arrow::error::ArrowError;
use bytes::Bytes;
use inlet_core::{Error, Result};
use inlet_store::Store;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, RowSelection,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescriptor;
use roaring::RoaringBitmap;
use serde_json::json;

use super::forms::NANOS;
use super::remote_chunks::RemoteChunks;
use super::{SLICE_ROWS, int96};
use crate::data::zstd_pages::Chunks;
use crate::format::manifest::DataFile;
use crate::layout::KIND_COLUMN;

const BATCH_BYTES: i64 = 1 << 20;
/// Such a file is read at once, so that a merge of very many needs no descriptor for each.
const SMALL_FILE_BYTES: i64 = 256 << 10;
const FEW_COLUMNS: usize = 4;
/// Without statistics to tell how large the rows are.
const FOREIGN_BATCH_ROWS: usize = 1024;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

/// The batches have at least the named columns, and only the given rows.
pub fn open(
    store: &Store,
    path: &str,
    file: &DataFile,
    names: &[&str],
    rows: Option<RoaringBitmap>,
) -> Result<Batches> {
    match file.name.rsplit('.').next() {
        Some("parquet") if file.size <= SMALL_FILE_BYTES => {
            parquet(Bytes::from(store.read(path)?), names, rows).map_err(Error::fatal)
        }
        Some("parquet") => {
            // Only a lookup leaves the kinds out, and it reads just the key.
            let is_mostly_read =
                rows.is_none() && (names.contains(&KIND_COLUMN) || names.len() > FEW_COLUMNS);
            match store.open_sparse(path, file.size as u64, is_mostly_read)? {
                Some(file) => parquet(RemoteChunks(Arc::new(file)), names, rows).map_err(Error::fatal),
                None => parquet(store.open(path)?, names, rows).map_err(Error::fatal),
            }
        }
        Some("orc") => Ok(keep(orc(store.open(path)?, names).map_err(Error::fatal)?, rows)),
        Some("avro") => Ok(keep(avro(store.open(path)?).map_err(Error::fatal)?, rows)),
        _ => Err(Error::fatal("data files in other formats than Parquet, ORC and Avro aren't supported yet")),
    }
}

fn parquet<R: ChunkReader + 'static>(
    file: R,
    names: &[&str],
    rows: Option<RoaringBitmap>,
) -> parquet::errors::Result<Batches> {
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_offset_index_policy(if rows.is_some() {
            PageIndexPolicy::Optional
        } else {
            PageIndexPolicy::Skip
        });
    let mut metadata = ArrowReaderMetadata::load(&file, options.clone())?;
    let schema = metadata.parquet_schema();
    if schema.columns().iter().any(|leaf| leaf.physical_type() == Physical::INT96) {
        let disguised = SchemaDescriptor::new(int96::disguised(&schema.root_schema_ptr())?);
        metadata = ArrowReaderMetadata::load(&file, options.with_parquet_schema(Arc::new(disguised)))?;
    }
    let fields = metadata.schema().fields().iter().enumerate();
    let names: HashSet<_> = names.iter().copied().collect();
    let needed = fields.filter(|(_, field)| names.contains(field.name().as_str())).map(|(index, _)| index);
    let projection = ProjectionMask::roots(metadata.parquet_schema(), needed);
    let (total, batch_rows) =
        (metadata.metadata().file_metadata().num_rows(), batch_rows(metadata.metadata()));
    let selection = rows.map(|rows| {
        let mut rows = rows.iter();
        let ranges = std::iter::from_fn(|| rows.next_range())
            .map(|run| *run.start() as usize..*run.end() as usize + 1);
        RowSelection::from_consecutive_ranges(ranges, total as usize)
    });
    let levels = parquet_to_arrow_field_levels(metadata.parquet_schema(), projection, None)?;
    let chunks = Chunks { file: Arc::new(file), metadata: metadata.metadata().clone() };
    // Each column's reader makes room for a whole batch.
    let batch_rows = batch_rows.min(total.max(1) as usize);
    Ok(Box::new(ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch_rows, selection)?))
}

/// Fewer rows at a time when they're large.
fn batch_rows(metadata: &ParquetMetaData) -> usize {
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    // However well they're encoded, values take a few bytes each in memory.
    let size = |chunk: &ColumnChunkMetaData| {
        chunk
            .uncompressed_size()
            .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
            .max(4 * chunk.num_values())
    };
    (BATCH_BYTES * metadata.file_metadata().num_rows() / chunks.map(size).sum::<i64>().max(1))
        .clamp(1, SLICE_ROWS as i64) as usize
}

/// Paimon 0.8 makes the row itself nullable, which arrow-avro refuses. As the only field of a record, it has the
/// same bytes, so the header is given that schema.
fn avro(file: File) -> Result<Batches, Box<dyn std::error::Error>> {
    const SCHEMA: &str = "avro.schema";
    let (mut file, mut header) = (BufReader::new(file), vec![0; 4]);
    file.read_exact(&mut header)?;
    let properties_type = apache_avro::Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#)?;
    let mut properties = GenericDatumReader::builder(&properties_type).build()?.read_value(&mut file)?;
    if let Value::Map(properties) = &mut properties
        && let Some(Value::Bytes(schema)) = properties.get_mut(SCHEMA)
    {
        let field = json!({"name": "row", "type": serde_json::from_slice::<serde_json::Value>(schema)?});
        *schema = serde_json::to_vec(&json!({"type": "record", "name": "inlet_wrapper", "fields": [field]}))?;
    }
    GenericDatumWriter::builder(&properties_type).build()?.write_value(&mut header, properties)?;
    let builder = arrow_avro::reader::ReaderBuilder::new().with_batch_size(FOREIGN_BATCH_ROWS);
    let unwrap = |batch: RecordBatch| {
        let row = batch
            .column(0)
            .as_struct_opt()
            .ok_or(ArrowError::SchemaError("its rows aren't records".into()))?;
        RecordBatch::try_new(Arc::new(Schema::new(row.fields().clone())), row.columns().to_vec())
    };
    Ok(Box::new(builder.build(Cursor::new(header).chain(file))?.map(move |batch| batch.and_then(unwrap))))
}

fn orc(file: File, names: &[&str]) -> orc_rust::error::Result<Batches> {
    let builder = orc_rust::ArrowReaderBuilder::try_new(file)?;
    let projection =
        orc_rust::projection::ProjectionMask::named_roots(builder.file_metadata().root_data_type(), names);
    let builder = builder.with_projection(projection).with_batch_size(FOREIGN_BATCH_ROWS);
    let schema = Schema::new(builder.schema().fields().iter().map(with_wide_timestamps).collect::<Vec<_>>());
    Ok(Box::new(builder.with_schema(Arc::new(schema)).build()))
}

fn with_wide_timestamps(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        ArrowType::Timestamp(..) => NANOS,
        ArrowType::List(element) => ArrowType::List(with_wide_timestamps(element)),
        ArrowType::Map(entry, is_sorted) => ArrowType::Map(with_wide_timestamps(entry), *is_sorted),
        ArrowType::Struct(fields) => ArrowType::Struct(fields.iter().map(with_wide_timestamps).collect()),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn keep(batches: Batches, rows: Option<RoaringBitmap>) -> Batches {
    let Some(rows) = rows else { return batches };
    let mut next = 0;
    Box::new(batches.map(move |batch| {
        let batch = batch?;
        let positions = next..next + batch.num_rows() as u32;
        next = positions.end;
        filter_record_batch(
            &batch,
            &BooleanArray::from(positions.map(|row| rows.contains(row)).collect::<Vec<_>>()),
        )
    }))
}
