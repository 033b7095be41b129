//! `inlet table scan`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;

use comfy_table::presets::ASCII_FULL_CONDENSED;
use inlet_core::{Column, DataType, Result, Within, cell_text};
use inlet_paimon::Scan;
use inlet_store::Store;

use super::visible;
use crate::args::{Format, ScanArgs};

/// Aligning needs the rows in memory, so a long table is printed in pages.
const PAGE_ROWS: usize = 10_000;

type Row = Vec<Option<String>>;

pub fn scan(args: &ScanArgs) -> Result<()> {
    let warehouse = Store::at(&args.warehouse, Path::new("")).within(|| "--warehouse")?;
    let scan = Scan::latest(&warehouse, &args.table.parse()?)?;
    let columns = scan.columns();
    let mut printer =
        Printer { out: BufWriter::new(io::stdout().lock()), format: args.format, columns, page: Vec::new() };
    let mut left = args.limit.unwrap_or(usize::MAX);
    let mut printed = printer.header();
    scan.for_each(|values| {
        let rows = values[0].len().min(left);
        left -= rows;
        let cells = |row| {
            columns
                .iter()
                .zip(values)
                .map(|(column, values)| cell_text(values.as_ref(), column.data_type, row))
                .collect()
        };
        if printed.is_ok() {
            printed = (0..rows).try_for_each(|row| printer.row(cells(row)));
        }
        Ok(if left == 0 || printed.is_err() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    super::printed(printed.and_then(|()| printer.finish()))
}

struct Printer<'a, W> {
    out: W,
    format: Format,
    columns: &'a [Column],
    page: Vec<Row>,
}

impl<W: Write> Printer<'_, W> {
    fn header(&mut self) -> io::Result<()> {
        match self.format {
            Format::Csv => self.row(self.columns.iter().map(|column| Some(column.name.clone())).collect()),
            Format::Table | Format::Json => Ok(()),
        }
    }

    fn row(&mut self, cells: Row) -> io::Result<()> {
        match self.format {
            Format::Csv => {
                writeln!(self.out, "{}", cells.into_iter().map(csv_field).collect::<Vec<_>>().join(","))
            }
            Format::Json => {
                let member = |(column, cell): (&Column, _)| {
                    format!("{}:{}", json_string(&column.name), json_value(cell, column.data_type))
                };
                writeln!(
                    self.out,
                    "{{{}}}",
                    self.columns.iter().zip(cells).map(member).collect::<Vec<_>>().join(",")
                )
            }
            Format::Table => {
                if self.page.len() == PAGE_ROWS {
                    self.print_page()?;
                }
                self.page.push(cells);
                Ok(())
            }
        }
    }

    fn print_page(&mut self) -> io::Result<()> {
        let mut table = comfy_table::Table::new();
        table
            .load_preset(ASCII_FULL_CONDENSED)
            .set_header(self.columns.iter().map(|column| visible(&column.name)));
        table.add_rows(
            self.page
                .drain(..)
                .map(|row| row.into_iter().map(|cell| visible(cell.as_deref().unwrap_or("NULL")))),
        );
        writeln!(self.out, "{table}")
    }

    fn finish(mut self) -> io::Result<()> {
        if matches!(self.format, Format::Table) {
            self.print_page()?;
        }
        self.out.flush()
    }
}

fn csv_field(cell: Option<String>) -> String {
    match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        other => other.unwrap_or_default(),
    }
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn json_value(cell: Option<String>, data_type: DataType) -> String {
    use DataType::*;
    match (cell, data_type) {
        (None, _) => "null".to_owned(),
        (Some(text), Boolean | TinyInt | SmallInt | Int | BigInt) => text,
        (Some(text), Float | Double) if text.parse().is_ok_and(f64::is_finite) => text,
        (Some(text), _) => json_string(&text),
    }
}
