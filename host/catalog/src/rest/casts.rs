//! The changes of type that Java Paimon allows, and so a REST catalog.

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    /// With its size in bytes.
    Integer(u8),
    Decimal,
    Float,
    Double,
    Char,
    VarChar,
    Binary,
    VarBinary,
    Date,
    Time,
    Timestamp,
    Other,
}

use Kind::*;

fn kind_of(type_name: &str) -> Kind {
    match type_name.split(['(', ' ']).next().unwrap_or_default() {
        "BOOLEAN" => Boolean,
        "TINYINT" => Integer(1),
        "SMALLINT" => Integer(2),
        "INT" => Integer(4),
        "BIGINT" => Integer(8),
        "DECIMAL" => Decimal,
        "FLOAT" => Float,
        "DOUBLE" => Double,
        "CHAR" => Char,
        "VARCHAR" | "STRING" => VarChar,
        "BINARY" => Binary,
        "VARBINARY" | "BYTES" => VarBinary,
        "DATE" => Date,
        "TIME" => Time,
        "TIMESTAMP" => Timestamp,
        _ => Other,
    }
}

/// `may_narrow` unless the table has `disable-explicit-type-casting`.
pub fn is_allowed(from: &str, to: &str, may_narrow: bool) -> bool {
    let is_number = |kind| matches!(kind, Integer(_) | Decimal | Float | Double);
    match (kind_of(from), kind_of(to)) {
        (Other, _) | (_, Other) | (Time, Time) => false,
        (from, to) if from == to => true,
        (Integer(from), Integer(to)) if from < to => true,
        (Integer(_) | Decimal, Float) | (Char, VarChar) | (Binary, VarBinary) | (Timestamp, Date | Time) => {
            true
        }
        (from, Decimal | Double) if is_number(from) => true,
        _ if !may_narrow => false,
        (Date | Time | Timestamp, Char | VarChar) => to == "STRING",
        (_, Char | VarChar) | (Char | VarChar, _) => true,
        (VarBinary, Binary) | (Integer(_), Boolean) | (Date | Time, Timestamp) => true,
        (from, to) => (is_number(from) || from == Boolean) && is_number(to),
    }
}
