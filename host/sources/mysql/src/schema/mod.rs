//! Tables as MySQL defines them. These types are part of the state's format.

pub mod access;
mod captured;
pub mod catalog;
mod unique_keys;
mod widening;

use inlet_core::TableName;
use serde::{Deserialize, Serialize};

use crate::binlog::position::Mark;
use crate::values::charset;

pub use captured::{CapturedColumn, CapturedTable};
pub use unique_keys::UniqueKey;
pub use widening::Widening;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub name: TableName,
    pub columns: Vec<ColumnDefinition>,
    /// Indexes into `columns`. It may be one of the unique keys.
    pub primary_key: Vec<usize>,
    /// Known only while it declares no primary key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unique_keys: Vec<UniqueKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// When it's from the catalog and the stream was behind: the binlog's end then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub described_at: Option<Mark>,
    /// The default for new columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    /// No id is used twice, or a new column would pass for a dropped one.
    #[serde(default)]
    pub next_id: u32,
    /// It has had a UNIQUE key that MariaDB may keep in a hidden column.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_hashes: bool,
    /// It no longer holds: events were passed over, or another table took its name.
    #[serde(rename = "is_adrift", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_schema_unknown: bool,
    /// The stream has seen it made without a key, and the sink has had no row that it lacks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_await_key: bool,
    /// Every row that the sink has of it came through a release that notices a TINYINT(1) with other values than 0 and 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub are_flags_checked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    /// Stays with the column through ALTER TABLE.
    pub id: u32,
    pub name: String,
    pub kind: ColumnKind,
    pub nullable: bool,
    /// From DDL it may be only the character set, or unknown. MySQL 8 logs each column's own.
    pub collation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_invisible: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_auto_increment: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_generated: bool,
    /// It has had other values than 0 and 1, so as a TINYINT(1) it's no boolean.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_numbers: bool,
    /// It has had a zero date, which becomes NULL, so a unique key with it isn't the table's key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_zero_dates: bool,
    /// A `?` in one of its labels may stand for another character.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unsure_labels: bool,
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
    /// DOUBLE(M,D), with D.
    RoundedDouble(u8),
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
    Geometry,
    Vector,
    Inet4,
    Inet6,
    Uuid,
    /// Named, so that it can be refused by name.
    Unsupported(String),
}

impl ColumnKind {
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_) | Self::Text)
    }

    pub fn has_charset(&self) -> bool {
        self.is_text() || matches!(self, Self::Enum(_) | Self::Set(_))
    }
}

impl ColumnDefinition {
    pub fn new(name: String, kind: ColumnKind, nullable: bool) -> Self {
        Self {
            id: 0,
            name,
            kind,
            nullable,
            collation: None,
            comment: None,
            is_invisible: false,
            is_auto_increment: false,
            is_generated: false,
            holds_numbers: false,
            holds_zero_dates: false,
            has_unsure_labels: false,
        }
    }

    /// As the column that `old` has become.
    pub fn succeeding(self, old: &Self) -> Self {
        // The sink has a number for it, which can't become a boolean again.
        let holds_numbers =
            self.kind == ColumnKind::TinyFlag && (old.holds_numbers || old.kind != ColumnKind::TinyFlag);
        Self { id: old.id, holds_numbers, holds_zero_dates: old.holds_zero_dates, ..self }
    }

    /// Gives a text column this collation, with all that it means for the type.
    pub fn set_collation(&mut self, collation: Option<&String>) {
        const MAX_VARCHAR_BYTES: u32 = 65_535;
        let is_binary = collation.is_some_and(|name| name == charset::BINARY);
        let width = collation.map_or(1, |name| charset::width(name));
        self.kind = match self.kind.clone() {
            ColumnKind::VarChar(length) if length.saturating_mul(width) > MAX_VARCHAR_BYTES => {
                if is_binary {
                    ColumnKind::Blob
                } else {
                    ColumnKind::Text
                }
            }
            ColumnKind::VarBinary(length) if length > MAX_VARCHAR_BYTES => ColumnKind::Blob,
            ColumnKind::Char(length) if is_binary => ColumnKind::Binary(length),
            ColumnKind::VarChar(length) if is_binary => ColumnKind::VarBinary(length),
            ColumnKind::Text if is_binary => ColumnKind::Blob,
            kind => kind,
        };
        self.collation = collation.filter(|_| self.kind.has_charset()).cloned();
    }
}

impl TableDefinition {
    /// As `sql_generate_invisible_primary_key` makes it. MySQL keeps such a column first.
    pub fn has_generated_key(&self) -> bool {
        self.primary_key == [0]
            && self.columns[0].is_invisible
            && self.columns[0].name.eq_ignore_ascii_case("my_row_id")
    }

    pub fn new(name: TableName) -> Self {
        Self {
            name,
            columns: Vec::new(),
            primary_key: Vec::new(),
            unique_keys: Vec::new(),
            comment: None,
            described_at: None,
            collation: None,
            next_id: 0,
            may_have_hashes: false,
            is_schema_unknown: false,
            may_await_key: false,
            are_flags_checked: false,
        }
    }

    pub fn take_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn push_column(&mut self, column: ColumnDefinition) {
        let id = self.take_id();
        self.columns.push(ColumnDefinition { id, ..column });
    }

    /// With the name of `old`, and the ids of its columns where their names match.
    pub fn succeeding(mut self, old: &Self) -> Self {
        (self.name, self.next_id) = (old.name.clone(), old.next_id);
        for index in 0..self.columns.len() {
            let earlier = old.find_column(&self.columns[index].name);
            match earlier {
                Some(earlier) => {
                    self.columns[index] = self.columns[index].clone().succeeding(&old.columns[earlier])
                }
                None => self.columns[index].id = self.take_id(),
            }
        }
        self
    }

    pub fn column_with_id(&self, id: u32) -> Option<&ColumnDefinition> {
        self.columns.iter().find(|column| column.id == id)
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

    /// Whether a key has the same place among the rows of both.
    pub fn sorts_like(&self, old: &Self) -> bool {
        let is_alike = |(&now, &before): (&usize, &usize)| {
            let (now, before) = (&self.columns[now], &old.columns[before]);
            match (&now.kind, &before.kind) {
                (ColumnKind::Integer { .. }, ColumnKind::Integer { .. }) => true,
                (ColumnKind::Enum(new), ColumnKind::Enum(old)) => new.starts_with(old),
                (new, old) => {
                    now.collation == before.collation && (new == old || new.is_text() && old.is_text())
                }
            }
        };
        self.key_ids() == old.key_ids() && self.primary_key.iter().zip(&old.primary_key).all(is_alike)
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
