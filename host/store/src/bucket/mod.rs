//! The objects under one prefix of a bucket, seen as a folder.

mod access;
mod backend;
mod conditions;
mod download;
mod held;
mod requests;
mod transport;
mod upload;

use std::sync::Arc;

use inlet_core::{Error, Result};
use object_store::ObjectStoreExt;
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::Path;

use crate::{Entry, side_by_side};
use access::Clients;
pub use access::{Access, Grants};
pub use conditions::Quirks;
pub use download::SparseFile;
pub use held::ReadAhead;
pub use requests::Bucket;
use requests::Denial;

/// The most that one request carries of a large file.
const PIECE_BYTES: u64 = 8 << 20;
/// How many requests one call sends at once.
const WIDTH: usize = 8;

#[derive(Clone)]
pub struct Prefix {
    bucket: Arc<Bucket>,
    /// With no slash at either end.
    path: String,
}

impl Prefix {
    pub fn new(bucket: Arc<Bucket>, path: &str) -> Result<Self> {
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let prefix = Self { bucket, path: parts.join("/") };
        prefix.path("").map(|_| prefix)
    }

    pub fn child(&self, name: &str) -> Self {
        Self { bucket: self.bucket.clone(), path: self.key(name) }
    }

    pub fn describe(&self, name: &str) -> String {
        format!("{}/{}", self.bucket.url, self.key(name)).trim_end_matches('/').to_owned()
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.path).trim_matches('/').to_owned()
    }

    /// Parsed, not built from parts: that would escape the `%` of a partition's folder again.
    fn path(&self, name: &str) -> Result<Path> {
        Path::parse(self.key(name)).map_err(|_| {
            Error::definition(format!("{:?} can't be an object's name", self.describe(name)))
                .with_fix("leave out `.`, `..` and control characters")
        })
    }

    pub fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.bucket.held.has(&self.key(name)) || self.size_in_bucket(name)?.is_some())
    }

    fn size_in_bucket(&self, name: &str) -> Result<Option<u64>> {
        let path = self.path(name)?;
        match self.bucket.send("look for", path.as_ref(), async |clients| clients.usual.head(&path).await)? {
            Ok(object) => Ok(Some(object.size)),
            Err(Denial::Absent) => Ok(None),
            Err(denial) => Err(self.bucket.denied("look for", path.as_ref(), denial)),
        }
    }

    pub fn has_folder(&self, name: &str) -> Result<bool> {
        let options = PaginatedListOptions { max_keys: Some(1), ..PaginatedListOptions::default() };
        Ok(!self.page(&self.start_of(name), options)?.result.objects.is_empty())
    }

    pub fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.walk(folder, false, |page| {
            entries.extend(page);
            Ok(())
        })?;
        Ok(entries)
    }

    /// What the keys in a folder start with.
    fn start_of(&self, folder: &str) -> String {
        format!("{}/", self.key(folder)).trim_start_matches('/').to_owned()
    }

    /// A page at a time. If it `is_deep`, it gives the files of all the folders within, and no folder.
    fn walk(
        &self,
        folder: &str,
        is_deep: bool,
        mut take: impl FnMut(Vec<Entry>) -> Result<()>,
    ) -> Result<()> {
        let start = self.start_of(folder);
        let mut options =
            PaginatedListOptions { delimiter: (!is_deep).then_some("/".into()), ..Default::default() };
        loop {
            let PaginatedListResult { result, page_token } = self.page(&start, options.clone())?;
            // That leaves out the empty object by which Hadoop marks the folder itself.
            let entry = |path: &Path, is_folder, size, modified| {
                Some(Entry {
                    name: path.as_ref().strip_prefix(&start)?.to_owned(),
                    is_folder,
                    size,
                    modified,
                })
            };
            let folders = result.common_prefixes.iter().filter_map(|path| entry(path, true, 0, 0));
            let files = result.objects.iter().filter_map(|file| {
                entry(&file.location, false, file.size, file.last_modified.timestamp_millis())
            });
            take(folders.chain(files).collect())?;
            options.page_token = page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(());
            }
        }
    }

    fn page(&self, start: &str, options: PaginatedListOptions) -> Result<PaginatedListResult> {
        let list = async |clients: &Clients| clients.usual.list_paginated(Some(start), options.clone()).await;
        self.bucket.must("list", start, list)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.path(name)?;
        self.bucket.held.ahead.lock().remove(path.as_ref());
        let waiting = self.bucket.held.waiting.lock().remove(path.as_ref());
        if waiting.is_some_and(|waiting| !*waiting.is_sent.lock()) {
            return Ok(());
        }
        match self.bucket.send("delete", path.as_ref(), async |clients| clients.usual.delete(&path).await)? {
            Ok(()) | Err(Denial::Absent) => Ok(()),
            Err(denial) => Err(self.bucket.denied("delete", path.as_ref(), denial)),
        }
    }

    pub fn delete_all(&self, names: &[String]) -> Result<()> {
        side_by_side(names, WIDTH, |name| self.delete(name)).map(drop)
    }

    pub fn delete_folder(&self, name: &str) -> Result<()> {
        let (folder, start) = (self.child(name), self.start_of(name));
        let waiting: Vec<_> = self.bucket.held.waiting.lock().keys().cloned().collect();
        waiting.iter().filter_map(|key| key.strip_prefix(&start)).try_for_each(|name| folder.delete(name))?;
        folder.walk("", true, |files| {
            side_by_side(files, 4 * WIDTH, |file| folder.delete(&file.name)).map(drop)
        })
    }
}
