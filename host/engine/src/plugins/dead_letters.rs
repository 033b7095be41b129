//! The sink table that keeps the changes which a plugin failed on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, StringArray};
use inlet_config::{Form, Key, Options};
use inlet_core::json::row_to_json;
use inlet_core::{ChangeBatch, Column, DataType, Diagnostic, Error, RowKind, Shard, Table, TableName};
use inlet_state::shards::suffix_of;
use serde_json::Value;

pub const KEYS: &[Key] = &[
    Key::new(
        "on-error",
        Form::Choice(&["stop", "dead-letter"]),
        "What happens when it fails on a batch: its table stops, or the changes become dead letters.",
    )
    .or("stop"),
    Key::new("dead-letter.table", Form::Text, "The sink table for the changes that it fails on.")
        .or("inlet.dead_letters"),
    Key::new("dead-letter.rows", Form::Switch, "Keep whole rows there, not only keys. They may be unmasked.")
        .or("false"),
];

/// All are text. The first is the key, and the last two may be NULL.
const COLUMNS: [&str; 9] =
    ["id", "plugin", "source_table", "position", "kind", "key", "error", "before", "after"];

pub struct DeadLetters {
    pub(super) table: Arc<Table>,
    keeps_rows: bool,
    count: AtomicU64,
}

impl DeadLetters {
    /// `None` when a failure stops the run.
    pub fn read(entry: &Options, shard: Shard) -> Option<Self> {
        if !entry.text("on-error")?.eq_ignore_ascii_case("dead-letter") {
            for key in KEYS[1..].iter().filter(|key| entry.contains(key.name)) {
                let problem =
                    Diagnostic::about_file("it has no effect").with_fix("add `on-error: dead-letter`");
                entry.report.warn(entry.mention(key.name).remark(problem));
            }
            return None;
        }
        let column = |(id, name): (u32, &str)| {
            Column::new(id, name, DataType::STRING, matches!(name, "before" | "after"))
        };
        let given: TableName = entry.parsed("dead-letter.table", str::parse)?;
        // So that each has one writer.
        let own = format!("{}{}", given.table, suffix_of(shard).replace('-', "_"));
        let table = Table::new(
            TableName::new(&given.database, own),
            (0..).zip(COLUMNS).map(column).collect(),
            vec![0],
        );
        Some(Self { table: Arc::new(table), keeps_rows: entry.is_on("dead-letter.rows"), count: 0.into() })
    }

    /// `change` is one row, or the two of an update.
    pub(super) fn letter(&self, plugin: &str, change: &ChangeBatch, error: &Error) -> ChangeBatch {
        let count = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        if 10u64.pow(count.ilog10()) == count {
            tracing::warn!(
                "{error}. The change goes to {}, as its dead letter {count} of this run",
                self.table.name
            );
        }
        let last = change.len() - 1;
        let row = |row| row_to_json(&change.table.columns, &change.columns, row);
        let image = |is_before: bool| {
            let found = change.kinds.iter().position(|kind| kind.is_retraction() == is_before);
            found.filter(|_| self.keeps_rows).map(|found| Value::Object(row(found)).to_string())
        };
        let (key_names, mut key) = (change.table.column_names(&change.table.primary_key), row(last));
        key.retain(|name, _| key_names.contains(name));
        let texts = [
            uuid::Uuid::new_v4().to_string(),
            plugin.to_owned(),
            change.table.name.to_string(),
            change.origin.to_string(),
            change.kinds[last].symbol().to_owned(),
            Value::Object(key).to_string(),
            error.to_string(),
        ];
        let values = texts.into_iter().map(Some).chain([image(true), image(false)]);
        ChangeBatch {
            table: self.table.clone(),
            columns: values.map(|value| Arc::new(StringArray::from(vec![value])) as ArrayRef).collect(),
            kinds: vec![RowKind::Insert],
            places: vec![change.places[last]],
            commit_times: vec![change.commit_times[last]],
            origin: change.origin.clone(),
        }
    }
}
