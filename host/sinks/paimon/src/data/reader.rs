//! Reads one data file, whichever schema and format it was written with.

use arrow::array::{ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch, new_null_array};
use inlet_core::{Context, DataType, Error, ErrorKind, Result, Within};
use roaring::RoaringBitmap;

use super::Records;
use super::decoders::{self, Batches};
use super::forms::{self, Form};
use crate::format::deletion_vectors::RowSets;
use crate::format::field_type::FieldType;
use crate::format::manifest::DataFile;
use crate::format::schema::Schema;
use crate::layout::{KIND_COLUMN, Layout, SEQUENCE_COLUMN};

/// What to read of a file. The default is all of it.
#[derive(Default, Clone)]
pub struct Extent<'a> {
    /// The file's, when it may not be published yet.
    pub schema: Option<&'a Schema>,
    /// Then the records have these columns alone, and no true sequence numbers or kinds.
    pub columns: Option<&'a [usize]>,
    pub rows: Option<RoaringBitmap>,
}

impl Extent<'_> {
    pub fn without(masks: &RowSets, file: &DataFile) -> Self {
        Self { rows: masks.get(&file.name).map(|mask| file.all_rows() - mask), ..Self::default() }
    }
}

pub struct FileReader {
    batches: Batches,
    /// For each column, its type, and its name and type in the file if it existed then.
    columns: Vec<(FieldType, Option<(String, FieldType)>)>,
    has_kinds: bool,
    description: String,
}

impl FileReader {
    pub fn open(layout: &Layout, file: &DataFile, extent: Extent<'_>) -> Result<Self> {
        let older = (extent.schema.is_none() && file.schema_id != layout.schema.id)
            .then(|| Schema::read(&layout.store, file.schema_id))
            .transpose()?;
        let schema = extent.schema.or(older.as_ref()).unwrap_or(&layout.schema);
        let path = layout.file_path(&file.bucket, &file.name)?;
        let description = layout.store.describe(&path);
        // Columns are matched by id, so that renames don't matter.
        let locate = |wanted: &FieldType| {
            let field = schema.fields.iter().find(|field| field.id == wanted.id);
            Ok((
                wanted.clone(),
                field.map(|field| field.field_type().map(|old| (field.name.clone(), old))).transpose()?,
            ))
        };
        let columns: Result<Vec<_>> = match extent.columns {
            Some(indexes) => indexes.iter().map(|&index| locate(&layout.types[index])).collect(),
            None => layout.types.iter().map(locate).collect(),
        };
        let columns = columns.within(|| &description)?;
        let has_kinds = layout.has_key() && extent.columns.is_none();
        // The key columns repeat some of the table's, and not every writer stores them.
        let mut names: Vec<_> =
            columns.iter().filter_map(|(_, stored)| Some(stored.as_ref()?.0.as_str())).collect();
        names.extend(has_kinds.then_some([SEQUENCE_COLUMN, KIND_COLUMN]).into_iter().flatten());
        let batches = decoders::open(&layout.store, &path, file, &names, extent.rows).map_err(|error| {
            let is_gone =
                error.kind() == ErrorKind::Fatal && layout.store.exists(&path).is_ok_and(|exists| !exists);
            as_damage(if is_gone { Error::fatal("the file is gone") } else { error }).within(&description)
        })?;
        Ok(Self { batches, columns, has_kinds, description })
    }

    /// Never gives an empty batch.
    pub fn next(&mut self) -> Result<Option<Records>> {
        let batch = self.batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let batch = batch.transpose().context(|| &self.description).map_err(as_damage)?;
        batch.map(|batch| self.to_records(&batch)).transpose().within(|| &self.description)
    }

    fn to_records(&self, batch: &RecordBatch) -> Result<Records> {
        let rows = batch.num_rows();
        let column = |name: &str, from: &FieldType, to: &FieldType| -> Result<ArrayRef> {
            let values = batch.column_by_name(name).ok_or_else(|| Error::fatal("it's missing"));
            values
                .and_then(|values| forms::convert(values, from, to, Form::Held))
                .within(|| format!("the column `{name}`"))
        };
        let columns = self.columns.iter().map(|(wanted, stored)| match stored {
            Some((name, stored)) => column(name, stored, wanted),
            None => Ok(new_null_array(&forms::arrow_type(wanted, Form::Held), rows)),
        });
        let columns = columns.collect::<Result<_>>()?;
        if !self.has_kinds {
            return Ok(Records {
                columns,
                sequences: Int64Array::from(vec![0; rows]),
                kinds: Int8Array::from(vec![0; rows]),
            });
        }
        let own = |name, data_type| {
            column(name, &FieldType::scalar(0, data_type), &FieldType::scalar(0, data_type))
        };
        Ok(Records {
            columns,
            sequences: own(SEQUENCE_COLUMN, DataType::BigInt)?.as_primitive().clone(),
            kinds: own(KIND_COLUMN, DataType::TinyInt)?.as_primitive().clone(),
        })
    }
}

fn as_damage(error: Error) -> Error {
    match (error.kind(), error.fix()) {
        (ErrorKind::Fatal, None) => crate::format::replaceable(error),
        _ => error,
    }
}
