//! Tables as MySQL defines them. These types are part of the state's format.

mod captured;
pub mod catalog;

use inlet_core::TableName;
use serde::{Deserialize, Serialize};

use crate::binlog::position::Mark;

pub use captured::{CapturedColumn, CapturedTable};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub name: TableName,
    pub columns: Vec<ColumnDefinition>,
    /// Indexes into `columns`.
    pub primary_key: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// When it's from the catalog and the stream was behind: the binlog's end then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub described_at: Option<Mark>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    /// Stays with the column through ALTER TABLE.
    pub id: u32,
    pub name: String,
    pub kind: ColumnKind,
    pub nullable: bool,
    /// Unknown for a table that was read from DDL. Only the copy needs it: the binlog names each column's own.
    pub collation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ColumnKind {
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    /// A signed TINYINT(1).
    TinyFlag,
    /// With `scale` when it's declared as FLOAT(M,D).
    Float {
        scale: Option<u8>,
    },
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit(u8),
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Char(u32),
    VarChar(u32),
    Text,
    Binary(u32),
    VarBinary(u32),
    Blob,
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    /// Named, so that it can be refused by name.
    Unsupported(String),
}

impl ColumnKind {
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_) | Self::Text)
    }
}

impl ColumnDefinition {
    pub fn new(name: String, kind: ColumnKind, nullable: bool) -> Self {
        Self { id: 0, name, kind, nullable, collation: None, comment: None }
    }
}

impl TableDefinition {
    pub fn new(name: TableName) -> Self {
        Self { name, columns: Vec::new(), primary_key: Vec::new(), comment: None, described_at: None }
    }

    /// Only while the table is first defined: the column's place becomes its id.
    pub fn push_column(&mut self, column: ColumnDefinition) {
        self.columns.push(ColumnDefinition { id: self.columns.len() as u32, ..column });
    }

    pub fn set_primary_key(&mut self, key: Vec<usize>) {
        key.iter().for_each(|&index| self.columns[index].nullable = false);
        self.primary_key = key;
    }

    pub fn key_ids(&self) -> Vec<u32> {
        self.primary_key.iter().map(|&index| self.columns[index].id).collect()
    }

    /// In any letter case, as the server finds it.
    pub fn find_column(&self, name: &str) -> Option<usize> {
        let name = name.to_lowercase();
        self.columns.iter().position(|column| column.name.to_lowercase() == name)
    }

    /// Whether rows of the two decode alike, and have one key.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&ColumnDefinition, &ColumnDefinition)| {
            a.name.to_lowercase() == b.name.to_lowercase() && a.kind == b.kind
        };
        self.primary_key == other.primary_key
            && self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(same)
    }
}
