//! Tables as MySQL defines them. These types are part of the state's format.

mod captured;
pub mod catalog;

use inlet_core::TableName;
use serde::{Deserialize, Serialize};

pub use captured::{CapturedColumn, CapturedTable};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub name: TableName,
    pub columns: Vec<ColumnDefinition>,
    /// Indexes into `columns`.
    pub primary_key: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub kind: ColumnKind,
    pub nullable: bool,
    /// Unknown for a table that was read from DDL. Only the copy needs it: the binlog names each column's own.
    pub collation: Option<String>,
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

impl TableDefinition {
    /// Whether rows of the two decode alike, and have one key.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&ColumnDefinition, &ColumnDefinition)| a.name == b.name && a.kind == b.kind;
        self.primary_key == other.primary_key
            && self.columns.len() == other.columns.len()
            && self.columns.iter().zip(&other.columns).all(same)
    }
}
