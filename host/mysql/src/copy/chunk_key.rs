//! The columns that a table is cut by, and comparing keys exactly as the server does.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, DecimalType, Int64Type};
use chrono::{DateTime, NaiveDate};
use inlet_core::{ChangeBatch, DataType, Error, Result};
use serde::{Deserialize, Serialize};

use crate::client::{Link, quote_name, quote_text};
use crate::schema::{CapturedColumn, CapturedTable, ColumnKind};
use crate::values::Charset;

const COMPARISONS_IN_A_QUERY: usize = 500;

/// A value for each column of the chunk key. Part of the state's format.
pub type Bound = Vec<Part>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// As Arrow holds it: an unscaled decimal, days, or microseconds.
    Number(i128),
    Bytes(#[serde(with = "hex")] Vec<u8>),
}

/// The longest start of the primary key whose order we can follow. When it's empty, the table is one chunk.
pub struct ChunkKey<'a> {
    table: &'a CapturedTable,
    pub columns: &'a [usize],
}

impl<'a> ChunkKey<'a> {
    pub fn of(table: &'a CapturedTable) -> Self {
        use ColumnKind::*;
        let key = &table.definition.primary_key;
        let is_ordered =
            |&&index: &&usize| match (&table.definition.columns[index].kind, table.column(index).data_type) {
                (Decimal { .. } | Date | DateTime(_), DataType::STRING) => false,
                (kind, _) => !matches!(
                    kind,
                    Float { .. } | Double | Bit(_) | Time(_) | Enum(_) | Set(_) | Json | Unsupported(_)
                ),
            };
        Self { table, columns: &key[..key.iter().take_while(is_ordered).count()] }
    }

    /// Then a range of N values holds at most N rows.
    pub fn is_one_integer(&self) -> bool {
        let [only] = self.table.definition.primary_key[..] else { return false };
        matches!(self.table.definition.columns[only].kind, ColumnKind::Integer { .. })
    }

