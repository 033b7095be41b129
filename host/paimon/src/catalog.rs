//! The filesystem catalog: its keys in a pipeline file, and the tables in its warehouse.

use std::path::Path;

use inlet_core::{Error, ErrorKind, Form, Key, Options, Result, TableName};
use inlet_store::Store;

use crate::format::schema::Schema;

pub const METASTORE: Key = Key::new(
    "catalog.properties.metastore",
    Form::Text,
    "The kind of catalog. Others than `filesystem` aren't supported yet.",
)
.or("filesystem");
pub const WAREHOUSE: Key =
    Key::new("catalog.properties.warehouse", Form::Text, "A folder, or a `file://` URL.").required();
pub const CACHE: Key = Key::needless(
    "catalog.properties.cache-enabled",
    Form::Switch,
    "Inlet notices other writers' commits by itself",
);
pub const OTHERS: Key =
    Key::not_built("catalog.properties.", "Settings of other catalogs and of object storage.");
/// Within a table's folder, where no engine looks.
pub const SECOND_COPIES: &str = ".inlet-copies";
pub const TABLE_PROPERTIES: &str = "table.properties.";

/// `None` after a mistake, and for a catalog that isn't built. A relative one is relative to `base`.
pub fn warehouse_in(options: &Options, base: &Path) -> Option<Store> {
    let other = options.text(METASTORE.name).filter(|name| !name.eq_ignore_ascii_case("filesystem"));
    other.iter().for_each(|name| options.not_built(METASTORE.name, name, "use `filesystem`"));
    options.parsed(WAREHOUSE.name, |location| Store::at(location, base)).filter(|_| other.is_none())
}

/// The table's folder in a filesystem catalog.
pub fn folder(warehouse: &Store, name: &TableName) -> Result<Store> {
    // `$` starts the name of a system table or a branch.
    let is_unsafe = |part: &str| part.contains(['/', '\0']) || part == "." || part == "..";
    if is_unsafe(&name.database)
        || is_unsafe(&name.table)
        || name.table.contains('$')
        || name.database == "sys"
    {
        return Err(Error::definition(format!("`{name}` can't be a Paimon table's name"))
            .with_fix(r"leave it out with `tables.exclude`, where a `$` is written `\$`"));
    }
    let table = warehouse.child(&format!("{}.db/{}", name.database, name.table));
    Ok(if name.instance == 0 { table } else { table.child(&format!("{SECOND_COPIES}/{}", name.instance)) })
}

/// In order.
pub fn tables(warehouse: &Store) -> Result<Vec<TableName>> {
    check_exists(warehouse)?;
    let mut names = Vec::new();
    for folder in warehouse.entries("")?.into_iter().filter(|entry| entry.is_folder) {
        let Some(database) = folder.name.strip_suffix(".db") else { continue };
        for table in warehouse.entries(&folder.name)?.into_iter().filter(|entry| entry.is_folder) {
            if warehouse.exists(&format!("{}/{}/schema", folder.name, table.name))? {
                names.push(TableName::new(database, table.name));
            }
        }
    }
    names.sort();
    Ok(names)
}

/// The folder and the newest schema of a table that must be there.
pub fn find(warehouse: &Store, name: &TableName) -> Result<(Store, Schema)> {
    check_exists(warehouse)?;
    let store = folder(warehouse, name)?;
    let schema = Schema::latest(&store)?.ok_or_else(|| {
        Error::fatal(format!("there's no table {name} in {}", warehouse.describe("")))
            .with_fix("check the name, with its letter case: `inlet table list` shows them")
    })?;
    Ok((store, schema))
}

/// What's wrong with a table that's there isn't a mistake in the call.
pub fn blame_table(name: &TableName) -> impl Fn(Error) -> Error {
    move |error| error.within(name).with_kind(ErrorKind::Fatal)
}

fn check_exists(warehouse: &Store) -> Result<()> {
    if warehouse.exists("")? {
        return Ok(());
    }
    Err(Error::fatal(format!("there's no folder {}", warehouse.describe("")))
        .with_fix("check --warehouse, or `catalog.properties.warehouse`"))
}
