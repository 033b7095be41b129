//! A converter that does what its option `mode` says, well or badly.

use std::hint::black_box;
use std::net::TcpStream;
use std::time::Duration;

use inlet_sdk::{Batch, ColumnData, Edit, Options, Plugin, Result, RowKind, ToValue, TypeKind, Value, state};

/// Tests patch its digits in the component to make versions, so it must be there once, and be read at run time.
static MARKER: [u8; 16] = *b"INLET-PROBE-0000";

struct Probe {
    mode: String,
    options: Options,
}

impl Plugin for Probe {
    fn open(options: &Options) -> Result<Self> {
        let mode = options.require("mode")?;
        match mode {
            "loop-at-start" => spin(),
            "stamp" if marker()?.ends_with("9998") => Err("version 9998 fails to open".into()),
            _ => Ok(Self { mode: mode.to_owned(), options: options.clone() }),
        }
    }

    fn is_stateful(&self) -> bool {
        matches!(self.mode.as_str(), "count" | "fill-state")
    }

    fn batch(&mut self, batch: &Batch) -> Result<Edit> {
        let rows = batch.row_count();
        let one_byte_each = || (0..=rows as i32).collect();
        match self.mode.as_str() {
            "rebuild" => rebuild(batch),
            "drop-deletes" => {
                Ok(Edit::new().keep_rows((0..rows).filter(|&row| batch.kinds()[row] != RowKind::Delete)))
            }
            "stamp" => self.stamp(batch),
            "subtle" => subtle(batch),
            "count" => count(batch),
            "bad-row" => Ok(Edit::new().keep_rows([rows])),
            "repeat" => Ok(Edit::new().keep_rows([0].into_iter().chain(0..rows))),
            "too-long" => fill(batch, text_column(batch)?, "x".repeat(1000)),
            "null-key" => fill(batch, batch.table().primary_key[0] as usize, Value::Null),
            "bad-utf8" => raw_text(batch, one_byte_each(), vec![0xff; rows]),
            "bad-offsets" => {
                let mut offsets: Vec<_> = one_byte_each();
                offsets[1] = i32::MAX;
                raw_text(batch, offsets, vec![b'x'; rows])
            }
            "bad-length" => raw_text(batch, (0..rows as i32).collect(), vec![b'x'; rows - 1]),
            _ => self.act(batch).map(|()| Edit::new()),
        }
    }
}

impl Probe {
    /// The modes that leave the batch as it is.
    fn act(&self, batch: &Batch) -> Result<()> {
        let options = &self.options;
        match self.mode.as_str() {
            "pass" => {}
            "trap" => panic!("probe trap"),
            "error" => return Err("probe error".into()),
            "fail-at" => self.fail_at(batch)?,
            "loop" => spin(),
            "sleep" => std::thread::sleep(Duration::from_millis(options.parse("millis")?)),
            "slow-rows" => {
                std::thread::sleep(Duration::from_millis(options.parse("millis")?) * batch.row_count() as u32)
            }
            "allocate" => drop(black_box(vec![1u8; options.parse::<usize>("mb")? << 20])),
            "fill-state" => state::set("fill", &vec![1; options.parse::<usize>("kb")? << 10]),
            "log" => log(options.parse("lines")?),
            "log-flood" => log(10_000),
            "read-file" => drop(std::fs::read(options.require("path")?)?),
            "needs-file" => {
                inlet_sdk::info("looking for the file");
                std::fs::read(options.require("path")?).inspect_err(|_| inlet_sdk::retry_may_help())?;
            }
            "write-file" => std::fs::write(options.require("path")?, "probe")?,
            "env" => drop(std::env::var(options.require("name")?)?),
            "connect" => drop(TcpStream::connect(options.require("address")?)?),
            other => return Err(format!("there's no mode `{other}`").into()),
        }
        Ok(())
    }

    fn fail_at(&self, batch: &Batch) -> Result<()> {
        let at = self.options.require("at")?;
        if batch.column(&batch.table().columns[0].name)?.iter().any(|value| value.to_string() == at) {
            return Err(format!("probe fails at {at}").into());
        }
        Ok(())
    }

    fn stamp(&self, batch: &Batch) -> Result<Edit> {
        let marker = marker()?;
        if self.options.get("at").is_some() {
            self.fail_at(batch)?;
        }
        if marker.ends_with("9999") {
            return Err("version 9999 fails".into());
        }
        fill(
            batch,
            text_column(batch)?,
            format!("{}{marker}", self.options.get("prefix").unwrap_or_default()),
        )
    }
}

/// Version 1 spoils the row with the key 7, version 2 drops it, and version 3 fails on it.
fn subtle(batch: &Batch) -> Result<Edit> {
    let (version, text) = (marker()?.as_bytes()[15], &batch.table().columns[text_column(batch)?].name);
    let keys: Vec<_> = batch.column("id")?.iter().map(|key| key.to_string()).collect();
    match version {
        b'1' => batch.each_row(|row| match row.get("id")?.to_string().as_str() {
            "7" => row.set(text, "spoilt"),
            _ => Ok(()),
        }),
        b'2' => Ok(Edit::new().keep_rows((0..keys.len()).filter(|&row| keys[row] != "7"))),
        b'3' if keys.contains(&"7".into()) => Err("version 3 fails at 7".into()),
        _ => Ok(Edit::new()),
    }
}

fn marker() -> Result<&'static str> {
    Ok(str::from_utf8(black_box(&MARKER))?)
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn log(lines: usize) {
    (0..lines).for_each(|line| inlet_sdk::info(&format!("line {line}")));
}

fn rebuild(batch: &Batch) -> Result<Edit> {
    batch.table().columns.iter().try_fold(Edit::new(), |edit, column| {
        let mut copy = batch.builder(&column.name)?;
        batch.column(&column.name)?.iter().try_for_each(|value| copy.push(value))?;
        Ok(edit.set_column(copy))
    })
}

fn count(batch: &Batch) -> Result<Edit> {
    let (key, column) = (batch.table().full_name(), &batch.table().columns[text_column(batch)?].name);
    let mut count: u64 = match state::get(&key) {
        Some(stored) => str::from_utf8(&stored)?.parse()?,
        None => 0,
    };
    let edit = batch.each_row(|row| {
        count += 1;
        row.set(column, count.to_string())
    })?;
    state::set(&key, count.to_string().as_bytes());
    Ok(edit)
}

fn text_column(batch: &Batch) -> Result<usize> {
    let found = batch.table().columns.iter().position(|column| column.data_type.kind == TypeKind::Text);
    Ok(found.ok_or("there's no text column")?)
}

fn fill(batch: &Batch, index: usize, value: impl ToValue) -> Result<Edit> {
    batch.each_row(|row| row.set(&batch.table().columns[index].name, &value))
}

fn raw_text(batch: &Batch, offsets: Vec<i32>, values: Vec<u8>) -> Result<Edit> {
    let offsets = offsets.into_iter().flat_map(i32::to_le_bytes).collect();
    Ok(Edit::new().set_buffers(text_column(batch)?, ColumnData { validity: Vec::new(), offsets, values }))
}

inlet_sdk::export_converter!(Probe);
