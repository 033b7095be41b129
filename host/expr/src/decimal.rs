//! Decimal numbers with the rounding of Java's `BigDecimal`, in 128 bits.

use std::fmt::Arguments;
use std::io::{Cursor, Write};
use std::str::FromStr;

use arrow::datatypes::i256;

pub(crate) const MAX_DIGITS: u8 = 38;

const POWERS_OF_TEN: [i128; MAX_DIGITS as usize + 1] = {
    let (mut powers, mut index) = ([1; MAX_DIGITS as usize + 1], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

pub(crate) fn power_of_ten(exponent: i32) -> Option<i128> {
    POWERS_OF_TEN.get(usize::try_from(exponent).ok()?).copied()
}

/// Operations give `None` when the result needs more than 128 bits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Decimal {
    pub unscaled: i128,
    pub scale: i32,
}

impl Decimal {
    /// Keeps 38 significant digits, rounding half up.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, exponent) = match text.split_once(['e', 'E']) {
            Some((number, exponent)) => (number, exponent.parse::<i32>().ok()?),
            None => (text, 0),
        };
        let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let full = power_of_ten(i32::from(MAX_DIGITS) - 1)?;
        let (mut unscaled, mut dropped, mut rounds_up) = (0, 0, false);
        for byte in whole.bytes().chain(fraction.bytes()) {
            let digit = char::from(byte).to_digit(10)?;
            if unscaled < full {
                unscaled = unscaled * 10 + i128::from(digit);
            } else {
                rounds_up |= dropped == 0 && digit >= 5;
                dropped += 1;
            }
        }
        let size = unscaled + i128::from(rounds_up);
        let scale = (fraction.len() as i64 - dropped - i64::from(exponent)).clamp(-9999, 9999) as i32;
        Some(Self { unscaled: if number.starts_with('-') { -size } else { size }, scale })
    }

    /// The digits that Java prints for a FLOAT or a DOUBLE; `None` for NaN and the infinities.
    pub fn of_floating(value: f64, is_float: bool) -> Option<Self> {
        if is_float {
            with_text(format_args!("{:e}", value as f32), Self::parse)
        } else {
            with_text(format_args!("{value:e}"), Self::parse)
        }
    }

    /// Whether it has no more digits than any decimal may.
    pub fn holds(unscaled: i128) -> bool {
        unscaled.unsigned_abs() < POWERS_OF_TEN[MAX_DIGITS as usize].unsigned_abs()
    }

    pub fn digits(self) -> i32 {
        self.unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as i32 + 1)
    }

    /// Rounds half up.
    pub fn rescale(self, scale: i32) -> Option<Self> {
        let unscaled = if self.unscaled == 0 || scale == self.scale {
            self.unscaled
        } else if scale > self.scale {
            self.unscaled.checked_mul(power_of_ten(scale - self.scale)?)?
        } else {
            power_of_ten(self.scale - scale).map_or(0, |unit| {
                let rounds_away = (self.unscaled % unit).abs() >= unit / 2;
                self.unscaled / unit + if rounds_away { self.unscaled.signum() } else { 0 }
            })
        };
        Some(Self { unscaled, scale })
    }

    /// To that many digits after the point, if it has more.
    pub fn round(self, scale: i32) -> Self {
        self.rescale(scale.min(self.scale)).unwrap_or(self)
    }

    /// The unscaled value in a DECIMAL(precision, scale), if it has room.
    pub fn fit(self, precision: u8, scale: u8) -> Option<i128> {
        let (unscaled, limit) = (self.rescale(scale.into())?.unscaled, power_of_ten(precision.into())?);
        (-limit < unscaled && unscaled < limit).then_some(unscaled)
    }

    pub fn times(self, other: Self, scale: i32) -> Option<i128> {
        let exact = self.scale + other.scale;
        match self.unscaled.checked_mul(other.unscaled) {
            Some(unscaled) => Some(Self { unscaled, scale: exact }.rescale(scale)?.unscaled),
            None => {
                let product = i256::from_i128(self.unscaled).checked_mul(i256::from_i128(other.unscaled))?;
                product.checked_div(wide_power_of_ten(exact - scale)?)?.to_i128()
            }
        }
    }

    /// Truncates. `scale` is at least the dividend's less the divisor's.
    pub fn divide(self, divisor: Self, scale: i32) -> Option<i128> {
        let shift = scale + divisor.scale - self.scale;
        match power_of_ten(shift).and_then(|unit| self.unscaled.checked_mul(unit)) {
            Some(dividend) => dividend.checked_div(divisor.unscaled),
            None => {
                let dividend = i256::from_i128(self.unscaled).checked_mul(wide_power_of_ten(shift)?)?;
                dividend.checked_div(i256::from_i128(divisor.unscaled))?.to_i128()
            }
        }
    }

    pub fn to_double(self) -> f64 {
        // The division rounds correctly only while both numbers are exact.
        match power_of_ten(self.scale) {
            Some(unit) if self.scale <= 18 && self.unscaled.unsigned_abs() < 1 << 53 => {
                self.unscaled as i64 as f64 / unit as i64 as f64
            }
            _ => self.nearest().unwrap_or(f64::NAN),
        }
    }

    pub fn to_float(self) -> f32 {
        self.nearest().unwrap_or(f32::NAN)
    }

    fn nearest<F: FromStr>(self) -> Option<F> {
        with_text(format_args!("{}e{}", self.unscaled, -self.scale), |text| text.parse().ok())
    }
}

fn wide_power_of_ten(exponent: i32) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.try_into().ok()?)
}

/// Prints a number on the stack.
fn with_text<T>(number: Arguments, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut buffer = Cursor::new([0; 64]);
    buffer.write_fmt(number).ok()?;
    read(str::from_utf8(&buffer.get_ref()[..buffer.position() as usize]).ok()?)
}
