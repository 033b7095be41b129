//! The tables that a server has now, from `information_schema`.

use std::collections::{BTreeMap, BTreeSet};

use inlet_config::Selection;
use inlet_core::{Error, ErrorKind, Result, TableName, Within};

use super::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::client::{Connection, TextRow, quote_name, quote_table, quote_text};
use crate::config::selects;
use crate::ddl;
use crate::schema::UniqueKey;
use crate::tables::shadows;

/// The server opens each table for its estimate, which only serves the progress bar.
const MAX_ESTIMATED_TABLES: usize = 500;

pub struct FoundTable {
    pub definition: TableDefinition,
    /// 0 when there are too many tables to ask.
    pub estimated_rows: u64,
    /// The columns by which the server stores its rows.
    clustering: Vec<String>,
}

pub fn matching(connection: &mut Connection, selection: &Selection) -> Result<Vec<TableName>> {
    let mut names = Vec::new();
    connection.for_each_row(
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')",
        |row| {
            names.extend(Some(name_in(&row)).filter(|name| selects(selection, name)));
            Ok(())
        },
    )?;
    let listed: BTreeSet<_> = names.iter().cloned().collect();
    names.retain(|name| !shadows::bases_of(name).iter().any(|base| listed.contains(base)));
    Ok(names)
}

/// Each database's default.
pub fn collations(connection: &mut Connection) -> Result<Vec<(String, String)>> {
    let rows =
        connection.query("SELECT SCHEMA_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA")?;
    Ok(rows.iter().map(|row| (row.text(0).to_owned(), row.text(1).to_owned())).collect())
}

/// In the order of their names, without those that the server doesn't have or doesn't show to this user.
/// On MySQL it takes five queries, however many they are.
pub fn describe(connection: &mut Connection, names: Vec<TableName>) -> Result<Vec<FoundTable>> {
    let databases: BTreeSet<_> = names.iter().map(|name| quote_text(name.database.as_bytes())).collect();
    let mut filter = format!("TABLE_SCHEMA IN ({})", Vec::from_iter(databases).join(", "));
    match names.as_slice() {
        [] => return Ok(Vec::new()),
        [only] => filter += &format!(" AND TABLE_NAME = {}", quote_text(only.table.as_bytes())),
        _ => {}
    }
    let rows = if names.len() <= MAX_ESTIMATED_TABLES { "TABLE_ROWS" } else { "0" };
    let empty = |name: TableName| FoundTable {
        definition: TableDefinition::new(name),
        estimated_rows: 0,
        clustering: Vec::new(),
    };
    let mut tables: BTreeMap<_, _> = names.into_iter().map(|name| (name.clone(), empty(name))).collect();
    let mut for_each = |select: &str, order: &str, take: &dyn Fn(&mut FoundTable, &TextRow) -> Result<()>| {
        connection.for_each_row(
            &format!("SELECT TABLE_SCHEMA, TABLE_NAME, {select} {filter} {order}"),
            |row| {
                let name = name_in(&row);
                tables.get_mut(&name).map_or(Ok(()), |table| take(table, &row).within(|| name))
            },
        )
    };

    let columns = "COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME, COLUMN_COMMENT, EXTRA, COLUMN_KEY FROM information_schema.COLUMNS WHERE";
    for_each(columns, "ORDER BY ORDINAL_POSITION", &|table, row| {
        table.definition.push_column(column_in(row));
        table.clustering.extend((row.text(8) == "PRI").then(|| row.text(2).to_owned()));
        Ok(())
    })?;
    let keys = "COLUMN_NAME, INDEX_NAME, SUB_PART, INDEX_TYPE FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0 AND";
    for_each(keys, "ORDER BY SEQ_IN_INDEX", &|FoundTable { definition, .. }, row| {
        // MySQL 5.7 shows the keys of a table that this user can't see.
        if definition.columns.is_empty() {
            return Ok(());
        }
        if row.text(3) != "PRIMARY" {
            add_unique_part(&mut definition.unique_keys, row);
            return Ok(());
        }
        let index = definition.columns.iter().position(|column| column.name == row.text(2));
        let hidden = || {
            Error::fatal(format!("this user can't see the key column `{}`", row.text(2)))
                .with_fix("GRANT SELECT on the whole table")
        };
        definition.primary_key.push(index.ok_or_else(hidden)?);
        Ok(())
    })?;
    let hashes = "1 FROM information_schema.STATISTICS WHERE INDEX_TYPE = 'HASH' AND";
    for_each(hashes, "", &|table, _| {
        table.definition.may_have_hashes = true;
        Ok(())
    })?;
    for_each(
        &format!("{rows}, TABLE_COMMENT, TABLE_COLLATION, TABLE_TYPE FROM information_schema.TABLES WHERE"),
        "",
        &|table, row| {
            table.estimated_rows = row.number(2).unwrap_or(0);
            table.definition.comment = unless_empty(row.text(3));
            table.definition.collation = unless_empty(row.text(4));
            match row.text(5) {
                "BASE TABLE" => {}
                "SYSTEM VERSIONED" => table.definition.push_column(ddl::versioning_column()),
                _ => table.definition.columns.clear(),
            }
            Ok(())
        },
    )?;
    tables.retain(|_, table| !table.definition.columns.is_empty());

    for FoundTable { definition, clustering, .. } in tables.values_mut() {
        let is_clustering =
            |key: &UniqueKey| BTreeSet::from_iter(&key.columns) == BTreeSet::from_iter(&*clustering);
        definition.unique_keys.retain(|key| !key.columns.contains(&String::new()));
        definition.unique_keys.sort_by_key(|key| (!is_clustering(key), key.name.clone()));
        definition.choose_key(&[]);
        for column in &mut definition.columns {
            mend_labels(connection, &definition.name, column)?;
        }
    }
    Ok(tables.into_values().collect())
}

