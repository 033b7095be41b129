//! A resnapshot that's asked for outside the router, as by `inlet resnapshot`. It waits in the state for a run.

use std::collections::BTreeSet;

use inlet_core::{Error, OVERWRITE, TableName};
use serde::{Deserialize, Serialize};

use super::Reason;

/// Part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub tables: BTreeSet<TableName>,
    pub reason: Reason,
}

impl Request {
    pub fn new(tables: BTreeSet<TableName>, reason: Reason) -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), tables, reason }
    }
}

pub fn needs_overwrite(table: &TableName, why: &str) -> Error {
    Error::definition(format!("{table} can't be copied again as a difference: {why}, so rows would count twice"))
        .with_fix(format!("{OVERWRITE} replaces all its rows with those that the sources have now. A pattern may then include it"))
        .about_sink(table)
}
