//! Events that must wait: in memory while they're few, and then in a temporary file.

use std::io::{BufReader, Read, Seek, SeekFrom, Write};

use inlet_core::{Context, Result};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 4 << 20;
const LENGTH: usize = size_of::<u32>();

/// Each event follows its length, as a little-endian u32. Part of the state's format.
pub struct Spool {
    file: SpooledTempFile,
    bytes: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(IN_MEMORY), bytes: 0 }
    }
}

pub fn trouble() -> String {
    format!("can't use a temporary file in {} (TMPDIR)", std::env::temp_dir().display())
}

impl Spool {
    pub fn restore(saved: &[u8]) -> Result<Self> {
        let mut spool = Self::default();
        spool.append(saved).map(|()| spool)
    }

    pub fn save(&mut self) -> Result<Vec<u8>> {
        let mut saved = Vec::new();
        self.file.rewind().and_then(|()| self.file.read_to_end(&mut saved)).context(trouble)?;
        Ok(saved)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn push(&mut self, event: &[u8]) -> Result<()> {
        self.append(&(event.len() as u32).to_le_bytes())?;
        self.append(event)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes).context(trouble)
    }

    /// To a size that it has had.
    pub fn truncate(&mut self, bytes: u64) -> Result<()> {
        self.bytes = bytes;
        self.file
            .set_len(bytes)
            .and_then(|()| self.file.seek(SeekFrom::Start(bytes)))
            .map(drop)
            .context(trouble)
    }

    pub fn for_each(mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.file.rewind().context(trouble)?;
        let (mut input, mut event, mut length) = (BufReader::new(self.file), Vec::new(), [0; LENGTH]);
        while self.bytes > 0 {
            input.read_exact(&mut length).context(trouble)?;
            event.clear();
            input
                .by_ref()
                .take(u32::from_le_bytes(length).into())
                .read_to_end(&mut event)
                .context(trouble)?;
            self.bytes = self.bytes.saturating_sub((LENGTH + event.len()) as u64);
            take(&event)?;
        }
        Ok(())
    }
}
