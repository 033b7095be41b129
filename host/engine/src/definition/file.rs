//! A YAML file, read within limits, with the environment filled in.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use inlet_core::options::Node;
use inlet_core::{Error, Report, Result, TextFile, Within};

use super::{environment, yaml};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// `${NAME}` is still as written: only the parts that are used need their variables.
pub fn read_raw(path: &Path, report: &Report) -> Result<Node> {
    let text = read_text(path).within(|| path.display())?;
    yaml::parse(&Arc::new(TextFile { name: path.display().to_string(), text }), report)
}

/// Like `read_raw`, for a text that has no file.
pub fn parse_draft(text: &str, report: &Report) -> Result<Node> {
    yaml::parse(&Arc::new(TextFile { name: "draft".to_owned(), text: normalized(text) }), report)
}

pub fn read(path: &Path, report: &Report) -> Result<Node> {
    let mut tree = read_raw(path, report)?;
    environment::substitute(&mut tree, None, report);
    Ok(tree)
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| {
            Error::definition(format!("can't read it: {cause}")).with_fix("give the path of a YAML file")
        })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::definition("the file may be 16 MB at most")
            .with_fix("select tables by pattern, not one by one"));
    }
    let text = String::from_utf8(bytes).map_err(|cause| {
        let valid = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Error::definition(format!("line {line} isn't UTF-8 text")).with_fix("save the file as UTF-8")
    })?;
    Ok(normalized(&text))
}

fn normalized(text: &str) -> String {
    text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n")
}
