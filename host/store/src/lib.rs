//! A folder of durable files, with the create-if-absent that commits and fences need.

mod filesystem;
mod new_file;
mod syncer;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inlet_core::{Error, Result};
use tempfile::NamedTempFile;

pub use new_file::NewFile;
pub use syncer::Crowd;
use syncer::Syncer;

/// Names are relative to the folder, with `/` between their parts. Folders are made as they're needed.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    syncer: Arc<Syncer>,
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
    _file: File,
}

impl Store {
    /// Takes a path or a `file:` URL. A relative path is relative to `base`.
    pub fn at(location: &str, base: &Path) -> Result<Self> {
        let path = location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
        if let Some((scheme, _)) = path.split_once("://") {
            return Err(Error::definition(format!("`{scheme}://` storage isn't supported yet"))
                .with_fix("use a local folder"));
        }
        if path.starts_with('~') {
            return Err(Error::definition("`~` isn't expanded in a folder's name")
                .with_fix("write ${HOME} in its place"));
        }
        if path.is_empty() {
            return Err(Error::definition("the folder's name is empty").with_fix("name a local folder"));
        }
        Ok(Self::folder(base.join(path)))
    }

    pub fn folder(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), syncer: Arc::default() }
    }

    #[must_use]
    pub fn child(&self, name: &str) -> Self {
        Self { root: self.root.join(name), syncer: self.syncer.clone() }
    }

    /// `false` unless both exist.
    pub fn is_same_as(&self, other: &Self) -> bool {
        matches!((self.root.canonicalize(), other.root.canonicalize()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }

    /// The file's full name, for a message.
    pub fn describe(&self, name: &str) -> String {
        if name.is_empty() {
            self.root.display().to_string()
        } else {
            self.root.join(name).display().to_string()
        }
    }

    /// Makes the folder, and proves that a file can be written in it.
    pub fn ensure_writable(&self) -> Result<()> {
        temporary_file(&self.root, &self.syncer)
            .map(drop)
            .map_err(|cause| failure("write to", &self.root, &cause))
    }

    /// `None` when another process holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let path = self.root.join(name);
        let file = File::create(&path).map_err(|cause| failure("write", &path, &cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(cause)) => Err(failure("lock", &path, &cause)),
        }
    }

    pub fn exists(&self, name: &str) -> Result<bool> {
        let path = self.root.join(name);
        path.try_exists().map_err(|cause| failure("look for", &path, &cause))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.root.join(name);
        fs::read(&path).map_err(|cause| failure("read", &path, &cause))
    }

    pub fn read_if_exists(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(name);
        if_exists(fs::read(&path)).map_err(|cause| failure("read", &path, &cause))
    }

    /// For reading in pieces.
    pub fn open(&self, name: &str) -> Result<File> {
        let path = self.root.join(name);
        File::open(&path).map_err(|cause| failure("read", &path, &cause))
    }

    /// The names in a folder, in no order. A missing folder has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.root.join(folder);
        let names = fs::read_dir(&path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        Ok(if_exists(names).map_err(|cause| failure("list", &path, &cause))?.unwrap_or_default())
    }

    /// As `list`, with more about each.
    pub fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let describe = |name: String| {
            let path = self.root.join(folder).join(&name);
            // A link is never followed, so that nothing outside is walked or removed.
            let found =
                if_exists(fs::symlink_metadata(&path)).map_err(|cause| failure("look at", &path, &cause))?;
            Ok(found.filter(|found| !found.is_symlink()).map(|found| {
                let modified = found.mtime() * 1000 + found.mtime_nsec() / 1_000_000;
                Entry { name, is_folder: found.is_dir(), size: found.len(), modified }
            }))
        };
        self.list(folder)?.into_iter().filter_map(|name| describe(name).transpose()).collect()
    }

    /// Starts a file whose name nobody else uses, and that nothing refers to until it's finished.
    pub fn create(&self, name: &str) -> Result<NewFile> {
        NewFile::create(self.root.join(name), &self.syncer)
    }

    /// Makes kept files durable. One that's been removed meanwhile is no error.
    pub fn sync(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| self.root.join(name)).collect();
        self.syncer.files(&paths).map_err(|cause| failure("write", parent(&paths[0]), &cause))
    }

    /// For work on very many small files, in this store or any that it came from or gave.
    pub fn crowd(&self) -> Crowd {
        self.syncer.crowd(&self.root)
    }

    /// Whether a sync of many files now costs no more than that of one.
    pub fn is_crowded(&self) -> bool {
        self.syncer.is_crowded()
    }

    /// Like `write`, but it's durable only after `sync`.
    pub fn write_unsynced(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes).map_err(|cause| failure("write", &self.root.join(name), &cause))?;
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

    /// Likewise, for bytes that aren't at hand.
    pub fn fill_if_absent(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        let path = self.root.join(name);
        let attempt = || {
            let mut file = BufWriter::new(temporary_file(parent(&path), &self.syncer)?);
            fill(&mut file)?;
            let file = file.into_inner()?;
            self.syncer.contents(file.as_file())?;
            match file.persist_noclobber(&path) {
                Ok(_) => self.syncer.folder(parent(&path)).map(|()| true),
                Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
                Err(failed) => Err(failed.error),
            }
        };
        attempt().map_err(|cause| failure("write", &path, &cause))
    }

    /// Replaces a file at once, but not durably: for hints that readers verify.
    pub fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(name);
        temporary_file(parent(&path), &self.syncer)
            .and_then(|mut file| file.write_all(bytes).map(|()| file))
            .and_then(|file| Ok(file.persist(&path).map(drop)?))
            .map_err(|cause| failure("write", &path, &cause))
    }

    /// A file that's already gone is no error.
    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if_exists(fs::remove_file(&path)).map(drop).map_err(|cause| failure("delete", &path, &cause))
    }

    /// Durably, with all that's in it. One that's already gone is no error.
    pub fn delete_folder(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        let removal = fs::remove_dir_all(&path).and_then(|()| self.syncer.folder(parent(&path)));
        if_exists(removal).map(drop).map_err(|cause| failure("delete", &path, &cause))
    }
}

fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_file(folder: &Path, syncer: &Syncer) -> io::Result<NamedTempFile> {
    make_folder(folder, syncer)?;
    // Other users' readers must be able to open it, as far as the umask allows.
    let permissions = fs::Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".tmp-").permissions(permissions).tempfile_in(folder)
}

fn make_folder(folder: &Path, syncer: &Syncer) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    if parent(folder) != folder {
        make_folder(parent(folder), syncer)?;
    }
    match fs::create_dir(folder) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
        _ if !folder.is_dir() => Err(ErrorKind::NotADirectory.into()),
        _ => syncer.new_folder(folder),
    }
}

fn failure(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let error = Error::fatal(format!("can't {verb} {}: {cause}", path.display()));
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            error.with_fix("free some space there, and run again")
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            error.with_fix("give this user access to it, and run again")
        }
        _ => error.with_fix("check that its folder is whole and its disk is well, and run again"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_many_racing_creators_wins() {
        let folder = tempfile::tempdir().unwrap();
        let store = &Store::folder(folder.path());
        let winners: Vec<u8> = std::thread::scope(|scope| {
            let racers: Vec<_> = (0..8)
                .map(|n| scope.spawn(move || store.create_if_absent("a/b", &[n]).unwrap().then_some(n)))
                .collect();
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(winners, store.read("a/b").unwrap());
        assert_eq!(store.list("a").unwrap(), ["b"]);
    }
}