/// The tables that have a foreign key with an action. `None` where the catalog shows that only to those who may write.
pub fn tables_with_actions(connection: &mut Connection) -> Result<Option<Vec<TableName>>> {
    let sql = "SELECT DISTINCT CONSTRAINT_SCHEMA, TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS \
               WHERE DELETE_RULE NOT IN ('RESTRICT', 'NO ACTION') OR UPDATE_RULE NOT IN ('RESTRICT', 'NO ACTION')";
    let rows = connection.flavor.is_mysql_from((8, 0, 0)).then(|| connection.query(sql)).transpose()?;
    Ok(rows.map(|rows| rows.iter().map(name_in).collect()))
}

/// A prefix, a hash or an expression is an empty name: the copy can't read in its order.
fn add_unique_part(keys: &mut Vec<UniqueKey>, row: &TextRow) {
    let column = if row.text(4).is_empty() && row.text(5) != "HASH" { row.text(2) } else { "" }.to_owned();
    match keys.iter_mut().find(|key| key.name == row.text(3)) {
        Some(key) => key.columns.push(column),
        None => keys.push(UniqueKey::new(Some(row.text(3)), vec![column])),
    }
}

fn name_in(row: &TextRow) -> TableName {
    TableName::new(row.text(0), row.text(1))
}

fn column_in(row: &TextRow) -> ColumnDefinition {
    ColumnDefinition {
        collation: unless_empty(row.text(5)),
        comment: unless_empty(row.text(6)),
        is_invisible: row.text(7).contains("INVISIBLE"),
        is_auto_increment: row.text(7).contains("auto_increment"),
        is_generated: ["VIRTUAL GENERATED", "STORED GENERATED"].iter().any(|kind| row.text(7).contains(kind)),
        ..ColumnDefinition::new(
            row.text(2).to_owned(),
            ddl::parse_column_type(row.text(3)),
            row.text(4) == "YES",
        )
    }
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// Whether rows show that each `?` in the table's labels is one. A label that no row has stays in doubt.
pub fn are_labels_as_shown(connection: &mut Connection, table: &TableDefinition) -> Result<bool> {
    for column in table.columns.iter().filter(|column| column.has_unsure_labels) {
        let (ColumnKind::Enum(labels) | ColumnKind::Set(labels)) = &column.kind else { continue };
        let name = quote_name(&column.name);
        for (index, _) in labels.iter().enumerate().filter(|(_, label)| label.contains('?')) {
            let has_it = match column.kind {
                ColumnKind::Set(_) => format!("{name} >> {index} & 1"),
                _ => format!("{name} + 0 = {}", index + 1),
            };
            let sql = format!(
                "SELECT (SELECT CONVERT({name} USING utf8mb4) FROM {} WHERE {has_it} LIMIT 1)",
                quote_table(&table.name)
            );
            match connection.query_row(&sql) {
                Ok(row) if row.text(0).contains('?') && row.text(0).chars().all(|it| it.len_utf8() < 4) => {}
                Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
                _ => return Ok(false),
            }
        }
    }
    Ok(true)
}

/// The catalog has question marks for the characters that three bytes can't hold.
fn is_shown_as(label: &str, shown: &str) -> bool {
    ["?", "????"]
        .iter()
        .any(|marks| label.replace(|character: char| character.len_utf8() == 4, marks) == shown)
}

/// The catalog is in utf8mb3, and shows other characters as `?`. A recursive query's column takes the type of
/// its first row, so numbers that are put into it come out as the true labels.
fn mend_labels(connection: &mut Connection, table: &TableName, column: &mut ColumnDefinition) -> Result<()> {
    let is_set = matches!(column.kind, ColumnKind::Set(_));
    let (ColumnKind::Enum(labels) | ColumnKind::Set(labels)) = &mut column.kind else { return Ok(()) };
    for (index, label) in labels.iter_mut().enumerate().filter(|(_, label)| label.contains('?')) {
        let number = if is_set { 1u64.unbounded_shl(index as u32) } else { index as u64 + 1 };
        let sql = format!(
            "WITH RECURSIVE r (label, n) AS (SELECT t.{}, 0 FROM (SELECT 1) AS one LEFT JOIN {} AS t ON FALSE \
             UNION ALL SELECT {number}, 1 FROM r WHERE n = 0) SELECT CONVERT(label USING utf8mb4) FROM r WHERE n = 1",
            quote_name(&column.name),
            quote_table(table)
        );
        match connection.query_row(&sql) {
            Ok(row) if is_shown_as(row.text(0), label) => row.text(0).clone_into(label),
            Err(error) if error.kind() == ErrorKind::Transient => return Err(error),
            // No other character set has characters that the catalog's lacks.
            _ => {
                column.has_unsure_labels = column.collation.as_deref().is_none_or(|name| {
                    ["utf8mb4", "utf16", "utf32", "gb18030"].iter().any(|set| name.starts_with(set))
                })
            }
        }
    }
    Ok(())
}
