//! The `sink` section of a pipeline file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use inlet_core::units::split_list;
use inlet_core::{Error, Form, Key, Mention, Options, Report, Result, Table, TableName, TableRules};
use inlet_store::Store;

use crate::options::TableOptions;

const METASTORE: &str = "catalog.properties.metastore";
pub const WAREHOUSE: &str = "catalog.properties.warehouse";
const TABLE_PROPERTIES: &str = "table.properties.";
const PARTITION_KEY: &str = "partition.key";

pub const KEYS: &[Key] = &[
    Key::new(METASTORE, Form::Text, "The kind of catalog. Others than `filesystem` aren't supported yet.")
        .or("filesystem"),
    Key::new(WAREHOUSE, Form::Text, "A folder, or a `file://` URL.").required(),
    Key::new(TABLE_PROPERTIES, Form::Text, "Paimon's options, for the tables that Inlet makes."),
    Key::new(
        PARTITION_KEY,
        Form::Text,
        "`db.t:a,b;db.u:c`, by the sink tables' exact names. It beats a transform's `partition-keys`.",
    ),
    Key::new(
        "commit.user-prefix",
        Form::Text,
        "Starts each snapshot's commit user. The state's id follows it.",
    )
    .or("admin"),
    Key::new("commit.user", Form::Text, "An older name of `commit.user-prefix`."),
    Key::needless(
        "catalog.properties.cache-enabled",
        Form::Switch,
        "Inlet notices other writers' commits by itself",
    ),
    Key::refused(
        "catalog.properties.existing-table.schema-expansion.mode",
        "it's a key of the sink itself: take `catalog.properties.` off",
    ),
    Key::not_built("catalog.properties.", "Settings of other catalogs and of object storage."),
];

/// Touches no file.
pub struct SinkConfig {
    /// `None` after a mistake, and for a catalog that isn't built.
    pub(crate) warehouse: Option<Store>,
    pub(crate) table_properties: BTreeMap<String, String>,
    pub(crate) commit_user_prefix: String,
    pub rules: Arc<dyn TableRules>,
}

struct PaimonRules {
    partition_keys: HashMap<TableName, Vec<String>>,
    mention: Mention,
    table_properties: BTreeMap<String, String>,
}

impl SinkConfig {
    /// A relative warehouse is relative to `base`.
    pub fn read(options: Options, base: &Path) -> Self {
        let options = options.checked(KEYS);
        let other_catalog = options.text(METASTORE).filter(|name| !name.eq_ignore_ascii_case("filesystem"));
        other_catalog.iter().for_each(|name| options.not_built(METASTORE, name, "use `filesystem`"));

        let mut table_properties = options.prefixed(TABLE_PROPERTIES);
        for (key, error) in TableOptions::mistakes(&table_properties) {
            options.refuse(&format!("{TABLE_PROPERTIES}{key}"), error);
            table_properties.remove(&key);
        }
        for key in TableOptions::parse(&table_properties).map(|parsed| parsed.unused).unwrap_or_default() {
            options
                .report
                .note(unused_option(&key).at(options.mention(&format!("{TABLE_PROPERTIES}{key}")).place));
        }
        let prefix_key =
            if options.contains("commit.user-prefix") { "commit.user-prefix" } else { "commit.user" };
        Self {
            warehouse: options
                .parsed(WAREHOUSE, |location| Store::at(location, base))
                .filter(|_| other_catalog.is_none()),
            commit_user_prefix: options
                .text(prefix_key)
                .or(options.text("commit.user-prefix"))
                .unwrap_or_default(),
            rules: Arc::new(PaimonRules {
                partition_keys: options.parsed(PARTITION_KEY, parse_partition_keys).unwrap_or_default(),
                mention: options.mention(PARTITION_KEY),
                table_properties: table_properties.clone(),
            }),
            table_properties,
        }
    }
}

pub fn unused_option(key: &str) -> Error {
    Error::definition(format!(
        "the table option `{key}` has no effect on Inlet: it's stored for other engines"
    ))
}

fn parse_partition_keys(text: &str) -> Result<HashMap<TableName, Vec<String>>> {
    let entry = |entry: &String| match entry.split_once(':') {
        Some((table, columns)) => Ok((table.trim().parse()?, split_list(columns, ","))),
        None => Err(Error::definition(format!("`{entry}` names no columns"))
            .with_fix("write db.table:a,b;db.other:c")),
    };
    split_list(text, ";").iter().map(entry).collect()
}

impl TableRules for PaimonRules {
    /// Also appends the partition columns to the primary key, as Flink CDC does.
    fn add_keys(&self, table: &mut Table) -> Result<()> {
        if let Some(names) = self.partition_keys.get(&table.name) {
            let columns = names.iter().map(|name| table.require_column(name)).collect::<Result<_>>();
            table.partition_keys = columns.map_err(|error| self.mention.blame(error))?;
        }
        if !table.primary_key.is_empty() {
            table.primary_key = table.identity();
        }
        Ok(())
    }

    fn check_options(&self, options: &BTreeMap<String, String>) -> Vec<(String, Error)> {
        let mut all = self.table_properties.clone();
        all.extend(options.clone());
        TableOptions::mistakes(&all)
    }

    fn check_names(&self, is_written: &dyn Fn(&TableName) -> bool, report: &Report) {
        for name in self.partition_keys.keys().filter(|name| !is_written(name)) {
            let problem =
                Error::definition(format!("it has no effect on {name} so far: no sink table has that name"));
            report.warn(
                self.mention.blame(problem.with_fix("write the name that the table has after the routes")),
            );
        }
    }
}
