//! One change to a table's schema. Columns are named as the table has them when the change is made.

use std::fmt::{self, Display};

use crate::{Column, DataType, Error, Result, Table};

#[derive(Debug, Clone, PartialEq)]
pub enum Alteration {
    Add(Column, Position),
    Drop(String),
    Rename { from: String, to: String },
    Retype(String, DataType),
    AllowNull(String),
    Move(String, Position),
    CommentColumn(String, Option<String>),
    CommentTable(Option<String>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Position {
    First,
    After(String),
    Last,
}

impl Alteration {
    /// The column that must exist already.
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Add(..) | Self::CommentTable(_) => None,
            Self::Drop(name)
            | Self::Rename { from: name, .. }
            | Self::Retype(name, _)
            | Self::AllowNull(name)
            | Self::Move(name, _)
            | Self::CommentColumn(name, _) => Some(name),
        }
    }

    /// The keys follow their columns. An added column keeps the id that it comes with.
    pub fn apply_to(&self, table: &Table) -> Result<Table> {
        let mut altered = table.clone();
        let mut keys = [&table.primary_key, &table.partition_keys].map(|key| table.column_names(key));
        let columns = &mut altered.columns;
        let index = self.subject().map(|name| table.require_column(name)).transpose()?.unwrap_or(0);
        if let Self::Add(Column { name, .. }, _) | Self::Rename { to: name, .. } = self
            && table.column(name).is_some()
        {
            return Err(Error::unsupported(format!("the table already has a column `{name}`")));
        }
        match self {
            Self::Drop(name) | Self::AllowNull(name) if table.identity().contains(&index) => {
                return Err(Error::unsupported(format!("`{name}` is in the table's key")));
            }
            Self::Add(column, position) => columns.insert(position.index_in(columns), column.clone()),
            Self::Drop(_) => drop(columns.remove(index)),
            Self::Rename { from, to } => {
                columns[index].name = to.clone();
                keys.iter_mut().flatten().filter(|name| *name == from).for_each(|name| *name = to.clone());
            }
            Self::Retype(_, data_type) => columns[index].data_type = *data_type,
            Self::AllowNull(_) => columns[index].nullable = true,
            Self::Move(_, position) => {
                let column = columns.remove(index);
                columns.insert(position.index_in(columns), column);
            }
            Self::CommentColumn(_, comment) => columns[index].comment = comment.clone(),
            Self::CommentTable(comment) => altered.comment = comment.clone(),
        }
        [altered.primary_key, altered.partition_keys] =
            keys.map(|names| names.iter().filter_map(|name| altered.column_index(name)).collect());
        Ok(altered)
    }
}

impl Position {
    /// After a column that isn't there is last.
    fn index_in(&self, columns: &[Column]) -> usize {
        match self {
            Self::First => 0,
            Self::After(name) => columns
                .iter()
                .position(|column| column.name == *name)
                .map_or(columns.len(), |index| index + 1),
            Self::Last => columns.len(),
        }
    }
}

/// What it does, such as "add the column `note` (STRING)".
impl Display for Alteration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(column, _) => write!(f, "add the column `{}` ({})", column.name, column.data_type),
            Self::Drop(name) => write!(f, "drop the column `{name}`"),
            Self::Rename { from, to } => write!(f, "rename the column `{from}` to `{to}`"),
            Self::Retype(name, data_type) => write!(f, "change the type of `{name}` to {data_type}"),
            Self::AllowNull(name) => write!(f, "let `{name}` be NULL"),
            Self::Move(name, _) => write!(f, "move the column `{name}`"),
            Self::CommentColumn(name, _) => write!(f, "change the comment of `{name}`"),
            Self::CommentTable(_) => f.write_str("change the table's comment"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum TableChange {
    Alter(Alteration),
    Truncate,
    Drop,
}

impl Display for TableChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alter(alteration) => alteration.fmt(f),
            Self::Truncate => f.write_str("remove all its rows"),
            Self::Drop => f.write_str("drop the table"),
        }
    }
}
