//! Finds values that a table would cut or misread, so that the encoders needn't fail.

use super::Column;
use crate::table::Kind;

/// What a table's formats add to its types' own limits.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Its log is Arrow, where a timestamp of more than 6 digits is 64 bits of nanoseconds.
    pub has_arrow_log: bool,
    /// Its rows are INDEXED, where CHAR(n) and BINARY(n) have n bytes, and readers drop the zeros at their end.
    pub is_indexed: bool,
}

pub struct Misfit {
    pub row: usize,
    pub problem: &'static str,
    pub fix: &'static str,
}

/// Looks only at the rows that are `wanted`.
pub fn column(column: &Column, limits: Limits, wanted: &dyn Fn(usize) -> bool) -> Result<(), Misfit> {
    if !column.field.nullable && !column.validity.is_empty() {
        let row = (0..column.rows).find(|&row| column.is_null(row) && wanted(row));
        let fix = "give it a value with COALESCE in the rule's `projection`, or filter such rows out";
        row.map_or(Ok(()), |row| {
            Err(Misfit { row, problem: "is NULL, which the table doesn't allow", fix })
        })?;
    }
    let too_fine = "has more digits after the seconds than its type";
    match column.kind {
        Kind::Binary(length) => {
            refuse(column, wanted, "is longer than its type", |row| {
                column.span(row).len() > length as usize
            })?;
            let problem = "ends with a zero byte, which the INDEXED format cuts off a BINARY";
            refuse(column, wanted, problem, |row| limits.is_indexed && column.bytes(row).ends_with(&[0]))
        }
        Kind::Char(length) if limits.is_indexed => {
            refuse(column, wanted, "doesn't fit the bytes that the INDEXED format gives a CHAR", |row| {
                column.span(row).len() > length as usize || column.bytes(row).ends_with(&[0])
            })
        }
        Kind::Time(0) => refuse(column, wanted, too_fine, |row| column.int(row) % 1000 != 0),
        Kind::Timestamp(digits) | Kind::TimestampLtz(digits) => match digits {
            0 => refuse(column, wanted, too_fine, |row| column.long(row) % 1_000_000 != 0),
            1..=3 => refuse(column, wanted, too_fine, |row| column.long(row) % 1000 != 0),
            7.. if limits.has_arrow_log => {
                let problem = "is outside the years 1678 to 2261, which Fluss keeps to more than 6 digits";
                refuse(column, wanted, problem, |row| column.long(row).checked_mul(1000).is_none())
            }
            _ => Ok(()),
        },
        Kind::Row => {
            let wanted = |row| !column.is_null(row) && wanted(row);
            column.children.iter().try_for_each(|child| self::column(child, limits, &wanted))
        }
        Kind::Array | Kind::Map => {
            let ends = &column.offsets.as_chunks().0[1..];
            let owner = |element| ends.partition_point(|&end| u32::from_le_bytes(end) as usize <= element);
            column.children.iter().try_for_each(|child| {
                let limits = Limits { is_indexed: limits.is_indexed && child.kind.is_nested(), ..limits };
                self::column(child, limits, &|element| wanted(owner(element)))
                    .map_err(|misfit| Misfit { row: owner(misfit.row), ..misfit })
            })
        }
        _ => Ok(()),
    }
}

fn refuse(
    column: &Column,
    wanted: &dyn Fn(usize) -> bool,
    problem: &'static str,
    is_bad: impl Fn(usize) -> bool,
) -> Result<(), Misfit> {
    let fix = "cast it in the rule's `projection`, or write to a table whose type holds it";
    let row = (0..column.rows).find(|&row| is_bad(row) && !column.is_null(row) && wanted(row));
    row.map_or(Ok(()), |row| Err(Misfit { row, problem, fix }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::nested::tests;

    #[test]
    fn a_misfit_is_traced_to_its_row() {
        let limits = Limits { has_arrow_log: true, is_indexed: true };
        let row = |type_name, rows| {
            column(&tests::column(type_name, rows), limits, &|_| true).err().map(|misfit| misfit.row)
        };
        assert_eq!(row("ARRAY<TIME(0)>", &[r#"["01:00:00", null]"#, "[]", r#"["01:00:00.5"]"#]), Some(2));
        assert_eq!(row("TIMESTAMP(9)", &["null", r#""9999-12-31 00:00:00""#]), Some(1));
        assert_eq!(row("CHAR(2)", &[r#""ab""#, r#""éé""#]), Some(1));
        assert_eq!(row("BINARY(2)", &[r#""0007""#, "null", r#""0700""#]), Some(2));
        assert_eq!(row("ARRAY<CHAR(2)>", &[r#"["éé"]"#]), None);
    }
}
