//! Bytes in small pages: in memory while the budget has room, and otherwise in one temporary file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use inlet_core::{Error, Result};
use parking_lot::Mutex;

use crate::quota::Quota;

pub const PAGE_BYTES: usize = 6 << 10;

/// Has no name, so it goes with the process.
#[derive(Default)]
pub struct Scratch {
    file: OnceLock<Result<File>>,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    count: u32,
    free: Vec<u32>,
}

pub struct Page {
    quota: Arc<Quota>,
    place: Place,
}

enum Place {
    Memory(Box<[u8]>),
    Disk { slot: u32, length: u32 },
}

impl Scratch {
    fn file(&self) -> Result<&File> {
        self.file.get_or_init(|| tempfile::tempfile().map_err(failure)).as_ref().map_err(Error::clone)
    }

    fn take_slot(&self) -> u32 {
        let mut slots = self.slots.lock();
        slots.free.pop().unwrap_or_else(|| {
            slots.count += 1;
            slots.count - 1
        })
    }
}

impl Page {
    /// Takes at most `PAGE_BYTES`.
    pub fn new(quota: &Arc<Quota>, bytes: &[u8]) -> Result<Self> {
        let page = |place| Self { quota: quota.clone(), place };
        if quota.take_for_keys(bytes.len()) {
            return Ok(page(Place::Memory(bytes.into())));
        }
        let slot = quota.scratch.take_slot();
        let page = page(Place::Disk { slot, length: bytes.len() as u32 });
        quota.scratch.file()?.write_all_at(bytes, offset_of(slot)).map_err(failure).map(|()| page)
    }

    /// From `start`, as much as `buffer` would hold.
    pub fn read<'a>(&'a self, start: usize, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let end = start + buffer.len();
        match &self.place {
            Place::Memory(bytes) => Ok(&bytes[start..end.min(bytes.len())]),
            Place::Disk { slot, length } => {
                let buffer = &mut buffer[..end.min(*length as usize) - start];
                let file = self.quota.scratch.file()?;
                file.read_exact_at(buffer, offset_of(*slot) + start as u64).map_err(failure)?;
                Ok(buffer)
            }
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        match &self.place {
            Place::Memory(bytes) => self.quota.give_back_keys(bytes.len()),
            Place::Disk { slot, .. } => self.quota.scratch.slots.lock().free.push(*slot),
        }
    }
}

fn offset_of(slot: u32) -> u64 {
    u64::from(slot) * PAGE_BYTES as u64
}

fn failure(cause: std::io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::fatal(format!("can't keep the index of dynamic buckets in {}: {cause}", folder.display()))
        .concerning_all()
        .with_fix("set TMPDIR to a folder with 12 bytes of room for each key, or raise `memory.budget`")
}
