//! A bucket's prefix as a store's backend.

use std::fs::File;
use std::io::{self, Write};

use inlet_core::{Context, Result};

use super::Prefix;
use super::download::SparseFile;
use super::held::ReadAhead;
use crate::Store;
use crate::backend::{Backend, Entry, NewFile, StoreCapabilities};

impl Backend for Prefix {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            has_high_latency: true,
            has_folders: false,
            has_locks: false,
            uploads_at_sync: true,
        }
    }

    fn child(&self, name: &str) -> Store {
        Store::new(Self::child(self, name))
    }

    fn url(&self) -> String {
        self.describe("")
    }

    fn describe(&self, name: &str) -> String {
        Self::describe(self, name)
    }

    fn ensure_writable(&self) -> Result<()> {
        Self::ensure_writable(self)
    }

    fn ensure_exclusive(&self) -> Result<()> {
        Self::ensure_exclusive(self)
    }

    fn exists(&self, name: &str) -> Result<bool> {
        Self::exists(self, name)
    }

    fn has_folder(&self, name: &str) -> Result<bool> {
        Self::has_folder(self, name)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        Self::read(self, name)
    }

    fn read_if_exists(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Self::read_if_exists(self, name)
    }

    fn open(&self, name: &str) -> Result<File> {
        Self::open(self, name)
    }

    fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        Self::entries(self, folder)
    }

    fn sync(&self, names: &[String]) -> Result<()> {
        Self::sync(self, names)
    }

    fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        Self::write_hint(self, name, bytes)
    }

    fn delete(&self, name: &str) -> Result<()> {
        Self::delete(self, name)
    }

    fn delete_all(&self, names: &[String]) -> Result<()> {
        Self::delete_all(self, names)
    }

    fn delete_folder(&self, name: &str) -> Result<()> {
        Self::delete_folder(self, name)
    }

    fn open_sparse(&self, name: &str, size: u64, is_mostly_read: bool) -> Result<Option<SparseFile>> {
        SparseFile::new(self, name, size, is_mostly_read).map(Some)
    }

    fn fetch_ahead(&self, files: &mut dyn Iterator<Item = (String, u64)>) -> Option<ReadAhead> {
        Some(self.read_ahead(files))
    }

    fn create(&self, name: &str) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(Self::create(self, name)))
    }

    fn fill_if_absent(
        &self,
        name: &str,
        fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        let mut bytes = Vec::new();
        fill(&mut bytes).context(|| self.describe(name))?;
        self.create_if_absent(name, bytes.into())
    }
}
