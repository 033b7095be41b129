//! The filesystem catalog: a folder for each database, and in it one for each table.

use inlet_core::{Error, Result, TableName};
use inlet_store::{Store, side_by_side};

const LOOKS_AT_ONCE: usize = 64;

const NOT_IN_FOLDER_NAMES: &[char] = &['/', '\0'];

pub fn is_refused_name(name: &TableName) -> bool {
    crate::catalog::check_table_name(name, NOT_IN_FOLDER_NAMES).is_err()
}

pub fn folder(root: &Store, name: &TableName) -> Result<Store> {
    crate::catalog::check_table_name(name, NOT_IN_FOLDER_NAMES)?;
    Ok(root.child(&format!("{}.db/{}", name.database, name.table)))
}

pub fn tables(root: &Store) -> Result<Vec<TableName>> {
    check_exists(root)?;
    let width = if root.capabilities().has_high_latency { LOOKS_AT_ONCE } else { 1 };
    let folders_in = |folder: &str| -> Result<Vec<_>> {
        Ok(root
            .entries(folder)?
            .into_iter()
            .filter(|entry| entry.is_folder)
            .map(|entry| entry.name)
            .collect())
    };
    let in_database = |folder: String| {
        let Some(database) = folder.strip_suffix(".db") else { return Ok(Vec::new()) };
        Ok(folders_in(&folder)?.into_iter().map(|table| TableName::new(database, table)).collect())
    };
    // Hadoop may leave an object that marks an empty folder.
    let if_table = |name: TableName| {
        Ok((!root.list(&format!("{}.db/{}/schema", name.database, name.table))?.is_empty()).then_some(name))
    };
    let names = side_by_side(folders_in("")?, width, in_database)?.into_iter().flatten();
    Ok(side_by_side(names, width, if_table)?.into_iter().flatten().collect())
}

/// In a bucket, an empty folder can't be told from none.
pub fn check_exists(root: &Store) -> Result<()> {
    if !root.capabilities().has_folders || root.has_folder("")? {
        return Ok(());
    }
    Err(Error::fatal(format!("there's no folder {}", root.describe("")))
        .with_fix("check --warehouse, or `catalog.properties.warehouse`"))
}
