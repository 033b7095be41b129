//! A folder on this machine.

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

use crate::backend::{Backend, Lock, NewFile, StoreCapabilities};
use crate::{Entry, Store};

pub use new_file::LocalFile;
pub use syncer::{GroupSync, Syncer};

#[derive(Debug, Clone)]
pub struct Folder {
    root: PathBuf,
    syncer: Arc<Syncer>,
}

impl Folder {
    pub fn new(root: PathBuf, syncer: Arc<Syncer>) -> Self {
        Self { root, syncer }
    }
}

impl Backend for Folder {
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            has_high_latency: false,
            has_folders: true,
            has_locks: true,
            uploads_at_sync: false,
        }
    }

    fn child(&self, name: &str) -> Store {
        Store::new(Self { root: self.root.join(name), syncer: self.syncer.clone() })
    }

    fn url(&self) -> String {
        format!("file:{}", std::path::absolute(&self.root).unwrap_or_default().display())
    }

    fn identity(&self) -> Option<String> {
        Some(self.root.canonicalize().ok()?.display().to_string())
    }

    fn has_folder(&self, name: &str) -> Result<bool> {
        self.exists(name)
    }

    fn describe(&self, name: &str) -> String {
        if name.is_empty() {
            self.root.display().to_string()
        } else {
            self.root.join(name).display().to_string()
        }
    }

    fn ensure_writable(&self) -> Result<()> {
        temporary_file(&self.root, &self.syncer)
            .map(drop)
            .map_err(|cause| failure("write to", &self.root, &cause))
    }

    fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let path = self.root.join(name);
        let file = File::create(&path).map_err(|cause| failure("write", &path, &cause))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock::new(file))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(cause)) => Err(failure("lock", &path, &cause)),
        }
    }

    fn is_locked(&self, name: &str) -> Option<bool> {
        match File::open(self.root.join(name)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Some(false),
            Ok(Err(fs::TryLockError::WouldBlock)) => Some(true),
            Ok(Err(_)) => None,
            Err(cause) => (cause.kind() == std::io::ErrorKind::NotFound).then_some(false),
        }
    }

    fn exists(&self, name: &str) -> Result<bool> {
        let path = self.root.join(name);
        path.try_exists().map_err(|cause| failure("look for", &path, &cause))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.root.join(name);
        fs::read(&path).map_err(|cause| failure("read", &path, &cause))
    }

    fn read_if_exists(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(name);
        if_exists(fs::read(&path)).map_err(|cause| failure("read", &path, &cause))
    }

    fn open(&self, name: &str) -> Result<File> {
        let path = self.root.join(name);
        File::open(&path).map_err(|cause| failure("read", &path, &cause))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.root.join(folder);
        let names = fs::read_dir(&path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        Ok(if_exists(names).map_err(|cause| failure("list", &path, &cause))?.unwrap_or_default())
    }

    fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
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

    fn create(&self, name: &str) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(LocalFile::create(self.root.join(name), &self.syncer)?))
    }

    fn sync(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| self.root.join(name)).collect();
        self.syncer.files(&paths).map_err(|cause| failure("write", parent(&paths[0]), &cause))
    }

    fn group_sync(&self) -> Option<GroupSync> {
        Some(self.syncer.group_sync(&self.root))
    }

    fn syncs_in_group(&self) -> bool {
        self.syncer.syncs_in_group()
    }

    fn fill_if_absent(
        &self,
        name: &str,
        fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<bool> {
        let path = self.root.join(name);
        let mut attempt = || {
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

    fn write_hint(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(name);
        temporary_file(parent(&path), &self.syncer)
            .and_then(|mut file| file.write_all(bytes).map(|()| file))
            .and_then(|file| Ok(file.persist(&path).map(drop)?))
            .map_err(|cause| failure("write", &path, &cause))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if_exists(fs::remove_file(&path)).map(drop).map_err(|cause| failure("delete", &path, &cause))
    }

    fn delete_folder(&self, name: &str) -> Result<()> {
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

pub fn failure(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let error = Error::fatal(format!("can't {verb} {}: {cause}", path.display()));
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.for_lack_of_space(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            error.with_fix("give this user access to it, and run again")
        }
        _ => error.with_fix("check that its folder is whole and its disk is well, and run again"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_of_many_racing_creators_wins() {
        let folder = tempfile::tempdir().unwrap();
        let store = &crate::Store::folder(folder.path());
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
