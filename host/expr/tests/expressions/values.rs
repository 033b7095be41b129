//! The table in `values.txt`.

use crate::rows::{evaluate, sample, settings};

pub fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("values.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").unwrap())
}

#[test]
fn each_expression_gives_its_type_and_values() {
    let (batch, settings, mut wrong) = (sample(), settings("Europe/Berlin"), Vec::new());
    for (expression, expected) in cases() {
        let got = match evaluate(expression, &batch, &settings) {
            Ok((name, values)) if values.iter().all(|value| *value == values[0]) => {
                format!("{name}: {}", values[0])
            }
            Ok((name, values)) => format!("{name}: {}", values.join(" | ")),
            Err(error) if expected.strip_prefix("! ").is_some_and(|part| error.contains(part)) => continue,
            Err(error) => format!("! {error}"),
        };
        if got != expected {
            wrong.push(format!("{expression}\n  expected {expected}\n  but got  {got}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_slice_of_a_batch_gives_a_slice_of_the_values() {
    let (whole, settings) = (sample(), settings("Europe/Berlin"));
    for length in [0, 1, 2] {
        let mut part = sample();
        part.columns = whole.columns.iter().map(|column| column.slice(1, length)).collect();
        part.kinds = whole.kinds[1..=length].to_vec();
        for (expression, _) in cases() {
            if let Ok((_, values)) = evaluate(expression, &whole, &settings) {
                assert_eq!(
                    evaluate(expression, &part, &settings).unwrap().1,
                    values[1..=length],
                    "{expression}"
                );
            }
        }
    }
}
