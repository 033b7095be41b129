//! Writes changes as JSON lines into the option `folder`, a file for each checkpoint, exactly once.
//!
//! A file's name starts with `.` until it's committed.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use inlet_sdk::sink::{Checkpoint, Delivery};
use inlet_sdk::{Batch, Options, Sink, SinkResult, json};

struct Files {
    folder: PathBuf,
    /// Takes the rows since the last checkpoint. `recover` names it.
    open_path: PathBuf,
    open_file: Option<File>,
}

impl Files {
    fn rename(&self, from: PathBuf, to: &str) -> SinkResult<()> {
        fs::rename(from, self.folder.join(to))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}

impl Sink for Files {
    fn open(options: &Options, _timeout: Duration) -> SinkResult<Self> {
        Ok(Self { folder: options.require("folder")?.into(), open_path: PathBuf::new(), open_file: None })
    }

    fn delivery(&self) -> Delivery {
        Delivery::TwoPhase
    }

    fn write(&mut self, batch: &Batch, _id: &str) -> SinkResult<()> {
        let (table, mut lines) = (batch.table().full_name(), String::new());
        for row in batch.rows() {
            lines += r#"{"table":"#;
            json::write_text(&mut lines, &table);
            lines += r#","kind":"#;
            json::write_text(&mut lines, row.kind().symbol());
            lines += r#","row":"#;
            json::write_row(&mut lines, row);
            lines += "}\n";
        }
        let file = match &mut self.open_file {
            Some(file) => file,
            none => none.insert(File::create(&self.open_path)?),
        };
        Ok(file.write_all(lines.as_bytes())?)
    }

    // What it gives is stored with the checkpoint, and comes back in `commit`.
    fn flush(&mut self, checkpoint: &Checkpoint) -> SinkResult<Vec<u8>> {
        let Some(file) = self.open_file.take() else { return Ok(Vec::new()) };
        file.sync_all()?;
        let name = format!("{}-{:012}.jsonl", checkpoint.pipeline, checkpoint.number);
        self.rename(self.open_path.clone(), &format!(".{name}"))?;
        Ok(name.into())
    }

    fn commit(&mut self, _checkpoint: &Checkpoint, pending: &[u8]) -> SinkResult<()> {
        let name = str::from_utf8(pending)?;
        let hidden = self.folder.join(format!(".{name}"));
        // After a crash, it may be done already.
        if name.is_empty() || !hidden.try_exists()? { Ok(()) } else { self.rename(hidden, name) }
    }

    fn recover(&mut self, last: &Checkpoint) -> SinkResult<()> {
        let prefix = format!(".{}-", last.pipeline);
        self.open_path = self.folder.join(format!("{prefix}open"));
        let unreadable = |error| format!("can't read {}: {error}", self.folder.display());
        for entry in fs::read_dir(&self.folder).map_err(unreadable)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

inlet_sdk::export_sink!(Files);
