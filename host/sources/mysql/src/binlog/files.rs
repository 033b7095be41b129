//! Binlog files, read as if a server sent them.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use inlet_core::{Context, Error, Result, Within};

use super::block::BlockWriter;
use super::event::{self, Event, rotation_to};
use super::inflate::read_event;
use super::position::Position;

const MAGIC: &[u8; 4] = b"\xfebin";
const FIRST_OFFSET: u64 = Position::FIRST_OFFSET;

/// The files that are still to be read, each with the offset to start from.
pub fn remaining(paths: &[PathBuf], position: &Position) -> Result<Vec<(PathBuf, u64)>> {
    let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
    for pair in names.windows(2) {
        let follows = match (numbered(&pair[0]), numbered(&pair[1])) {
            (Some((stem, number)), Some((next_stem, next))) if stem == next_stem => next == number + 1,
            _ => true,
        };
        if !follows || names.iter().filter(|name| **name == pair[1]).count() > 1 {
            return Err(Error::definition(format!(
                "`source.binlog.files`: {} isn't the file after {}",
                pair[1], pair[0]
            ))
            .with_fix("list every file once, oldest first, with none left out"));
        }
    }
    let mut files: Vec<_> = paths.iter().map(|path| (path.clone(), FIRST_OFFSET)).collect();
    if !position.file.is_empty() {
        let current = names.iter().position(|name| *name == position.file).ok_or_else(|| {
            Error::fatal(format!(
                "the state has reached {position}, and `binlog.files` doesn't list that file"
            ))
            .with_fix("list that file and those after it, or use a new --state")
        })?;
        files.drain(..current);
        files[0].1 = position.offset;
    }
    Ok(files)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn numbered(name: &str) -> Option<(&str, u64)> {
    let (stem, number) = name.rsplit_once('.')?;
    Some((stem, number.parse::<u32>().ok()?.into()))
}

pub fn read(files: &[(PathBuf, u64)], blocks: &mut BlockWriter) -> Result<()> {
    let mut unclosed = None;
    for (path, offset) in files {
        let is_closed = read_file(path, *offset, unclosed, blocks).within(|| path.display())?;
        unclosed = (!is_closed).then_some(path.as_path());
    }
    Ok(())
}

/// A file without a closing event is whole only if its server crashed. Then the next is the first after a start.
fn check_unclosed(previous: &Path, mut format_description: Event<'_>) -> Result<()> {
    const VERSION_FIELDS: usize = 52;
    format_description.body.take(VERSION_FIELDS)?;
    let name = name_of(previous);
    match format_description.body.le(4)? {
        0 => Err(Error::fatal(format!(
            "the file before it, {name}, has no closing event: it was copied while it was still being written"
        ))
        .with_fix("fetch that file again")),
        _started_at => {
            tracing::info!("note: {name} has no closing event: taking it that the server crashed there");
            Ok(())
        }
    }
}

/// Gives whether the server had closed the file.
fn read_file(path: &Path, offset: u64, unclosed: Option<&Path>, blocks: &mut BlockWriter) -> Result<bool> {
    let file = File::open(path).context(|| "can't read it")?;
    if file.metadata().context(|| "can't read it")?.len() < offset.max(FIRST_OFFSET) {
        return Err(
            Error::fatal(format!("it ends before offset {offset}")).with_fix("use a whole copy of the file")
        );
    }
    let mut input = BufReader::with_capacity(256 << 10, file);
    let (mut magic, mut event) = ([0; MAGIC.len()], Vec::new());
    let is_binlog =
        input.read_exact(&mut magic).is_ok() && magic == *MAGIC && read_event(&mut input, &mut event)?;
    if !is_binlog || Event::parse(&event)?.kind != event::FORMAT_DESCRIPTION {
        return Err(Error::fatal("it isn't a binlog file, or it's encrypted or compressed").with_fix(
            "use the server's own file, or fetch it with mysqlbinlog --read-from-remote-server --raw",
        ));
    }
    if let Some(previous) = unclosed {
        check_unclosed(previous, Event::parse(&event)?)?;
    }
    blocks.push(&rotation_to(&name_of(path), offset))?;
    blocks.push_logged(&event)?;
    if offset > FIRST_OFFSET {
        input.seek(SeekFrom::Start(offset)).context(|| "can't read it")?;
    }
    let mut is_closed = false;
    while read_event(&mut input, &mut event)? {
        // A closing event is left out: positions go by the listed files' names, and a later run must meet it again.
        is_closed = matches!(Event::parse(&event)?.kind, event::ROTATE | event::STOP);
        if !is_closed {
            blocks.push_logged(&event)?;
        }
    }
    Ok(is_closed)
}
