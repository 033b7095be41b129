//! Durable files in a folder or a bucket, with the create-if-absent that commits and fences need.

mod address;
mod aws;
mod bucket;
mod encryption;
mod environment;
mod failure;
mod keys;
mod local;
mod settings;
mod side_by_side;
mod storage;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use inlet_core::{Context, Result};

use bucket::{Prefix, Upload};
pub use bucket::{ReadAhead, SparseFile};
pub use keys::KEYS;
pub use local::GroupSync;
use local::{Folder, LocalFile};
pub use side_by_side::side_by_side;
pub use storage::{Grant, Storage};

/// Names are relative to the store, with `/` between their parts. Folders are made as they're needed.
#[derive(Clone)]
pub struct Store(Place);

#[derive(Clone)]
enum Place {
    Local(Folder),
    Remote(Prefix),
}

/// Calls what both kinds of place have.
macro_rules! either {
    ($store:expr, $place:ident => $call:expr) => {
        match &$store.0 {
            Place::Local($place) => $call,
            Place::Remote($place) => $call,
        }
    };
}

pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub size: u64,
    /// In milliseconds since 1970.
    pub modified: i64,
}

/// Held until it's dropped or the process ends.
pub struct Lock {
    _file: Option<File>,
}

/// Leaves nothing when it's dropped, unless it's kept.
pub struct NewFile(Output);

enum Output {
    Local(LocalFile),
    Remote(Upload),
}

impl Store {
    /// Takes a path or a URL. A relative path is relative to `base`, and a bucket's settings are the environment's.
    pub fn at(location: &str, base: &Path) -> Result<Self> {
        Storage::default().at(location, base)
    }

    pub fn folder(root: impl Into<PathBuf>) -> Self {
        Self(Place::Local(Folder::new(root.into(), Default::default())))
    }

    #[must_use]
    pub fn child(&self, name: &str) -> Self {
        Self(match &self.0 {
            Place::Local(folder) => Place::Local(folder.child(name)),
            Place::Remote(prefix) => Place::Remote(prefix.child(name)),
        })
    }

    /// Then each call takes time and costs money, but very many can run at once.
    pub fn is_remote(&self) -> bool {
        matches!(self.0, Place::Remote(_))
    }

