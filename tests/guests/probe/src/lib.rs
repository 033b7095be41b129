//! A converter that does what its option `mode` says, well or badly. It uses the raw bindings, because the SDK
//! can't give a malformed answer.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Duration;

use inlet_sdk::bindings::exports::inlet::plugin::convert::Guest;
use inlet_sdk::bindings::inlet::plugin::types::{self, ColumnData, ColumnEdit};
use inlet_sdk::{Batch, DataType, Edit, Options, Result, RowKind, Value, ValuesBuilder};

thread_local!(static OPTIONS: RefCell<Options> = RefCell::default());

struct Probe;

impl Guest for Probe {
    fn open(options: Vec<(String, String)>) -> std::result::Result<(), String> {
        OPTIONS.set(options.into_iter().collect());
        Ok(())
    }

    fn convert(batch: &types::Batch) -> std::result::Result<types::Edit, String> {
        OPTIONS.with_borrow(|options| act(options, &batch.into())).map_err(|error| error.to_string())
    }
}

fn act(options: &Options, batch: &Batch) -> Result<types::Edit> {
    let option = |name: &str| options.get(name).ok_or(format!("the option `{name}` is missing"));
    let (rows, table) = (batch.row_count(), batch.table());
    let text_column = || {
        table
            .columns
            .iter()
            .position(|column| matches!(column.data_type, DataType::Text(_)))
            .ok_or("there's no text column")
    };
    let fill = |index: usize, value: Value<'_>| -> Result<Edit> {
        let mut values = ValuesBuilder::new(table.columns[index].data_type);
        (0..rows).try_for_each(|_| values.push(value))?;
        Ok(Edit::new().set_column(index, values))
    };
    let mut edit = Edit::new();
    match option("mode")?.as_str() {
        "pass" => {}
        "rebuild" => {
            for index in 0..table.columns.len() {
                let values = batch.column(index);
                let mut copy = ValuesBuilder::new(values.data_type());
                values.iter().try_for_each(|value| copy.push(value))?;
                edit = edit.set_column(index, copy);
            }
        }
        "drop-deletes" => {
            edit = edit.keep_rows(
                batch
                    .kinds()
                    .iter()
                    .enumerate()
                    .filter(|(_, kind)| **kind != RowKind::Delete)
                    .map(|(row, _)| row),
            )
        }
        "trap" => panic!("probe trap"),
        "error" => return Err("probe error".into()),
        "loop" => loop {
            black_box(());
        },
        "sleep" => std::thread::sleep(Duration::from_millis(option("millis")?.parse()?)),
        "allocate" => drop(black_box(vec![1u8; option("mb")?.parse::<usize>()? << 20])),
        "log-flood" => (0..10_000).for_each(|line| inlet_sdk::info(&format!("line {line}"))),
        "read-file" => drop(std::fs::read(option("path")?)?),
        "bad-row" => edit = edit.keep_rows([rows]),
        "too-long" => edit = fill(text_column()?, Value::Text(&"x".repeat(1000)))?,
        "null-key" => edit = fill(table.primary_key[0] as usize, Value::Null)?,
        "bad-utf8" => {
            let data = ColumnData {
                validity: None,
                offsets: (0..=rows as i32).flat_map(i32::to_le_bytes).collect(),
                values: vec![0xff; rows],
            };
            return Ok(types::Edit {
                columns: vec![ColumnEdit { index: text_column()? as u32, data }],
                ..edit.into()
            });
        }
        other => return Err(format!("there's no mode `{other}`").into()),
    }
    Ok(edit.into())
}

inlet_sdk::bindings::export!(Probe with_types_in inlet_sdk::bindings);
