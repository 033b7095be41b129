//! A local file that's being written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use inlet_core::Result;

use super::syncer::Syncer;
use super::{failure, make_folder, parent};
use crate::backend::NewFile;

/// Removed when it's dropped, unless it's kept.
pub struct LocalFile {
    file: File,
    path: PathBuf,
    size: u64,
    finished: bool,
}

impl LocalFile {
    pub(super) fn create(path: PathBuf, syncer: &Syncer) -> Result<Self> {
        let file = make_folder(parent(&path), syncer)
            .and_then(|()| File::create_new(&path))
            .map_err(|cause| failure("write", &path, &cause))?;
        Ok(Self { file, path, size: 0, finished: false })
    }
}

impl Write for LocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        if !self.finished {
            // Nothing refers to it, so a failure only leaves an orphan.
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl NewFile for LocalFile {
    fn keep(&mut self) -> u64 {
        self.finished = true;
        self.size
    }
}
