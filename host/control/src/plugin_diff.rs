//! What a candidate has done otherwise than the live version, as the API gives it.

use inlet_core::json::{row_lines, row_to_json, table_line};
use inlet_engine::{Diff, Difference, DifferingInput};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
pub struct PluginDiff {
    pub compared_rows: u64,
    pub skipped_rows: u64,
    pub differing: u64,
    /// The first of them.
    pub differences: Vec<DifferenceLine>,
    pub live_seconds: f64,
    pub candidate_seconds: f64,
    /// If it was asked for: their input, as the lines that `inlet plugin test` reads.
    pub recorded: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct DifferenceLine {
    /// A table and a key, or a function and its arguments.
    pub name: String,
    pub key: Value,
    pub columns: Vec<String>,
    pub problem: Option<String>,
}

impl PluginDiff {
    pub fn of(diff: Diff, records: bool) -> Self {
        Self {
            compared_rows: diff.compared_rows,
            skipped_rows: diff.skipped_rows,
            differing: diff.differing,
            live_seconds: diff.live_time.as_secs_f64(),
            candidate_seconds: diff.candidate_time.as_secs_f64(),
            recorded: if records { test_input(&diff.differences) } else { Vec::new() },
            differences: diff.differences.into_iter().map(line).collect(),
        }
    }
}

fn line(Difference { input, columns, problem }: Difference) -> DifferenceLine {
    let (name, key) = match input {
        DifferingInput::Change(change) => {
            let (table, mut row) =
                (&change.table, row_to_json(&change.table.columns, &change.columns, change.len() - 1));
            let names = table.column_names(&table.primary_key);
            row.retain(|name, _| names.is_empty() || names.contains(name));
            (table.name.to_string(), Value::Object(row))
        }
        DifferingInput::Call { function, arguments } => {
            (function, arguments.into_iter().map(|(_, value)| value).collect())
        }
    };
    DifferenceLine { name, key, columns: Vec::from_iter(columns), problem }
}

fn test_input(differences: &[Difference]) -> Vec<Value> {
    let (mut lines, mut table) = (Vec::new(), None);
    for Difference { input, .. } in differences {
        match input {
            DifferingInput::Change(change) => {
                if table.replace(&change.table) != Some(&change.table) {
                    lines.push(table_line(&change.table));
                }
                for (mut line, time) in row_lines(change).zip(&change.commit_times) {
                    line["commit_time"] = json!(time);
                    lines.push(line);
                }
            }
            DifferingInput::Call { function, arguments } => {
                let (types, values): (Vec<_>, Vec<_>) =
                    arguments.iter().map(|(data_type, value)| (data_type.to_string(), value)).unzip();
                lines.push(json!({ "call": function, "types": types, "rows": [values] }));
            }
        }
    }
    lines
}
