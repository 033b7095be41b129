//! A column's values in files from before its type changed. Java converts them as it reads, and a
//! compaction must give the same values, so only the changes on which the two agree are supported.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::compute::min;
use arrow::datatypes::TimestampMicrosecondType;
use inlet_core::DataType::{self, *};
use inlet_core::{Conversion, Error, Misfit, Result, Zone, cell_text};

use crate::format::datum::has_nanos;

/// A change to or from an instant is missing: Java would use each reader's own time zone.
pub fn is_supported(from: DataType, to: DataType) -> bool {
    let is_integer = |data_type| matches!(data_type, TinyInt | SmallInt | Int | BigInt);
    let is_number = |data_type| is_integer(data_type) || matches!(data_type, Float | Double | Decimal { .. });
    match (from, to) {
        _ if from == to => true,
        _ if from.is_nested() || to.is_nested() || has_nanos(from) && !has_nanos(to) => false,
        (TimestampLtz(_), TimestampLtz(_)) => true,
        (TimestampLtz(_), _) => false,
        (Date | Time(_) | Timestamp(_), Char(_) | VarChar(_)) => to == DataType::STRING,
        (_, Char(_) | VarChar(_)) => true,
        (Char(_) | VarChar(_) | Binary(_) | VarBinary(_), Binary(_) | VarBinary(_)) => true,
        (Char(_) | VarChar(_) | Date | Timestamp(_), Date | Timestamp(_)) => true,
        (Char(_) | VarChar(_) | Boolean, _) => is_number(to),
        (_, Boolean) => is_integer(from),
        _ => is_number(from) && is_number(to),
    }
}

/// The error is `Unsupported`, and says what keeps the values from being read.
pub fn read_as(values: &ArrayRef, from: DataType, to: DataType) -> Result<ArrayRef> {
    if from == to {
        return Ok(values.clone());
    }
    if !is_supported(from, to) {
        return Err(Error::unsupported(format!(
            "Paimon's readers can't be relied on to read {from} as {to}"
        )));
    }
    let misfit = |row| {
        let value: String = cell_text(values, from, row).unwrap_or_default().chars().take(60).collect();
        Error::unsupported(format!("the table's files hold {value:?}, which {to} can't"))
    };
    let texts = matches!(to, Char(_) | VarChar(_)).then(|| as_java_text(values, from)).flatten();
    let (input, from) = match texts {
        Some(texts) => (&texts.map_err(|Misfit { row }| misfit(row))?, DataType::STRING),
        None => (values, from),
    };
    // Java cuts an integer's fraction where MySQL rounds it, and its releases disagree on times before 1970.
    let has_early_times =
        values.as_primitive_opt::<TimestampMicrosecondType>().and_then(min).is_some_and(|first| first < 0);
    let may_round = !matches!(to, TinyInt | SmallInt | Int | BigInt) && !has_early_times;
    let converted = Conversion { from, to, zone: &Zone::utc(), may_round }.apply(input);
    converted.map(|converted| padded(converted, to)).map_err(|Misfit { row }| misfit(row))
}

/// `None` for the types that Paimon prints as Flink CDC does.
fn as_java_text(values: &ArrayRef, from: DataType) -> Option<Result<ArrayRef, Misfit>> {
    let text = |row| match from {
        Binary(_) | VarBinary(_) => {
            str::from_utf8(values.as_binary::<i32>().value(row)).ok().map(str::to_owned)
        }
        Time(1..) => cell_text(values, from, row).map(|mut text| {
            text.truncate(text.trim_end_matches('0').len().max("00:00:00.0".len()).min("00:00:00.000".len()));
            text
        }),
        _ => cell_text(values, from, row),
    };
    matches!(from, Binary(_) | VarBinary(_) | Time(_) | Timestamp(_)).then(|| {
        let texts = (0..values.len())
            .map(|row| values.is_valid(row).then(|| text(row).ok_or(Misfit { row })).transpose());
        Ok(Arc::new(texts.collect::<Result<StringArray, _>>()?) as ArrayRef)
    })
}

fn padded(values: ArrayRef, to: DataType) -> ArrayRef {
    match to {
        Char(length) => {
            let pad = |text: &str| format!("{text}{}", " ".repeat(length as usize - text.chars().count()));
            Arc::new(values.as_string::<i32>().iter().map(|text| text.map(pad)).collect::<StringArray>())
        }
        Binary(length) => {
            let pad = |bytes: &[u8]| [bytes, &vec![0; length as usize - bytes.len()]].concat();
            Arc::new(values.as_binary::<i32>().iter().map(|bytes| bytes.map(pad)).collect::<BinaryArray>())
        }
        _ => values,
    }
}
