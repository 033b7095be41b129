//! DECIMAL: as text in results, and in groups of nine digits in the binlog.

use std::io::Write;

use crate::cursor::{Cursor, Malformed, Parsed};

const GROUP: u8 = 9;
const BYTES_FOR_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const POWERS_OF_TEN: [u64; 10] =
    [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// How a DECIMAL(precision, scale) is laid out, worked out once for its column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Groups {
    /// The digits in each group, most significant first.
    digits: [u8; 10],
    count: u8,
    before_point: u8,
}

impl Groups {
    pub fn new(precision: u8, scale: u8) -> Parsed<Self> {
        let whole =
            precision.checked_sub(scale).filter(|_| (1..=81).contains(&precision)).ok_or(Malformed)?;
        let full = |digits: u8| std::iter::repeat_n(GROUP, (digits / GROUP).into());
        let all = [whole % GROUP].into_iter().chain(full(whole)).chain(full(scale)).chain([scale % GROUP]);
        let mut groups = Self { digits: [0; 10], count: 0, before_point: whole.div_ceil(GROUP) };
        for digits in all.filter(|&digits| digits > 0) {
            *groups.digits.get_mut(usize::from(groups.count)).ok_or(Malformed)? = digits;
            groups.count += 1;
        }
        Ok(groups)
    }

    /// Calls `take` with each group's digit count and value, and gives whether the number is negative.
    #[inline]
    fn read(&self, row: &mut Cursor<'_>, mut take: impl FnMut(u8, u64)) -> Parsed<bool> {
        let negative = row.0.first().ok_or(Malformed)? & 0x80 == 0;
        for (index, &digits) in self.digits[..self.count.into()].iter().enumerate() {
            let bytes = BYTES_FOR_DIGITS[usize::from(digits)];
            // A negative number has every bit flipped, and the very first bit is flipped once more.
            let flipped =
                if negative { (1 << (8 * bytes)) - 1 } else { 0 } ^ u64::from(index == 0) << (8 * bytes - 1);
            take(digits, row.be(bytes)? ^ flipped);
        }
        Ok(negative)
    }

    /// For at most 38 digits.
    #[inline]
    pub fn read_unscaled(&self, row: &mut Cursor<'_>) -> Parsed<i128> {
        let mut value = 0u128;
        let negative = self.read(row, |digits, group| {
            value = value.wrapping_mul(POWERS_OF_TEN[usize::from(digits)].into()).wrapping_add(group.into())
        })?;
        Ok(if negative { value.wrapping_neg() } else { value } as i128)
    }

    pub fn read_text(&self, row: &mut Cursor<'_>, out: &mut Vec<u8>) -> Parsed<()> {
        let start = out.len();
        let mut index = 0;
        out.push(b'0');
        let negative = self.read(row, |digits, group| {
            if index == self.before_point {
                out.push(b'.');
            }
            // Writing to a vector can't fail.
            let _ = write!(out, "{group:0width$}", width = digits.into());
            index += 1;
        })?;
        strip_leading_zeros(out, start);
        if negative && out[start..].iter().any(|digit| (b'1'..=b'9').contains(digit)) {
            out.insert(start, b'-');
        }
        Ok(())
    }
}

/// Of the number from `start` on. One stays before the point.
pub fn strip_leading_zeros(out: &mut Vec<u8>, start: usize) {
    let zeros = out[start..].windows(2).take_while(|pair| pair[0] == b'0' && pair[1] != b'.').count();
    out.drain(start..start + zeros);
}

/// From a result's text, which has exactly the column's scale and at most 38 digits.
#[inline]
pub fn parse_unscaled(text: &[u8]) -> Parsed<i128> {
    let (negative, digits) = text.strip_prefix(b"-").map_or((false, text), |digits| (true, digits));
    let mut value = 0i128;
    // Short pieces fit 64 bits, which is much faster.
    for piece in digits.chunks(18) {
        let (mut number, mut scale) = (0u64, 1u64);
        for &byte in piece.iter().filter(|&&byte| byte != b'.') {
            if !byte.is_ascii_digit() {
                return Err(Malformed);
            }
            (number, scale) = (number * 10 + u64::from(byte - b'0'), scale * 10);
        }
        value = value.wrapping_mul(scale.into()).wrapping_add(number.into());
    }
    Ok(if negative { value.wrapping_neg() } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_number() {
        let positive = [0x81, 0x0d, 0xfb, 0x38, 0xd2, 0x04, 0xd2];
        let groups = Groups::new(14, 4).unwrap();
        for (bytes, text) in [
            (positive, "1234567890.1234"),
            (positive.map(|byte| !byte), "-1234567890.1234"),
            ([0x80, 0, 0, 0, 0, 0, 5], "0.0005"),
        ] {
            let mut written = Vec::new();
            groups.read_text(&mut Cursor(&bytes), &mut written).unwrap();
            assert_eq!(written, text.as_bytes());
            assert_eq!(
                groups.read_unscaled(&mut Cursor(&bytes)).unwrap(),
                parse_unscaled(text.as_bytes()).unwrap()
            );
        }
    }
}
