//! The Gregorian calendar, on days and microseconds since 1970.

use inlet_core::{Error, Result};

pub(crate) const MILLI: i64 = 1000;
pub(crate) const SECOND: i64 = 1000 * MILLI;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// About 146,000 years either way, which leaves room to add an offset or a day with no overflow.
pub(crate) const MAX_MICROS: i64 = 1 << 62;

const DAYS_PER_ERA: i64 = 146_097;
const MARCH_OF_YEAR_ZERO: i64 = -719_468;

/// Takes the outcome of checked arithmetic on microseconds.
pub(crate) fn within_range(micros: Option<i64>) -> Result<i64> {
    micros.filter(|micros| (-MAX_MICROS..=MAX_MICROS).contains(micros)).ok_or_else(|| {
        Error::fatal("the time is too far from 1970 to hold")
            .with_fix("check the number's unit, or guard it with IF")
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn of_micros(micros: i64) -> Self {
        Self::of_days(micros.div_euclid(DAY))
    }

    // Both directions count years from March, so that a leap day comes last.
    pub fn of_days(days: i64) -> Self {
        let days = days - MARCH_OF_YEAR_ZERO;
        let (era, of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
        let year = (of_era - of_era / 1460 + of_era / 36_524 - of_era / 146_096) / 365;
        let of_year = of_era - (365 * year + year / 4 - year / 100);
        let from_march = (5 * of_year + 2) / 153;
        Self {
            year: era * 400 + year + i64::from(from_march >= 10),
            month: (from_march + 2) % 12 + 1,
            day: of_year - (153 * from_march + 2) / 5 + 1,
        }
    }

    /// A month or a day out of range rolls over.
    pub fn days(self) -> i64 {
        let months = self.year * 12 + self.month - 3;
        let (year, from_march) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        MARCH_OF_YEAR_ZERO + year * 365 + leap_days + (153 * from_march + 2) / 5 + self.day - 1
    }

    pub fn days_in_month(self) -> i64 {
        Self { month: self.month + 1, ..self }.days() - self.days()
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Self { month: 1, day: 0, ..self }.days()
    }

    pub fn quarter(self) -> i64 {
        (self.month + 2) / 3
    }

    /// 0 is Sunday.
    pub fn weekday(self) -> i64 {
        (self.days() + 4).rem_euclid(7)
    }

    /// A week runs from Monday, and belongs to the year of its Thursday.
    pub fn iso_week(self) -> i64 {
        let thursday = Self::of_days(self.days() + 3 - (self.weekday() + 6) % 7);
        (thursday.day_of_year() + 6) / 7
    }

    /// The year and the number of a week that runs from Sunday, and belongs to the year of its Saturday.
    pub fn us_week(self) -> (i64, i64) {
        let saturday = Self::of_days(self.days() + 6 - self.weekday());
        (saturday.year, (saturday.day_of_year() + 6) / 7)
    }
}

/// A day past the new month's end becomes its last.
pub(crate) fn add_months(micros: i64, months: i64) -> Result<i64> {
    let date = Date::of_micros(micros);
    let moved = Date { month: date.month + months, ..date };
    let days = Date { day: date.day.min(moved.days_in_month()), ..moved }.days();
    within_range(days.checked_mul(DAY).and_then(|midnight| midnight.checked_add(micros.rem_euclid(DAY))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_dates_agree() {
        assert_eq!(Date::of_days(11_016), Date { year: 2000, month: 2, day: 29 });
        for days in (-800_000..3_000_000).step_by(97) {
            assert_eq!(Date::of_days(days).days(), days);
        }
    }
}