    /// `false` for a folder that isn't there.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Place::Local(ours), Place::Local(theirs)) => ours.is_same_as(theirs),
            _ => self.url() == other.url(),
        }
    }

    /// As other engines name it.
    pub fn url(&self) -> String {
        match &self.0 {
            Place::Local(folder) => {
                format!("file:{}", std::path::absolute(folder.path()).unwrap_or_default().display())
            }
            Place::Remote(prefix) => prefix.describe(""),
        }
    }

    /// The file's full name, for a message.
    pub fn describe(&self, name: &str) -> String {
        either!(self, place => place.describe(name))
    }

    /// Makes the folder, and proves that a file can be written in it, and created only if it's absent.
    pub fn ensure_writable(&self) -> Result<()> {
        either!(self, place => place.ensure_writable())
    }

    /// For a commit that its catalog leaves to the store: fails unless two writers can't both make it.
    pub fn ensure_exclusive(&self) -> Result<()> {
        match &self.0 {
            Place::Local(_) => Ok(()),
            Place::Remote(prefix) => prefix.ensure_exclusive(),
        }
    }

    /// `None` when another process holds it. A bucket has no locks, so there it always succeeds.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        match &self.0 {
            Place::Local(folder) => Ok(folder.try_lock(name)?.map(|file| Lock { _file: Some(file) })),
            Place::Remote(_) => Ok(Some(Lock { _file: None })),
        }
    }

    /// Whether a process holds the lock. It writes nothing. `None` where there's no telling.
    pub fn is_locked(&self, name: &str) -> Option<bool> {
        match &self.0 {
            Place::Local(folder) => folder.is_locked(name),
            Place::Remote(_) => None,
        }
    }

    /// For a file.
    pub fn exists(&self, name: &str) -> Result<bool> {
        either!(self, place => place.exists(name))
    }

    /// In a bucket, an empty one isn't there.
    pub fn has_folder(&self, name: &str) -> Result<bool> {
        match &self.0 {
            Place::Local(folder) => folder.exists(name),
            Place::Remote(prefix) => prefix.has_folder(name),
        }
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        either!(self, place => place.read(name))
    }

    pub fn read_if_exists(&self, name: &str) -> Result<Option<Vec<u8>>> {
        either!(self, place => place.read_if_exists(name))
    }

    /// For reading in pieces. A bucket's file is first copied into a temporary one.
    pub fn open(&self, name: &str) -> Result<File> {
        either!(self, place => place.open(name))
    }

    /// For reading parts of a bucket's large file; `None` in a folder. `is_mostly_read` asks for larger requests.
    pub fn open_sparse(&self, name: &str, size: u64, is_mostly_read: bool) -> Result<Option<SparseFile>> {
        match &self.0 {
            Place::Local(_) => Ok(None),
            Place::Remote(prefix) => SparseFile::new(prefix, name, size, is_mostly_read).map(Some),
        }
    }

    /// Fetches the small ones of these files at once, for the reads that follow. They come with their sizes, and
    /// must be of a kind that never changes.
    pub fn read_ahead(&self, files: impl IntoIterator<Item = (String, u64)>) -> Option<ReadAhead> {
        match &self.0 {
            Place::Local(_) => None,
            Place::Remote(prefix) => Some(prefix.read_ahead(files)),
        }
    }

    /// The names in a folder, in no order. A missing folder has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        match &self.0 {
            Place::Local(local) => local.list(folder),
            Place::Remote(prefix) => {
                Ok(prefix.entries(folder)?.into_iter().map(|entry| entry.name).collect())
            }
        }
    }

    /// As `list`, with more about each.
    pub fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        either!(self, place => place.entries(folder))
    }

    /// Starts a file whose name nobody else uses, and that nothing refers to until it's finished.
    pub fn create(&self, name: &str) -> Result<NewFile> {
        Ok(NewFile(match &self.0 {
            Place::Local(folder) => Output::Local(folder.create(name)?),
            Place::Remote(prefix) => Output::Remote(prefix.create(name)),
        }))
    }

    /// Makes kept files durable. One that's been removed meanwhile is no error.
    pub fn sync(&self, names: &[String]) -> Result<()> {
        either!(self, place => place.sync(names))
    }

    /// For work on very many small files, in this store or any that it came from or gave.
    pub fn group_sync(&self) -> Option<GroupSync> {
        match &self.0 {
            Place::Local(folder) => Some(folder.group_sync()),
            Place::Remote(_) => None,
        }
    }

    /// Whether a sync of many files now costs no more than that of one.
    pub fn syncs_in_group(&self) -> bool {
        matches!(&self.0, Place::Local(folder) if folder.syncs_in_group())
    }

    /// Like `write`, but it's durable only after `sync`.
    pub fn write_unsynced(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes)
            .map_err(|cause| local::failure("write", self.describe(name).as_ref(), &cause))?;
        file.keep();
        Ok(())
    }

    /// `create`, for bytes that are at hand.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write_unsynced(name, bytes).and_then(|()| self.sync(&[name.to_owned()]))
    }

    /// Makes the whole file appear at once, durably. Of several callers, exactly one gets `true`.
    pub fn create_if_absent(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.fill_if_absent(name, |file| file.write_all(bytes))
    }

    /// Like `create_if_absent`, for bytes that aren't at hand.
    pub fn fill_if_absent(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        match &self.0 {
            Place::Local(folder) => folder.fill_if_absent(name, fill),
            Place::Remote(prefix) => {
                let mut bytes = Vec::new();
                fill(&mut bytes).context(|| prefix.describe(name))?;
                prefix.create_if_absent(name, bytes.into())
            }
        }
    }

    /// Replaces a file at once, but not durably: for hints that readers verify.
    pub fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        either!(self, place => place.write_hint(name, bytes))
    }

    /// A file that's already gone is no error.
    pub fn delete(&self, name: &str) -> Result<()> {
        either!(self, place => place.delete(name))
    }

    /// In no order.
    pub fn delete_all(&self, names: &[String]) -> Result<()> {
        match &self.0 {
            Place::Local(folder) => names.iter().try_for_each(|name| folder.delete(name)),
            Place::Remote(prefix) => prefix.delete_all(names),
        }
    }

    /// Durably, with all that's in it. One that's already gone is no error.
    pub fn delete_folder(&self, name: &str) -> Result<()> {
        either!(self, place => place.delete_folder(name))
    }
}

/// A bucket takes a descriptor for each request, and for each large file on its way. Many systems start a process with
/// far fewer than they allow it.
pub fn allow_more_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
    // Fewer are usually enough.
    let _ =
        setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}

impl NewFile {
    /// Keeps the file, and gives its size. It's durable only after `Store::sync`.
    pub fn keep(&mut self) -> u64 {
        match &mut self.0 {
            Output::Local(file) => file.keep(),
            Output::Remote(upload) => upload.keep(),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.0 {
            Output::Local(file) => file,
            Output::Remote(upload) => upload,
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
