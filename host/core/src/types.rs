//! Column types, and how each is held in Arrow.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType as ArrowType, Field, TimeUnit};
use parking_lot::Mutex;

/// Flink CDC's types. Lengths count characters or bytes; precisions count fraction digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DataType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Char(u32),
    VarChar(u32),
    Binary(u32),
    VarBinary(u32),
    Date,
    /// Holds milliseconds, whatever its precision.
    Time(u8),
    /// Holds microseconds, whatever its precision.
    Timestamp(u8),
    TimestampLtz(u8),
    Array(&'static DataType),
    Map(&'static (DataType, DataType)),
    Row(&'static [RowField]),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RowField {
    pub name: String,
    pub data_type: DataType,
}

type Interned<T> = LazyLock<Mutex<HashSet<&'static T>>>;

/// Each distinct nested type is kept for good, so that types stay `Copy`. A pipeline has few.
fn intern<T: Eq + Hash>(known: &Interned<T>, value: T) -> &'static T {
    let mut known = known.lock();
    known.get(&value).copied().unwrap_or_else(|| {
        let kept = &*Box::leak(Box::new(value));
        known.insert(kept);
        kept
    })
}

impl DataType {
    const UNBOUNDED: u32 = i32::MAX as u32;
    pub const STRING: Self = Self::VarChar(Self::UNBOUNDED);
    pub const BYTES: Self = Self::VarBinary(Self::UNBOUNDED);

    pub fn array(element: Self) -> Self {
        static KNOWN: Interned<DataType> = LazyLock::new(Mutex::default);
        Self::Array(intern(&KNOWN, element))
    }

    pub fn map(key: Self, value: Self) -> Self {
        static KNOWN: Interned<(DataType, DataType)> = LazyLock::new(Mutex::default);
        Self::Map(intern(&KNOWN, (key, value)))
    }

    pub fn row(fields: Vec<RowField>) -> Self {
        static KNOWN: Interned<Vec<RowField>> = LazyLock::new(Mutex::default);
        Self::Row(intern(&KNOWN, fields).as_slice())
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Binary(_) | Self::VarBinary(_))
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Row(_))
    }

    pub fn arrow(self) -> ArrowType {
        let field = |name: &str, data_type: Self, nullable| Field::new(name, data_type.arrow(), nullable);
        match self {
            Self::Boolean => ArrowType::Boolean,
            Self::TinyInt => ArrowType::Int8,
            Self::SmallInt => ArrowType::Int16,
            Self::Int => ArrowType::Int32,
            Self::BigInt => ArrowType::Int64,
            Self::Float => ArrowType::Float32,
            Self::Double => ArrowType::Float64,
            Self::Decimal { precision, scale } => ArrowType::Decimal128(precision, scale as i8),
            Self::Char(_) | Self::VarChar(_) => ArrowType::Utf8,
            Self::Binary(_) | Self::VarBinary(_) => ArrowType::Binary,
            Self::Date => ArrowType::Date32,
            Self::Time(_) => ArrowType::Time32(TimeUnit::Millisecond),
            Self::Timestamp(_) => ArrowType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampLtz(_) => ArrowType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Array(&element) => ArrowType::List(Arc::new(field("element", element, true))),
            Self::Map(&(key, value)) => {
                let entry =
                    ArrowType::Struct(vec![field("key", key, false), field("value", value, true)].into());
                ArrowType::Map(Arc::new(Field::new("key_value", entry, false)), false)
            }
            Self::Row(fields) => {
                ArrowType::Struct(fields.iter().map(|each| field(&each.name, each.data_type, true)).collect())
            }
        }
    }

    /// The short name that Flink CDC prints.
    pub fn flink_name(self) -> String {
        self.name(|precision| format!("TIMESTAMP_LTZ({precision})"))
    }

    fn name(self, instant: fn(u8) -> String) -> String {
        match self {
            Self::Boolean => "BOOLEAN".into(),
            Self::TinyInt => "TINYINT".into(),
            Self::SmallInt => "SMALLINT".into(),
            Self::Int => "INT".into(),
            Self::BigInt => "BIGINT".into(),
            Self::Float => "FLOAT".into(),
            Self::Double => "DOUBLE".into(),
            Self::Decimal { precision, scale } => format!("DECIMAL({precision}, {scale})"),
            Self::STRING => "STRING".into(),
            Self::BYTES => "BYTES".into(),
            Self::Char(length) => format!("CHAR({length})"),
            Self::VarChar(length) => format!("VARCHAR({length})"),
            Self::Binary(length) => format!("BINARY({length})"),
            Self::VarBinary(length) => format!("VARBINARY({length})"),
            Self::Date => "DATE".into(),
            Self::Time(precision) => format!("TIME({precision})"),
            Self::Timestamp(precision) => format!("TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => instant(precision),
            Self::Array(element) => format!("ARRAY<{}>", element.name(instant)),
            Self::Map((key, value)) => format!("MAP<{}, {}>", key.name(instant), value.name(instant)),
            Self::Row(fields) => {
                let field = |field: &RowField| format!("{} {}", field.name, field.data_type.name(instant));
                format!("ROW<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// The SQL name, as Flink and Paimon write it.
impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name(|precision| format!("TIMESTAMP({precision}) WITH LOCAL TIME ZONE")))
    }
}
