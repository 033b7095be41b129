//! Reads a column's buffers.

use std::ops::Range;

use crate::table::{Field, Kind};

/// Laid out as in the plugin interface, except that a nested column has children, as in Arrow, and no JSON.
pub struct Column<'a> {
    /// A copy of the field's, to save a load for each value.
    pub kind: Kind,
    pub field: &'a Field,
    pub rows: usize,
    /// Empty when no row is NULL.
    pub validity: &'a [u8],
    pub offsets: &'a [u8],
    pub values: &'a [u8],
    pub children: Vec<Column<'a>>,
}

impl<'a> Column<'a> {
    pub fn flat(field: &'a Field, rows: usize, buffers: (&'a [u8], &'a [u8], &'a [u8])) -> Self {
        let (validity, offsets, values) = buffers;
        Self { kind: field.kind, field, rows, validity, offsets, values, children: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.offsets.len() + self.values.len() + self.children.iter().map(Self::size).sum::<usize>()
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity.get(row / 8).is_some_and(|bits| bits >> (row % 8) & 1 == 0)
    }

    #[inline(always)]
    pub fn boolean(&self, row: usize) -> bool {
        self.values[row / 8] >> (row % 8) & 1 == 1
    }

    #[inline(always)]
    pub fn raw<const WIDTH: usize>(&self, row: usize) -> [u8; WIDTH] {
        self.values.as_chunks().0[row]
    }

    #[inline(always)]
    pub fn int(&self, row: usize) -> i32 {
        i32::from_le_bytes(self.raw(row))
    }

    #[inline(always)]
    pub fn long(&self, row: usize) -> i64 {
        i64::from_le_bytes(self.raw(row))
    }

    #[inline(always)]
    pub fn decimal(&self, row: usize) -> i128 {
        i128::from_le_bytes(self.raw(row))
    }

    /// A decimal as Java's `BigInteger` writes it: big-endian, in the fewest bytes. Gives them, and how many count.
    #[inline(always)]
    pub fn big_integer(&self, row: usize) -> ([u8; 16], usize) {
        let number = self.decimal(row);
        let spare = ((number ^ (number >> 127)).leading_zeros() - 1) / 8;
        ((number << (spare * 8)).to_be_bytes(), 16 - spare as usize)
    }

    /// A timestamp's milliseconds, and the nanoseconds after them.
    #[inline(always)]
    pub fn moment(&self, row: usize) -> (i64, u32) {
        let micros = self.long(row);
        (micros.div_euclid(1000), micros.rem_euclid(1000) as u32 * 1000)
    }

    /// Of `values`, or for an array or a map, of the children's rows.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        let offsets = self.offsets.as_chunks().0;
        u32::from_le_bytes(offsets[row]) as usize..u32::from_le_bytes(offsets[row + 1]) as usize
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &'a [u8] {
        &self.values[self.span(row)]
    }
}
