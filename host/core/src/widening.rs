//! Which type holds which, and the type that two shards' columns merge into.

use crate::DataType::{self, *};

const MAX_DECIMAL_DIGITS: u8 = 38;
/// All that a timestamp holds.
const MICROSECONDS: u8 = 6;

impl DataType {
    /// Whether every value of `narrow` is a value of this type, of the same kind.
    pub fn holds(self, narrow: Self) -> bool {
        match (self, narrow) {
            _ if self == narrow => true,
            (VarChar(room) | Char(room), Char(length)) | (VarChar(room), VarChar(length)) => room >= length,
            (VarBinary(room), Binary(length) | VarBinary(length)) => room >= length,
            (Time(room), Time(digits))
            | (Timestamp(room), Timestamp(digits))
            | (TimestampLtz(room), TimestampLtz(digits)) => room >= digits,
            (Timestamp(_), Date) | (TinyInt | SmallInt | Int | BigInt, Boolean) => true,
            (Float, TinyInt | SmallInt) | (Double, TinyInt | SmallInt | Int | Float) => true,
            (TinyInt | SmallInt | Int | BigInt, Decimal { .. }) => false,
            _ => match (self.digits(), narrow.digits()) {
                (Some((whole, scale)), Some((its_whole, its_scale))) => {
                    whole >= its_whole && scale >= its_scale
                }
                _ => false,
            },
        }
    }

    /// Whether converting to `other` goes between a time on a clock and an instant.
    pub fn needs_zone_for(self, other: Self) -> bool {
        matches!(
            (self, other),
            (TimestampLtz(_), Date | Timestamp(_))
                | (Date | Timestamp(_) | Char(_) | VarChar(_), TimestampLtz(_))
        )
    }

    /// Flink CDC's rules, so that the merged tables that it made can go on. But two binary types stay binary:
    /// rows from before a shard's change couldn't be read as base64. And a flag beside a number is a number, as in MySQL.
    pub fn merged_with(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        self.merged_one_way(other).or_else(|| other.merged_one_way(self)).unwrap_or(Self::STRING)
    }

    fn merged_one_way(self, other: Self) -> Option<Self> {
        Some(match (self, other) {
            (Decimal { .. }, Boolean) => self,
            (Decimal { .. }, _) => {
                let ((whole, scale), (its_whole, its_scale)) = (self.digits()?, other.digits()?);
                let whole = whole.max(its_whole);
                let scale = scale.max(its_scale).min(MAX_DECIMAL_DIGITS - whole);
                Decimal { precision: whole + scale, scale }
            }
            (TinyInt | SmallInt | Int | BigInt, Boolean) => self,
            (SmallInt | Int | BigInt | Float, TinyInt | SmallInt | Int) if self.holds(other) => self,
            (Float | Double, TinyInt | SmallInt | Int | BigInt | Float) => Double,
            (Binary(one) | VarBinary(one), Binary(another) | VarBinary(another)) => {
                VarBinary(one.max(another))
            }
            (Timestamp(one), Timestamp(another)) => Timestamp(one.max(another)),
            (TimestampLtz(one), Timestamp(another) | TimestampLtz(another)) => TimestampLtz(one.max(another)),
            (Timestamp(_), Date) => Timestamp(MICROSECONDS),
            (TimestampLtz(_), Date) => TimestampLtz(MICROSECONDS),
            _ => return None,
        })
    }

    /// An exact number's digits before and after the point.
    fn digits(self) -> Option<(u8, u8)> {
        match self {
            TinyInt => Some((3, 0)),
            SmallInt => Some((5, 0)),
            Int => Some((10, 0)),
            BigInt => Some((19, 0)),
            Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_merge_as_in_flink_cdc() {
        for (one, other, merged) in [
            ("INT", "BIGINT", "BIGINT"),
            ("TINYINT", "SMALLINT", "SMALLINT"),
            ("FLOAT", "SMALLINT", "FLOAT"),
            ("FLOAT", "INT", "DOUBLE"),
            ("DOUBLE", "BIGINT", "DOUBLE"),
            ("DECIMAL(10, 2)", "DECIMAL(8, 5)", "DECIMAL(13, 5)"),
            ("DECIMAL(4, 2)", "BIGINT", "DECIMAL(21, 2)"),
            ("DECIMAL(38, 0)", "DECIMAL(10, 5)", "DECIMAL(38, 0)"),
            ("TIMESTAMP(3)", "TIMESTAMP_LTZ(0)", "TIMESTAMP_LTZ(3)"),
            ("DATE", "TIMESTAMP(0)", "TIMESTAMP(6)"),
            ("VARCHAR(5)", "VARCHAR(9)", "STRING"),
            ("BINARY(5)", "VARBINARY(9)", "VARBINARY(9)"),
            ("DECIMAL(4, 2)", "DOUBLE", "STRING"),
        ] {
            let [one, other]: [DataType; 2] = [one, other].map(|name| name.parse().unwrap());
            assert_eq!(one.merged_with(other).flink_name(), merged);
            assert_eq!(other.merged_with(one).flink_name(), merged);
        }
    }

    #[test]
    fn a_type_holds_only_what_it_cannot_lose() {
        let holds =
            |wide: &str, narrow: &str| wide.parse::<DataType>().unwrap().holds(narrow.parse().unwrap());
        assert!(holds("BIGINT", "INT") && holds("DECIMAL(12, 2)", "INT") && holds("STRING", "CHAR(3)"));
        assert!(!holds("DOUBLE", "BIGINT") && !holds("DECIMAL(12, 4)", "DECIMAL(12, 2)"));
        assert!(!holds("INT", "DECIMAL(10, 0)") && !holds("STRING", "INT"));
    }
}
