//! The `catalog.properties.*` keys of a pipeline file.

use std::collections::BTreeMap;
use std::path::Path;

use inlet_catalog::{hive, rest};
use inlet_core::{Error, Form, Key, Options, joined_keys};
use inlet_store::Storage;

use super::Warehouse;

const METASTORE: Key = Key::new(
    "catalog.properties.metastore",
    Form::Choice(&["filesystem", "rest", "hive"]),
    "The kind of catalog.",
)
.or("filesystem");
pub const WAREHOUSE: Key = Key::new(
    "catalog.properties.warehouse",
    Form::Text,
    "A folder, or a `file://`, `s3://` or `oss://` URL. For a REST catalog, the name that its server knows.",
);
const URI: Key =
    Key::new("catalog.properties.uri", Form::Text, "The address of the REST catalog or the Hive metastore.");
const TABLE_DEFAULTS: Key = Key::new(
    "catalog.properties.table-default.",
    Form::Text,
    "Options for new tables, which `table.properties.` beat.",
);
const NO_CACHE: &str = "Inlet notices other writers' commits by itself";

const COMMON: &[Key] = &[
    METASTORE,
    WAREHOUSE,
    URI,
    TABLE_DEFAULTS,
    Key::needless("catalog.properties.cache-enabled", Form::Switch, NO_CACHE),
    Key::needless("catalog.properties.cache.", Form::Text, NO_CACHE),
    Key::refused("catalog.properties.hadoop.hadoop.security.", hive::NO_KERBEROS),
    Key::refused(
        "catalog.properties.hadoop.dfs.",
        "Inlet doesn't write to HDFS: use s3://, oss:// or a local folder",
    ),
    Key::needless("catalog.properties.", Form::Text, "it concerns neither the catalog nor the bucket"),
];

pub const KEYS: &[Key] = joined_keys![COMMON, inlet_store::KEYS, rest::KEYS, hive::KEYS];

impl Warehouse {
    /// From a section that has declared `KEYS`. `None` after a mistake. A relative path is relative to `base`.
    pub fn read(options: &Options, base: &Path) -> Option<Self> {
        let (kind, storage) = (options.text(METASTORE.name)?, Storage::read(options));
        for (keys, is_foreign) in [(rest::KEYS, kind != "rest"), (hive::KEYS, kind != "hive"), (&[URI], kind == "filesystem")] {
            let is_honoured = |name: &&str| keys.iter().any(|key| key.covers(name) && key.is_honoured());
            for name in options.names().filter(|_| is_foreign).filter(is_honoured) {
                let problem = Error::definition(format!("it has no effect with `metastore: {kind}`"));
                options.report.warn(options.mention(name).blame(problem));
            }
        }
        if kind == "rest" {
            return Some(Self::behind(rest::read(options, base)?, storage, None));
        }
        options.require(WAREHOUSE.name);
        let root = options.parsed(WAREHOUSE.name, |location| storage.at(location, base))?;
        if kind == "hive" {
            return Some(Self::behind(hive::read(options, &root.url(), base)?, storage, Some(root.url())));
        }
        Some(Self::of_files(root))
    }
}

pub fn table_defaults(options: &Options) -> BTreeMap<String, String> {
    options.prefixed(TABLE_DEFAULTS.name)
}
