//! The time that a partition's values stand for.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems};
use inlet_core::{Error, Result};

const DEFAULT_FORMATS: [&str; 2] = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d"];

#[derive(Debug, Clone)]
pub struct PartitionClock {
    /// With `$name` for each column's value. By default it's the first column.
    pub pattern: Option<String>,
    /// For chrono.
    pub format: Option<String>,
}

impl PartitionClock {
    /// From one of Java's patterns.
    pub fn read_format(pattern: &str) -> Result<String> {
        let mut format = String::new();
        for (index, part) in pattern.split('\'').enumerate() {
            let letters: Vec<char> = part.chars().collect();
            for run in letters.chunk_by(|a, b| a == b) {
                let text: String = run.iter().collect();
                format += &match text.as_str() {
                    _ if index % 2 == 1 || !run[0].is_ascii_alphabetic() => text.replace('%', "%%"),
                    "yyyy" | "uuuu" => "%Y".into(),
                    "MM" | "M" => "%m".into(),
                    "dd" | "d" => "%d".into(),
                    "HH" | "H" => "%H".into(),
                    "mm" | "m" => "%M".into(),
                    "ss" | "s" => "%S".into(),
                    _ => {
                        return Err(Error::definition(format!("`{text}` isn't supported in this pattern"))
                            .with_fix("use yyyy, MM, dd, HH, mm and ss"));
                    }
                };
            }
        }
        Ok(format)
    }

    /// `values` are the partition's columns, by name. `None` when they aren't a day, or a time of one.
    pub fn time_of(&self, values: &[(&str, Option<String>)]) -> Option<NaiveDateTime> {
        let text = match &self.pattern {
            Some(pattern) => fill(pattern, values)?,
            None => values.first()?.1.clone()?,
        };
        match &self.format {
            Some(format) => parse_time(&text, format),
            None => DEFAULT_FORMATS.iter().find_map(|format| parse_time(&text, format)),
        }
    }
}

fn fill(pattern: &str, values: &[(&str, Option<String>)]) -> Option<String> {
    let mut parts = pattern.split('$');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        let named = values.iter().filter(|(name, _)| part.starts_with(name));
        let (name, value) = named.max_by_key(|(name, _)| name.len())?;
        text += value.as_ref()?;
        text += &part[name.len()..];
    }
    Some(text)
}

/// The hour and the minute are 0 where the format has none.
pub fn parse_time(text: &str, format: &str) -> Option<NaiveDateTime> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    // Each fails when it's set already.
    let _ = (parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)), parsed.set_minute(0));
    parsed.to_naive_datetime_with_offset(0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_joins_columns_and_a_format_reads_them() {
        let clock = PartitionClock {
            pattern: Some("$dt $d".into()),
            format: Some(PartitionClock::read_format("yyyyMMdd HH").unwrap()),
        };
        let time = |day: &str| clock.time_of(&[("d", Some("07".into())), ("dt", Some(day.into()))]);
        assert_eq!(time("20240131").unwrap().to_string(), "2024-01-31 07:00:00");
        assert_eq!(time("other"), None);
        assert!(PartitionClock::read_format("yyyy-ww").is_err());
    }
}
