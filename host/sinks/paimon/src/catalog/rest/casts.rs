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
    Instant,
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
        "TIMESTAMP" if type_name.ends_with("ZONE") => Instant,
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
        (Date | Time | Timestamp | Instant, Char | VarChar) => to == "STRING",
        (_, Char | VarChar) | (Char | VarChar, _) => true,
        (VarBinary, Binary) | (Integer(_), Boolean) | (Date | Time, Timestamp | Instant) => true,
        (Instant, Date | Time)
        | (Integer(4..), Timestamp | Instant)
        | (Timestamp | Instant, Integer(4..)) => true,
        (from, to) => (is_number(from) || from == Boolean) && is_number(to),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_casts_are_implicit_some_explicit_and_some_missing() {
        let allowed = |from, to| [false, true].map(|may_narrow| is_allowed(from, to, may_narrow));
        assert_eq!(allowed("INT", "DECIMAL(20, 0)"), [true, true]);
        assert_eq!(allowed("BIGINT", "INT"), [false, true]);
        assert_eq!(allowed("TIMESTAMP(3) WITH LOCAL TIME ZONE", "DATE"), [false, true]);
        assert_eq!(allowed("TIME(0)", "TIME(3)"), [false, false]);
    }
}
