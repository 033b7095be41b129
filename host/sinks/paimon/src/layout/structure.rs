//! What follows from a schema's columns, keys and options. Tables that are alike, as shards are, share it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use inlet_core::{Column, Result, encode_state};
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use super::{Buckets, rules, shape_of};
use crate::engine::Engine;
use crate::format::binary_row::RowShape;
use crate::format::field_type::FieldType;
use crate::format::schema::{Field, Schema};
use crate::options::{DYNAMIC_BUCKETS, POSTPONED, TableOptions};
use crate::partition;

/// By a hash of all that they follow from.
static IN_USE: LazyLock<Mutex<HashMap<u128, Weak<Structure>>>> = LazyLock::new(Mutex::default);

#[derive(Debug)]
pub struct Structure {
    pub(super) fields: Arc<[Field]>,
    pub options: TableOptions,
    pub columns: Vec<Column>,
    /// One for each column.
    pub types: Vec<FieldType>,
    pub primary_key: RowShape,
    /// The primary key without the partition columns: files are sorted by it.
    pub key: RowShape,
    pub bucket_key: RowShape,
    pub partition: RowShape,
    pub buckets: Buckets,
    pub engine: Engine,
}

impl Structure {
    pub(super) fn shared(schema: &Schema) -> Result<Arc<Self>> {
        let Schema { fields, primary_keys, partition_keys, options, .. } = schema;
        let hash = XxHash3_128::oneshot(&encode_state(&(fields, primary_keys, partition_keys, options))?);
        if let Some(structure) = IN_USE.lock().get(&hash).and_then(Weak::upgrade) {
            return Ok(structure);
        }
        let (structure, mut in_use) = (Arc::new(Self::new(schema)?), IN_USE.lock());
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, structure| structure.strong_count() > 0);
            let live = in_use.len();
            in_use.reserve(live);
        }
        in_use.insert(hash, Arc::downgrade(&structure));
        Ok(structure)
    }

    fn new(schema: &Schema) -> Result<Self> {
        let options = TableOptions::parse(&schema.options)?;
        let columns = schema.fields.iter().map(Field::column).collect::<Result<Vec<_>>>()?;
        let types = schema.fields.iter().map(Field::field_type).collect::<Result<_>>()?;
        let (primary, partitions) = (&schema.primary_keys, &schema.partition_keys);
        let key_names: Vec<_> = primary.iter().filter(|name| !partitions.contains(name)).cloned().collect();
        rules::check_keys(schema, &key_names, &options)?;
        let shape = |names: &[String], subject| shape_of(&columns, names, subject);
        let key = shape(&key_names, "the primary key")?;
        let bucket_key = if options.bucket_key.is_empty() {
            key.clone()
        } else {
            shape(&options.bucket_key, "`bucket-key`")?
        };
        let (primary_key, partition) =
            (shape(primary, "the primary key")?, shape(partitions, "the partition")?);
        let buckets = match options.buckets {
            POSTPONED => Buckets::Postponed,
            DYNAMIC_BUCKETS if primary.is_empty() => Buckets::Single,
            DYNAMIC_BUCKETS if partitions.iter().all(|name| primary.contains(name)) => Buckets::Dynamic,
            DYNAMIC_BUCKETS => Buckets::CrossPartition,
            count => Buckets::Fixed(count),
        };
        let engine = Engine::new(&options, &columns, &primary_key.columns)?;
        partition.columns.iter().try_for_each(|&index| partition::check_type(&columns[index], &options))?;
        let fields = schema.fields.clone();
        Ok(Self { fields, options, columns, types, primary_key, key, bucket_key, partition, buckets, engine })
    }
}
