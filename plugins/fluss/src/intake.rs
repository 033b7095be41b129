//! Lays a batch out in the server's columns, by name, and checks its values.

use inlet_sdk::{Batch, RowKind, SinkError, SinkResult, Table};

use crate::data::check::{self, Limits, Misfit};
use crate::data::{Buffers, Column, nested, text};
use crate::format::{Layout, RowFormat};
use crate::table::{Field, Kind, TableInfo};

/// For each of the server's columns, the batch's column of that name.
pub fn match_columns(table: &TableInfo, given: &Table) -> SinkResult<Vec<Option<usize>>> {
    let mut sources = vec![None; table.columns.len()];
    for (source, column) in given.columns.iter().enumerate() {
        let (name, type_name, path) = (&column.name, &column.data_type.name, &table.path);
        // The orders nearly always agree, which saves the search.
        let mut candidates = [source].into_iter().chain(0..table.columns.len());
        let index =
            candidates.find(|&index| table.columns.get(index).is_some_and(|field| field.name == *name));
        let index = index.ok_or_else(|| {
            SinkError::fatal(format!("{path} has no column `{name}` in Fluss"))
                .with_fix("add the column there, or leave it out of the rule's `projection`")
        })?;
        let field = &table.columns[index];
        if !Field::parse(name, type_name, true).is_some_and(|given| field.holds(&given)) {
            let message =
                format!("`{name}` of {path} is {} in Fluss, which can't hold {type_name}", field.type_name());
            return Err(SinkError::fatal(message).with_fix("cast it in the rule's `projection`"));
        }
        sources[index] = Some(source);
    }
    Ok(sources)
}

/// A column that's used as it came, or one that had to be made.
pub enum Source<'a> {
    Given((&'a [u8], &'a [u8], &'a [u8])),
    Made(Buffers),
}

pub fn fetch<'a>(
    table: &TableInfo,
    batch: &'a Batch,
    sources: &[Option<usize>],
) -> SinkResult<Vec<Source<'a>>> {
    let rows = batch.row_count();
    let fetch_one = |(field, source): (&Field, &Option<usize>)| {
        let Some(source) = *source else { return Ok(Source::Made(Buffers::all_null(field, rows))) };
        let buffers = batch.column_at(source).buffers();
        let column = Column::flat(field, rows, buffers);
        let is_short = |length: u32, row| column.span(row).len() < length as usize && !column.is_null(row);
        Ok(match field.kind {
            Kind::Binary(length) if (0..rows).any(|row| is_short(length, row)) => {
                Source::Made(Buffers::padded(&column, length as usize))
            }
            kind if kind.is_nested() => Source::Made(nested::parse(&column).map_err(|row| {
                let json: String = String::from_utf8_lossy(column.bytes(row)).chars().take(60).collect();
                SinkError::fatal(format!(
                    "`{}` of {} has a value that isn't {}: {json}",
                    field.name,
                    table.path,
                    field.type_name()
                ))
            })?),
            _ => Source::Given(buffers),
        })
    };
    table.columns.iter().zip(sources).map(fetch_one).collect()
}

pub fn view<'a>(table: &'a TableInfo, sources: &'a [Source], rows: usize) -> Vec<Column<'a>> {
    let view_one = |(field, source): (&'a Field, &'a Source)| match source {
        Source::Given(buffers) => Column::flat(field, rows, *buffers),
        Source::Made(buffers) => buffers.view(field),
    };
    table.columns.iter().zip(sources).map(view_one).collect()
}

pub fn check(table: &TableInfo, layout: &Layout, columns: &[Column], kinds: &[RowKind]) -> SinkResult<()> {
    let limits = Limits {
        has_arrow_log: table.property("table.log.format").is_none_or(|format| format == "arrow"),
        is_indexed: matches!(
            layout,
            Layout::Rows(RowFormat::Indexed) | Layout::Keyed { rows: RowFormat::Indexed, .. }
        ),
    };
    for (index, column) in columns.iter().enumerate() {
        let is_written = |row: usize| match kinds[row] {
            RowKind::Insert | RowKind::UpdateAfter => true,
            RowKind::UpdateBefore => false,
            RowKind::Delete => table.primary_key.contains(&index),
        };
        check::column(column, limits, &is_written).map_err(|Misfit { row, problem, fix }| {
            value_error(table, columns, index, row, problem).with_fix(fix)
        })?;
    }
    Ok(())
}

/// Names the table, the column and the row's key.
pub fn value_error(
    table: &TableInfo,
    columns: &[Column],
    index: usize,
    row: usize,
    problem: &str,
) -> SinkError {
    let part =
        |&index: &usize| format!("{} = {}", columns[index].field.name, text::shown(&columns[index], row));
    let key: Vec<_> = table.primary_key.iter().map(part).collect();
    let place = if key.is_empty() { String::new() } else { format!(", in the row with {},", key.join(", ")) };
    SinkError::fatal(format!("`{}` of {}{place} {problem}", columns[index].field.name, table.path))
}
