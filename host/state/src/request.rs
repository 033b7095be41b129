//! A resnapshot that's asked for outside the router, as by `inlet resnapshot`. It waits in the state for a run.

use std::collections::BTreeSet;

use inlet_core::{Error, OVERWRITE, Result, StateDelta, TableName};
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::keys::RESNAPSHOTS;
use crate::scope::{Choice, SinkList};

#[derive(Clone, Serialize, Deserialize)]
pub struct RequestedResnapshot {
    pub id: String,
    pub tables: BTreeSet<TableName>,
    pub reason: Reason,
}

impl RequestedResnapshot {
    pub fn new(tables: BTreeSet<TableName>, reason: Reason) -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), tables, reason }
    }

    pub fn put(&self, delta: &mut StateDelta) -> Result<()> {
        RESNAPSHOTS.put(delta, &self.id, self)
    }
}

impl SinkList for RequestedResnapshot {
    fn retain(&mut self, is_chosen: Choice<'_>) -> bool {
        self.tables.retain(is_chosen);
        !self.tables.is_empty()
    }
}

pub fn needs_overwrite(table: &TableName, why: &str) -> Error {
    Error::definition(format!("{table} can't be copied again as a difference: {why}, so rows would count twice"))
        .with_fix(format!("{OVERWRITE} replaces all its rows with those that the sources have now. A pattern may then include it"))
        .about_sink(table)
}
