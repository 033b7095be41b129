//! The `sink` section of a pipeline file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use inlet_core::OptionNote::{self, NoEffect, NotBuilt};
use inlet_core::units::split_list;
use inlet_core::{Error, Options, Result, Table, TableName, Within};
use inlet_store::Store;

use crate::options::TableOptions;

const METASTORE: &str = "catalog.properties.metastore";
pub const WAREHOUSE: &str = "catalog.properties.warehouse";
const EXPANSION: &str = "existing-table.schema-expansion.mode";

const OTHER_KEYS: &[OptionNote] = &[
    NoEffect("catalog.properties.cache-enabled", "Inlet notices other writers' commits by itself"),
    NotBuilt("catalog.properties."),
    NotBuilt("include.schema.changes"),
    NotBuilt("exclude.schema.changes"),
    NotBuilt("using.built-in-catalog"),
];

pub struct SinkConfig {
    pub warehouse: Store,
    pub table_properties: BTreeMap<String, String>,
    pub commit_user_prefix: String,
    pub partition_keys: PartitionKeys,
}

/// `partition.key`, which beats a transform's `partition-keys`.
#[derive(Clone, Default)]
pub struct PartitionKeys(HashMap<TableName, Vec<String>>);

impl SinkConfig {
    /// A relative warehouse is relative to `base`.
    pub fn read(mut options: Options, base: &Path) -> Result<Self> {
        if let Some(metastore) =
            options.text(METASTORE)?.filter(|name| !name.eq_ignore_ascii_case("filesystem"))
        {
            return Err(options.not_built(METASTORE, &metastore, "use `filesystem`"));
        }
        if let Some(mode) = options.text(EXPANSION)?.filter(|mode| !mode.eq_ignore_ascii_case("DISABLED")) {
            return Err(options.not_built(EXPANSION, &mode, "remove it"));
        }
        let table_properties = options.prefixed("table.properties.")?;
        TableOptions::parse(&table_properties)
            .and_then(|parsed| parsed.check_writable(&table_properties))
            .within(|| options.name("table.properties"))?;
        let warehouse = options.parsed(WAREHOUSE, |location| Store::at(location, base))?;
        let commit_user_prefix =
            options.text("commit.user-prefix")?.or(options.text("commit.user")?).unwrap_or("admin".into());
        let partition_keys = options.parsed("partition.key", PartitionKeys::parse)?.unwrap_or_default();
        // A refused key may be why the warehouse is missing, so that comes first.
        let missing_warehouse = options.missing(WAREHOUSE);
        options.finish(OTHER_KEYS)?;
        Ok(Self {
            warehouse: warehouse.ok_or(missing_warehouse)?,
            table_properties,
            commit_user_prefix,
            partition_keys,
        })
    }
}

impl PartitionKeys {
    fn parse(text: &str) -> Result<Self> {
        let entry = |entry: &String| match entry.split_once(':') {
            Some((table, columns)) => Ok((table.trim().parse()?, split_list(columns, ","))),
            None => Err(Error::definition(format!("`{entry}` names no columns"))
                .with_fix("write db.table:a,b;db.other:c")),
        };
        split_list(text, ";").iter().map(entry).collect::<Result<_>>().map(Self)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.0.keys()
    }

    /// Also appends the partition columns to the primary key, as Flink CDC does.
    pub fn apply(&self, table: &mut Table) -> Result<()> {
        if let Some(names) = self.0.get(&table.name) {
            let columns = names.iter().map(|name| table.require_column(name)).collect::<Result<_>>();
            table.partition_keys = columns.within(|| "`sink.partition.key`")?;
        }
        for &column in &table.partition_keys {
            if !table.primary_key.is_empty() && !table.primary_key.contains(&column) {
                table.primary_key.push(column);
            }
        }
        Ok(())
    }
}
