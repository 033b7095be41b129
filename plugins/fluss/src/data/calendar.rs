//! The proleptic Gregorian calendar. Years are counted from March here, so that a leap day comes last.

const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const EPOCH: i64 = 719_468;

fn days_before_year(year: i64) -> i64 {
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400)
}

fn days_before_month(month: i64) -> i64 {
    (153 * month + 2) / 5
}

/// Days since 1970-01-01.
pub fn to_days(year: i64, month: i64, day: i64) -> i64 {
    days_before_year(year - i64::from(month < 3)) + days_before_month((month + 9) % 12) + day - 1 - EPOCH
}

/// The year, the month and the day.
pub fn from_days(days: i64) -> (i64, i64, i64) {
    let days = days + EPOCH;
    let mut year = (days * 400).div_euclid(DAYS_IN_400_YEARS) + 1;
    while days_before_year(year) > days {
        year -= 1;
    }
    let rest = days - days_before_year(year);
    let month = (5 * rest + 2) / 153;
    (year + i64::from(month >= 10), (month + 2) % 12 + 1, rest - days_before_month(month) + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_go_both_ways() {
        assert_eq!([0, -1, 19_782].map(from_days), [(1970, 1, 1), (1969, 12, 31), (2024, 2, 29)]);
        for days in -800_000..3_000_000 {
            let (year, month, day) = from_days(days);
            assert!((1..=31).contains(&day) && to_days(year, month, day) == days);
        }
    }
}
