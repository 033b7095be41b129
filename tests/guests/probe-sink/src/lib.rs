//! Appends each call to `out/calls`, and each row that a reader would see to a file in `out/rows`.
//!
//! `fail` is `CALL HOW TIMES`. `connect` is `HOST:PORT`, to reach in each `write`. `flaw` breaks a promise.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::time::{Duration, Instant};

use inlet_sdk::sink::{Change, ChangeKind, Checkpoint, Delivery, TableName};
use inlet_sdk::{Batch, Options, Sink, SinkError, SinkResult, Table, json, net};

struct Probe {
    options: Options,
    timeout: Duration,
    unflushed: String,
}

fn append(path: &str, text: &str) -> SinkResult<()> {
    Ok(OpenOptions::new().create(true).append(true).open(path)?.write_all(text.as_bytes())?)
}

impl Probe {
    fn note(&self, call: &str, details: &str) -> SinkResult<()> {
        let words: Vec<_> = self.options.get("fail").unwrap_or_default().split(' ').collect();
        let failures = || fs::read("out/failures").unwrap_or_default().len();
        match words[..] {
            [failing, how, times] if failing == call && failures() < times.parse()? => {
                append("out/failures", "x")?;
                match how {
                    "retry" => Err(SinkError::retry("the probe is busy")),
                    "trap" => panic!("the probe has fallen over"),
                    "loop" => loop {
                        std::hint::black_box(());
                    },
                    _ => Err(SinkError::fatal("the probe refuses").with_fix("ask nicely")),
                }
            }
            _ => append("out/calls", &format!("{call} {details}\n")),
        }
    }

    fn has_flaw(&self, flaw: &str) -> bool {
        self.options.get("flaw") == Some(flaw)
    }
}

impl Sink for Probe {
    fn open(options: &Options, timeout: Duration) -> SinkResult<Self> {
        options.require("delivery")?;
        Ok(Self { options: options.clone(), timeout, unflushed: String::new() })
    }

    fn delivery(&self) -> Delivery {
        match self.options.get("delivery") {
            Some("two-phase") => Delivery::TwoPhase,
            Some("written-ahead") => Delivery::WrittenAhead,
            _ => Delivery::AtLeastOnce,
        }
    }

    fn supports(&self) -> Vec<ChangeKind> {
        let mut kinds = [&ChangeKind::ALTERATIONS[..], &[ChangeKind::DropTable]].concat();
        kinds.retain(|kind| *kind != ChangeKind::AllowNull || self.options.get("allows-null") != Some("no"));
        kinds
    }

    fn create_table(&mut self, table: &Table) -> SinkResult<()> {
        self.note("create", &table.name)
    }

    fn apply_change(&mut self, table: &TableName, change: &Change) -> SinkResult<()> {
        self.note("change", &format!("{} {change:?}", table.name))
    }

    fn write(&mut self, batch: &Batch, id: &str) -> SinkResult<()> {
        self.note("write", &batch.table().name)?;
        if let Some((host, port)) = self.options.get("connect").and_then(|address| address.rsplit_once(':')) {
            net::Connection::connect(host, port.parse()?, Instant::now() + self.timeout / 2)?;
        }
        for row in batch.rows() {
            self.unflushed += &format!(r#"["{id}", "{}", "#, row.kind().symbol());
            json::write_row(&mut self.unflushed, row);
            self.unflushed += "]\n";
        }
        if self.delivery() != Delivery::TwoPhase {
            append("out/rows/all", &std::mem::take(&mut self.unflushed))?;
        }
        Ok(())
    }

    fn flush(&mut self, _: &Checkpoint) -> SinkResult<Vec<u8>> {
        self.note("flush", "")?;
        if self.has_flaw("shows-early") {
            append("out/rows/all", &self.unflushed)?;
        }
        Ok(std::mem::take(&mut self.unflushed).into())
    }

    fn commit(&mut self, checkpoint: &Checkpoint, pending: &[u8]) -> SinkResult<()> {
        self.note("commit", "")?;
        match self.options.get("flaw") {
            Some("repeats") => append("out/rows/all", str::from_utf8(pending)?),
            Some(_) => Ok(()),
            None => Ok(fs::write(format!("out/rows/{:09}", checkpoint.number), pending)?),
        }
    }

    fn recover(&mut self, last: &Checkpoint) -> SinkResult<()> {
        fs::create_dir_all("out/rows")?;
        self.note("recover", &last.number.to_string())
    }
}

inlet_sdk::export_sink!(Probe);
