//! Owns a column's buffers.

use super::{Column, Output};
use crate::table::{Field, Kind};

pub struct Buffers {
    pub rows: usize,
    pub nulls: usize,
    pub validity: Output,
    pub offsets: Output,
    pub values: Output,
    pub children: Vec<Buffers>,
}

impl Buffers {
    pub fn new(field: &Field) -> Self {
        let mut offsets = Output::default();
        if has_offsets(field.kind) {
            offsets.put([0; 4]);
        }
        let (validity, values) = Default::default();
        Self {
            rows: 0,
            nulls: 0,
            validity,
            offsets,
            values,
            children: field.children.iter().map(Self::new).collect(),
        }
    }

    /// For a column that a batch lacks.
    pub fn all_null(field: &Field, rows: usize) -> Self {
        let mut buffers = Self::new(field);
        (0..rows).for_each(|_| buffers.push_null(field));
        buffers
    }

    /// A copy of a BINARY column, whose short values are filled up with zeros, as the type asks.
    pub fn padded(column: &Column, length: usize) -> Self {
        let mut buffers = Self::new(column.field);
        for row in 0..column.rows {
            let is_valid = !column.is_null(row);
            if is_valid {
                buffers.values.extend(column.bytes(row));
                buffers.values.zeros(length.saturating_sub(column.span(row).len()));
            }
            buffers.end_row(column.kind, is_valid);
        }
        buffers
    }

    pub fn push_null(&mut self, field: &Field) {
        match field.kind {
            Kind::Boolean => self.values.push_bit(self.rows, false),
            Kind::Row => {
                self.children.iter_mut().zip(&field.children).for_each(|(to, field)| to.push_null(field))
            }
            kind => self.values.zeros(kind.width().unwrap_or(0)),
        }
        self.end_row(field.kind, false);
    }

    /// Counts a row whose value has been written.
    pub fn end_row(&mut self, kind: Kind, is_valid: bool) {
        if has_offsets(kind) {
            let end = self.children.first().map_or(self.values.len(), |child| child.rows);
            self.offsets.put((end as u32).to_le_bytes());
        }
        self.validity.push_bit(self.rows, is_valid);
        self.nulls += usize::from(!is_valid);
        self.rows += 1;
    }

    pub fn view<'a>(&'a self, field: &'a Field) -> Column<'a> {
        let validity = if self.nulls == 0 { &[] } else { self.validity.bytes() };
        Column {
            children: self
                .children
                .iter()
                .zip(&field.children)
                .map(|(child, field)| child.view(field))
                .collect(),
            ..Column::flat(field, self.rows, (validity, self.offsets.bytes(), self.values.bytes()))
        }
    }

    /// The sum over all its buffers.
    pub fn measure(&self, size: fn(&Output) -> usize) -> usize {
        let own = size(&self.validity) + size(&self.offsets) + size(&self.values);
        own + self.children.iter().map(|child| child.measure(size)).sum::<usize>()
    }
}

fn has_offsets(kind: Kind) -> bool {
    kind.width().is_none() && !matches!(kind, Kind::Boolean | Kind::Row)
}
