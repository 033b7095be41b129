//! What one schema means for a table's files: its columns, keys and folders.

use inlet_core::{Column, Error, Result, Table, TableName};
use inlet_store::Store;

use crate::format::binary_row::RowShape;
use crate::format::manifest::BucketId;
use crate::format::schema::{Field, Schema};
use crate::options::{DYNAMIC_BUCKETS, TableOptions};
use crate::partition;

pub const KEY_PREFIX: &str = "_KEY_";
pub const SEQUENCE_COLUMN: &str = "_SEQUENCE_NUMBER";
pub const KIND_COLUMN: &str = "_VALUE_KIND";
const OTHER_RESERVED_COLUMNS: [&str; 3] = ["_LEVEL", "rowkind", "_ROW_ID"];

#[derive(Debug)]
pub struct Layout {
    /// The table's folder.
    pub store: Store,
    pub schema: Schema,
    pub options: TableOptions,
    pub columns: Vec<Column>,
    /// The primary key without the partition columns: files are sorted by it.
    pub key: RowShape,
    pub bucket_key: RowShape,
    pub partition: RowShape,
}

impl Layout {
    pub fn new(store: Store, schema: Schema) -> Result<Self> {
        let options = TableOptions::parse(&schema.options)?;
        let columns = schema.fields.iter().map(Field::column).collect::<Result<Vec<_>>>()?;
        let key_names: Vec<_> = schema
            .primary_keys
            .iter()
            .filter(|name| !schema.partition_keys.contains(name))
            .cloned()
            .collect();
        check_keys(&schema, &key_names, &options)?;
        let shape = |names: &[String]| {
            let find = |name: &String| {
                let index = columns.iter().position(|column| column.name == *name);
                index
                    .map(|index| (index, columns[index].data_type))
                    .ok_or_else(|| Error::fatal(format!("the key `{name}` isn't a column")))
            };
            names.iter().map(find).collect::<Result<_>>().map(|(columns, types)| RowShape { columns, types })
        };
        let key = shape(&key_names)?;
        let bucket_key =
            if options.bucket_key.is_empty() { key.clone() } else { shape(&options.bucket_key)? };
        let partition = shape(&schema.partition_keys)?;
        partition.columns.iter().try_for_each(|&index| partition::check_type(&columns[index], &options))?;
        columns.iter().try_for_each(check_name)?;
        Ok(Self { store, schema, options, columns, key, bucket_key, partition })
    }

    pub fn for_writing(store: Store, schema: Schema) -> Result<Self> {
        let layout = Self::new(store, schema)?;
        layout.options.check_writable(&layout.schema.options)?;
        Ok(layout)
    }

    pub fn describe(&self, name: &TableName) -> Table {
        let mut table = Table::new(name.clone(), self.columns.clone(), Vec::new());
        table.primary_key =
            self.schema.primary_keys.iter().filter_map(|key| table.column_index(key)).collect();
        Table {
            partition_keys: self.partition.columns.clone(),
            comment: self.schema.comment.clone().filter(|text| !text.is_empty()),
            ..table
        }
    }

    /// The path of a bucket's file, within the table's folder.
    pub fn file_path(&self, bucket: &BucketId, name: &str) -> Result<String> {
        Ok(format!("{}bucket-{}/{name}", partition::folder(self, &bucket.partition)?, bucket.number))
    }
}

fn check_keys(schema: &Schema, key: &[String], options: &TableOptions) -> Result<()> {
    let refuse = |problem: &str, fix: &str| Err(Error::definition(problem).with_fix(fix));
    let repeats =
        |names: &[String]| names.iter().enumerate().any(|(index, name)| names[..index].contains(name));
    if schema.primary_keys.is_empty() {
        return refuse(
            "a table without a primary key isn't supported yet",
            "give it a primary key, or leave it out",
        );
    }
    if repeats(&schema.primary_keys) || repeats(&schema.partition_keys) || repeats(&options.bucket_key) {
        return refuse("a key names the same column twice", "name each column once");
    }
    if !schema.partition_keys.iter().all(|name| schema.primary_keys.contains(name)) {
        return refuse(
            "a primary key that leaves out a partition column isn't supported yet",
            "add the partition columns to the primary key",
        );
    }
    if key.is_empty() {
        return refuse(
            "every column of the primary key is a partition column, so a partition could hold one row",
            "partition by other columns",
        );
    }
    if !options.bucket_key.is_empty() && options.buckets == DYNAMIC_BUCKETS {
        return refuse(
            "`bucket-key` needs a fixed number of buckets",
            "set `bucket`, or remove `bucket-key`",
        );
    }
    if !options.bucket_key.iter().all(|name| key.contains(name)) {
        let fix = format!("choose among: {}", key.join(", "));
        return refuse("`bucket-key` may name only primary-key columns that aren't partition columns", &fix);
    }
    Ok(())
}

fn check_name(column: &Column) -> Result<()> {
    let name = column.name.as_str();
    if name.starts_with(KEY_PREFIX)
        || [SEQUENCE_COLUMN, KIND_COLUMN].contains(&name)
        || OTHER_RESERVED_COLUMNS.contains(&name)
    {
        return Err(Error::definition(format!("Paimon reserves the column name `{name}`"))
            .with_fix("list the columns in a projection, and rename this one with AS"));
    }
    Ok(())
}
