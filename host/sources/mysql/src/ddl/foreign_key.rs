//! A foreign key that changes its own table's rows when its parent's change. These types are part of the state's format.

use inlet_core::TableName;
use serde::{Deserialize, Serialize};

use super::lexer::Tokens;

/// All names are in lower case, but for the parent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    /// Its database is empty when it's the child's.
    pub parent: TableName,
    /// None are written for the parent's primary key.
    pub referenced: Vec<String>,
    pub on_delete: Option<Action>,
    pub on_update: Option<Action>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Cascade,
    /// SET NULL or SET DEFAULT.
    Set,
}

impl ForeignKey {
    /// Takes a constraint, or a column with its own REFERENCES. `None` unless it's a key with an action.
    pub fn parse(item: Tokens<'_>) -> Option<Self> {
        let (mut own, mut rest) = (item.before("REFERENCES"), item);
        rest.skip_past("REFERENCES").then_some(())?;
        let mut columns = Vec::new();
        if own.skip_past("FOREIGN KEY") {
            while own.name().is_some() {}
            columns = names_in(own.group());
        }
        let parent = rest.table_name("")?;
        let referenced = names_in(rest.group());
        let action = |event: &str| {
            let mut after = rest;
            after.skip_past(event).then_some(())?;
            if after.accept("CASCADE") {
                Some(Action::Cascade)
            } else {
                after.accept("SET").then_some(Action::Set)
            }
        };
        let (on_delete, on_update) = (action("ON DELETE"), action("ON UPDATE"));
        on_delete.or(on_update).map(|_| Self { columns, parent, referenced, on_delete, on_update })
    }

    pub fn parent_of(&self, child: &TableName) -> TableName {
        let database = if self.parent.database.is_empty() { &child.database } else { &self.parent.database };
        TableName::new(database, &self.parent.table)
    }
}

fn names_in(list: Option<Tokens<'_>>) -> Vec<String> {
    let parts = list.map(Tokens::split_at_commas).unwrap_or_default();
    parts.into_iter().filter_map(|mut part| part.name().map(str::to_lowercase)).collect()
}
