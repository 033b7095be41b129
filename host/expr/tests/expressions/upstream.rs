//! The results that Flink CDC's own specs expect. The data stays outside the repository.

use std::fs;
use std::path::Path;

use inlet_expr::Settings;
use regex::Regex;
use serde_json::Value;

use crate::rows::{batch, evaluate, settings};

fn read_lines(name: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(name);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[ignore = "it needs ../shared/data; tests/run runs it when that's there"]
fn every_expression_gives_upstreams_type_and_values() {
    let (input, cases) = (read_lines("expression-input.jsonl"), read_lines("expressions.jsonl"));
    let columns = input.iter().map(|line| {
        (line["column"].as_str().unwrap(), line["type"].as_str().unwrap(), line["values"].clone())
    });
    let batch = batch(&columns.collect::<Vec<_>>());
    let nanoseconds = Regex::new(r"(\d\d[:-]\d\d\.\d{6})\d{3}").unwrap();
    let to_the_microsecond = |text: &str| nanoseconds.replace(text, "$1").into_owned();

    let (mut wrong, mut overflows) = (Vec::new(), 0);
    for case in &cases {
        let wide_decimals = case["decimal-precision-mode"] == "up_to_38";
        let settings = Settings { wide_decimals, ..settings(case["time-zone"].as_str().unwrap_or("UTC")) };
        let values = case["values"].as_array().unwrap();
        let expected = values.iter().map(|value| to_the_microsecond(value.as_str().unwrap_or("null")));
        match evaluate(case["expression"].as_str().unwrap(), &batch, &settings) {
            Ok((name, got))
                if case["type"] == name
                    && expected.zip(&got).all(|(ours, got)| ours == to_the_microsecond(got)) => {}
            // Upstream turns these into NULL, and we stop on purpose.
            Err(error)
                if values[1].is_null()
                    && error.ends_with(&format!("overflows {}", case["type"].as_str().unwrap())) =>
            {
                overflows += 1
            }
            other => wrong.push(format!("{case}\n  gave {other:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(overflows, 2);
}
