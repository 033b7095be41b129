//! A store whose files outlast a crash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use inlet_core::{Context, Error, Result};
use inlet_store::{Backend, Entry, NewFile, Store, StoreCapabilities};
use parking_lot::Mutex;

use crate::power::Power;

#[derive(Clone)]
pub struct MemoryStore {
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    /// Empty, or ends with a slash.
    prefix: String,
    power: Power,
}

impl MemoryStore {
    pub fn open(power: Power) -> Store {
        Store::new(Self { files: Arc::default(), prefix: String::new(), power })
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn start_of(&self, folder: &str) -> String {
        if folder.is_empty() { self.prefix.clone() } else { self.path(folder) + "/" }
    }
}

impl Backend for MemoryStore {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            has_high_latency: false,
            has_folders: false,
            has_locks: false,
            uploads_at_sync: false,
        }
    }

    fn child(&self, name: &str) -> Store {
        Store::new(Self { prefix: self.start_of(name), ..self.clone() })
    }

    fn url(&self) -> String {
        self.describe("")
    }

    fn describe(&self, name: &str) -> String {
        format!("memory://state/{}", self.path(name))
    }

    fn ensure_writable(&self) -> Result<()> {
        Ok(())
    }

    fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.files.lock().contains_key(&self.path(name)))
    }

    fn has_folder(&self, name: &str) -> Result<bool> {
        Ok(!self.entries(name)?.is_empty())
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.read_if_exists(name)?.ok_or_else(|| Error::fatal(format!("there's no {}", self.describe(name))))
    }

    fn read_if_exists(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.files.lock().get(&self.path(name)).cloned())
    }

    fn open(&self, name: &str) -> Result<File> {
        let bytes = self.read(name)?;
        let fill = |mut file: File| file.write_all(&bytes).and_then(|()| file.rewind()).map(|()| file);
        tempfile::tempfile().and_then(fill).context(|| self.describe(name))
    }

    fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let (start, files) = (self.start_of(folder), self.files.lock());
        let entry = |(path, bytes): (&String, &Vec<u8>)| {
            let rest = path.strip_prefix(&start)?;
            let name = rest.split('/').next()?.to_owned();
            Some(Entry { is_folder: name != rest, name, size: bytes.len() as u64, modified: 0 })
        };
        let mut entries: Vec<_> = files.iter().filter_map(entry).collect();
        entries.dedup_by(|one, other| one.name == other.name);
        Ok(entries)
    }

    fn create(&self, name: &str) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(MemoryFile { store: self.clone(), path: self.path(name), bytes: Vec::new() }))
    }

    fn sync(&self, _: &[String]) -> Result<()> {
        self.power.durably(|| Ok(()))
    }

    fn fill_if_absent(
        &self,
        name: &str,
        fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        let mut bytes = Vec::new();
        fill(&mut bytes).context(|| self.describe(name))?;
        self.power.durably(|| {
            let mut files = self.files.lock();
            let is_absent = !files.contains_key(&self.path(name));
            files.entry(self.path(name)).or_insert(bytes);
            Ok(is_absent)
        })
    }

    fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.files.lock().insert(self.path(name), bytes.to_vec());
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.power.durably(|| Ok(self.files.lock().remove(&self.path(name)))).map(drop)
    }

    fn delete_folder(&self, name: &str) -> Result<()> {
        let start = self.start_of(name);
        self.power.durably(|| {
            self.files.lock().retain(|path, _| !path.starts_with(&start));
            Ok(())
        })
    }
}

struct MemoryFile {
    store: MemoryStore,
    path: String,
    bytes: Vec<u8>,
}

impl Write for MemoryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for MemoryFile {
    fn keep(&mut self) -> u64 {
        self.store.files.lock().insert(self.path.clone(), self.bytes.clone());
        self.bytes.len() as u64
    }
}
