//! Whether this user can read all of a table now.

use std::collections::HashMap;

use inlet_core::{ErrorCode, ErrorKind, Result, TableName};

use crate::client::{Connection, quote_table};

/// For each database that was asked about, whether a grant covers all of its tables.
#[derive(Default)]
pub struct Grants(HashMap<String, bool>);

impl Grants {
    /// With a grant on only some columns, the catalog hides the others, and a copy would leave them out.
    pub fn check_readable(&mut self, connection: &mut Connection, name: &TableName) -> Result<()> {
        if !self.0.contains_key(&name.database) {
            self.0.insert(name.database.clone(), is_all_readable(connection, &name.database)?);
        }
        if self.0[&name.database] {
            Ok(())
        } else {
            select_nothing(connection, name).map_err(|error| error.about_source(name))
        }
    }
}

/// DDL is logged before it's committed, so the catalog may lack what the binlog has shown. This waits for it.
pub fn await_ddl(connection: &mut Connection, name: &TableName) -> Result<()> {
    match select_nothing(connection, name) {
        Err(error) if error.kind() == ErrorKind::Transient => Err(error),
        _ => Ok(()),
    }
}

/// Only then does the server admit that a table is missing. Asking about each table would open them all.
fn is_all_readable(connection: &mut Connection, database: &str) -> Result<bool> {
    match select_nothing(connection, &TableName::new(database, format!("inlet_{:x}", fastrand::u64(..)))) {
        Err(error) if error.kind() == ErrorKind::Transient => Err(error),
        outcome => Ok(outcome.is_err_and(|error| error.code() == Some(ErrorCode::NoSuchTable))),
    }
}

fn select_nothing(connection: &mut Connection, name: &TableName) -> Result<()> {
    connection.query(&format!("SELECT * FROM {} LIMIT 0", quote_table(name))).map(drop)
}