    pub fn names(&self) -> String {
        self.columns
            .iter()
            .map(|&index| quote_name(&self.table.definition.columns[index].name))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Takes an array for each of the key's columns.
    pub fn first_bound(values: &[ArrayRef]) -> Result<Bound> {
        let part = |column: &ArrayRef| {
            Ok(match bytes_at(column, 0) {
                Some(bytes) => Part::Bytes(bytes.to_vec()),
                None => Part::Number(numbers(column)?[0]),
            })
        };
        values.iter().map(part).collect()
    }

    /// The SQL condition for keys after `lower` and up to `upper`, in the form that the optimizer makes a range of.
    pub fn condition(&self, lower: Option<&Bound>, upper: Option<&Bound>) -> String {
        let side = |bound: &Bound, strict: &str, last: &str| {
            let parts = self.columns.iter().zip(bound).map(|(&index, part)| {
                let column = self.table.column(index);
                (quote_name(&column.definition.name), literal(column, part))
            });
            parts.rev().fold(String::new(), |rest, (name, value)| match rest.is_empty() {
                true => format!("{name} {last} {value}"),
                false => format!("({name} {strict} {value} OR ({name} = {value} AND {rest}))"),
            })
        };
        let sides = [lower.map(|bound| side(bound, ">", ">")), upper.map(|bound| side(bound, "<", "<="))];
        sides
            .into_iter()
            .flatten()
            .reduce(|lower, upper| format!("{lower} AND {upper}"))
            .unwrap_or("TRUE".to_owned())
    }

    /// For each row, whether its key is at most `bound`. Text is compared by the server: only it
    /// knows the collation.
    pub fn rows_up_to(&self, batch: &ChangeBatch, bound: &Bound, link: &mut Link) -> Result<Vec<bool>> {
        let mut order = vec![Ordering::Equal; batch.len()];
        for (&index, part) in self.columns.iter().zip(bound) {
            let (column, values) = (self.table.column(index), &batch.columns[index]);
            let undecided: Vec<_> = (0..batch.len()).filter(|&row| order[row].is_eq()).collect();
            let bytes = || undecided.iter().map(|&row| bytes_at(values, row).unwrap_or_default());
            let found: Vec<_> = match part {
                Part::Number(limit) => numbers(values)
                    .map(|numbers| undecided.iter().map(|&row| numbers[row].cmp(limit)).collect())?,
                Part::Bytes(limit) if column.definition.kind.is_text() => {
                    collate(column, &bytes().collect::<Vec<_>>(), limit, link)?
                }
                Part::Bytes(limit) => bytes().map(|value| value.cmp(limit)).collect(),
            };
            undecided.iter().zip(found).for_each(|(&row, found)| order[row] = found);
        }
        Ok(order.into_iter().map(Ordering::is_le).collect())
    }
}

fn collate(
    column: CapturedColumn<'_>,
    values: &[&[u8]],
    limit: &[u8],
    link: &mut Link,
) -> Result<Vec<Ordering>> {
    // An update's two images, and the rows of one tenant, repeat a value.
    let repeats: Vec<_> = values.chunk_by(|a, b| a == b).collect();
    let mut order = Vec::with_capacity(values.len());
    for repeats in repeats.chunks(COMPARISONS_IN_A_QUERY) {
        // A variable's collation beats a literal's, and naming it once makes the query four times cheaper.
        let comparisons: Vec<_> =
            repeats.iter().map(|same| format!("STRCMP({},@bound)+1", quote_text(same[0]))).collect();
        let row = link.run(|connection| {
            connection.query(&format!("SET @bound = {}", text_literal(column, limit)))?;
            connection.query_row(&format!("SELECT CONCAT({}) AS signs", comparisons.join(",")))
        })?;
        if row.text(0).len() != repeats.len() {
            return Err(Error::fatal(format!(
                "the server couldn't compare values of `{}`",
                column.definition.name
            )));
        }
        order.extend(
            row.text(0)
                .bytes()
                .zip(repeats)
                .flat_map(|(digit, same)| std::iter::repeat_n(digit.cmp(&b'1'), same.len())),
        );
    }
    Ok(order)
}

fn bytes_at(column: &ArrayRef, row: usize) -> Option<&[u8]> {
    column
        .as_string_opt::<i32>()
        .map(|text| text.value(row).as_bytes())
        .or_else(|| Some(column.as_binary_opt::<i32>()?.value(row)))
}

fn numbers(column: &ArrayRef) -> Result<Vec<i128>> {
    Ok(match column.data_type() {
        ArrowType::Decimal128(..) => column.as_primitive::<Decimal128Type>().values().to_vec(),
        _ => cast(column, &ArrowType::Int64)?
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .map(|&number| number.into())
            .collect(),
    })
}

fn literal(column: CapturedColumn<'_>, part: &Part) -> String {
    match (part, column.data_type) {
        (Part::Bytes(text), _) if column.definition.kind.is_text() => text_literal(column, text),
        (Part::Bytes(bytes), _) => format!("_binary X'{}'", hex::encode(bytes)),
        (&Part::Number(unscaled), DataType::Decimal { scale: scale @ 1.., .. }) => {
            Decimal128Type::format_decimal(unscaled, 38, scale as i8)
        }
        (&Part::Number(days), DataType::Date) => {
            format!("'{}'", NaiveDate::from_epoch_days(days as i32).unwrap_or_default())
        }
        (&Part::Number(micros), DataType::Timestamp(_) | DataType::TimestampLtz(_)) => {
            format!("'{}'", DateTime::from_timestamp_micros(micros as i64).unwrap_or_default().naive_utc())
        }
        (Part::Number(number), _) => number.to_string(),
    }
}

fn text_literal(column: CapturedColumn<'_>, text: &[u8]) -> String {
    let collation = column.definition.collation.as_deref().unwrap_or("utf8mb4_bin");
    format!(
        "CONVERT({} USING {}) COLLATE {}",
        quote_text(text),
        quote_name(Charset::name_in(collation)),
        quote_name(collation)
    )
}
