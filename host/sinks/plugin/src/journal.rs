//! The steps that a sink plugin gets once their checkpoint is stored. The layout is part of the state's format.
//!
//! A journal is a folder. Its file `steps` has a header, and then each step as its length (u64), its CRC-32 and its
//! record. An empty file `done-N` says that the first N steps are done.

use std::io::{BufReader, BufWriter, Read, Write};

use inlet_core::{Context, Error, Result, Within};
use inlet_store::{NewFile, Store};
use serde::{Deserialize, Serialize};

use crate::record::{self, JournalStep};

const HEADER: &[u8] = b"inlet journal 1\n";
const STEPS: &str = "steps";
const DONE: &str = "done-";

pub struct Journal {
    folder: Store,
    file: BufWriter<Box<dyn NewFile>>,
    sealed: Sealed,
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    pub id: String,
    steps: usize,
}

impl Journal {
    pub fn create(store: &Store) -> Result<Self> {
        let id = uuid::Uuid::new_v4().to_string();
        let folder = store.child(&id);
        let mut file = BufWriter::new(folder.create(STEPS)?);
        file.write_all(HEADER).context(|| UNWRITABLE)?;
        Ok(Self { folder, file, sealed: Sealed { id, steps: 0 }, bytes: 0 })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn append(&mut self, step: &JournalStep) -> Result<()> {
        let record = record::encode(step)?;
        let (length, crc) = ((record.len() as u64).to_le_bytes(), crc32fast::hash(&record).to_le_bytes());
        (self.bytes, self.sealed.steps) = (self.bytes + record.len() as u64, self.sealed.steps + 1);
        [&length[..], &crc, &record]
            .iter()
            .try_for_each(|part| self.file.write_all(part))
            .context(|| UNWRITABLE)
    }

    pub fn seal(mut self) -> Result<Sealed> {
        self.file.flush().context(|| UNWRITABLE)?;
        self.file.get_mut().keep();
        self.folder.sync(&[STEPS.to_owned()]).map(|()| self.sealed)
    }
}

const UNWRITABLE: &str = "can't keep the sink's rows with the state";

impl Sealed {
    pub fn read(&self, store: &Store) -> Result<impl Iterator<Item = Result<JournalStep>>> {
        let store = store.child(&self.id);
        let (mut file, place) = (BufReader::new(store.open(STEPS)?), store.describe(STEPS));
        let mut take = move |length: u64| {
            let mut bytes = Vec::with_capacity(length.min(1 << 26) as usize);
            file.by_ref().take(length).read_to_end(&mut bytes).context(|| "can't read it")?;
            if bytes.len() as u64 == length { Ok(bytes) } else { Err(damaged()) }
        };
        if take(HEADER.len() as u64).within(|| &place)? != HEADER {
            return Err(damaged().within(place));
        }
        let mut next = move || {
            let number = |bytes: Vec<u8>| bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
            let (length, crc) = (number(take(8)?), number(take(4)?));
            let record = take(length)?;
            if u64::from(crc32fast::hash(&record)) == crc { record::decode(record) } else { Err(damaged()) }
        };
        Ok((0..self.steps).map(move |_| next().within(|| &place)))
    }

    /// How many steps are known to be done.
    pub fn done(&self, store: &Store) -> Result<usize> {
        let names = store.list(&self.id)?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(DONE)?.parse().ok()).max().unwrap_or(0))
    }

    pub fn mark_done(&self, store: &Store, steps: usize) -> Result<()> {
        store.child(&self.id).create_if_absent(&format!("{DONE}{steps}"), &[]).map(drop)
    }

    pub fn remove(self, store: &Store) -> Result<()> {
        store.delete_folder(&self.id)
    }
}

/// A crash leaves journals that no checkpoint has.
pub fn remove_all_but(store: &Store, kept: Option<&Sealed>) -> Result<()> {
    let names = store.list("")?;
    let mut stale = names.iter().filter(|name| kept.is_none_or(|kept| kept.id != **name));
    stale.try_for_each(|name| store.delete_folder(name))
}

fn damaged() -> Error {
    Error::fatal("the rows that the last checkpoint keeps for the sink are damaged")
        .with_fix("restore the state from a copy, or start over with a new --state")
}
