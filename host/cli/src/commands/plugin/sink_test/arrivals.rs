//! Counts the marked rows that a destination holds, whatever its format.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use inlet_core::{Context, Error, Result};
use inlet_wasm::Guarantee;

/// Each row's mark is unique, and no mark is the start of another.
pub struct Expected {
    pub guarantee: Guarantee,
    /// With the step that wrote each.
    pub marks: Vec<(String, &'static str)>,
    /// It was flushed, and its checkpoint was never stored.
    pub abandoned: String,
}

impl Expected {
    pub fn compare(&self, arrived: &str) -> Result<String> {
        let (is_exact, is_held) =
            (self.guarantee == Guarantee::TwoPhase, self.guarantee != Guarantee::AtLeastOnce);
        for (mark, step) in &self.marks {
            let (problem, fix) = match arrived.matches(mark).count() {
                0 => {
                    ("is lost".to_owned(), "make `flush` keep every row, and `commit` work in a new instance")
                }
                times @ 2.. if is_exact => (
                    format!("arrived {times} times"),
                    "make `commit` do only what's missing, and `recover` throw away what's not committed",
                ),
                _ => continue,
            };
            return Err(Error::fatal(format!("{step}: the row marked `{mark}` {problem}")).with_fix(fix));
        }
        if is_held && arrived.contains(&self.abandoned) {
            return Err(Error::fatal(format!(
                "the row marked `{}` is visible, and was never committed",
                self.abandoned
            ))
            .with_fix("show nothing before `commit`, or declare at-least-once delivery"));
        }
        Ok(format!(
            "{} rows arrived {} once",
            self.marks.len(),
            if is_exact { "exactly" } else { "at least" }
        ))
    }
}

pub fn printed_by(command: &str, folder: &Path) -> Result<String> {
    let output =
        Command::new("sh").args(["-c", command]).current_dir(folder).stderr(Stdio::inherit()).output();
    let output = output.context(|| "can't run --read-back")?;
    if !output.status.success() {
        return Err(Error::fatal(format!("--read-back ended with {}", output.status))
            .with_fix("give a shell command that prints all the rows of the tables in `inlet_test`"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Names that start with `.` or `_` are taken as hidden from readers.
pub fn in_files(paths: &[PathBuf]) -> Result<String> {
    let mut text = String::new();
    for path in paths {
        let unreadable = || format!("can't read {}", path.display());
        if path.is_dir() {
            let entries = path.read_dir().context(unreadable)?.flatten();
            let shown = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
            text += &in_files(&shown.map(|entry| entry.path()).collect::<Vec<_>>())?;
        } else {
            text += &String::from_utf8_lossy(&std::fs::read(path).context(unreadable)?);
        }
    }
    Ok(text)
}
