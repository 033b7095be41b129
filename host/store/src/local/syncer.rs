//! Makes files and folders durable: one by one, or, in a group sync, by one call that many threads wait for together.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::filesystem::Filesystem;
use super::{if_exists, parent};

/// A round starts when so many wait for it, or after this time.
const FULL_ROUND: usize = 16;
const TIMEOUT: Duration = Duration::from_millis(4);

/// One for a store and all that's in it.
#[derive(Debug, Default)]
pub struct Syncer {
    filesystem: OnceLock<Option<Filesystem>>,
    group_syncs: AtomicUsize,
    rounds: Mutex<Rounds>,
    filled: Condvar,
    ended: Condvar,
}

#[derive(Debug, Default)]
struct Rounds {
    started: u64,
    ended: u64,
    /// The first that covers all the folders that were made in a group sync.
    owed: u64,
    /// For the next to start.
    waiting: usize,
    /// The kernel tells of a lost write only once, so no later round may pass for a success.
    failure: Option<(io::ErrorKind, String)>,
}

/// Until it's dropped, the whole filesystem is synced, where that's as safe. That's much cheaper for very many small
/// files, but also waits for other programs' writes.
pub struct GroupSync(Arc<Syncer>);

impl Drop for GroupSync {
    fn drop(&mut self) {
        self.0.group_syncs.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Syncer {
    pub fn group_sync(self: &Arc<Self>, root: &Path) -> GroupSync {
        self.filesystem.get_or_init(|| Filesystem::of(root));
        self.group_syncs.fetch_add(1, Ordering::Relaxed);
        GroupSync(self.clone())
    }

    pub fn syncs_in_group(&self) -> bool {
        self.in_group().is_some()
    }

    fn in_group(&self) -> Option<&Filesystem> {
        self.filesystem.get()?.as_ref().filter(|_| self.group_syncs.load(Ordering::Relaxed) > 0)
    }

    /// Its contents, but not its name.
    pub fn contents(&self, file: &File) -> io::Result<()> {
        match self.in_group() {
            Some(filesystem) if file.metadata()?.dev() == filesystem.device => self.join_round(filesystem),
            _ => self.settle_folders().and_then(|()| file.sync_data()),
        }
    }

    /// In a group sync it doesn't wait: the next sync of anything makes the folder durable first.
    pub fn new_folder(&self, folder: &Path) -> io::Result<()> {
        match self.in_group() {
            Some(filesystem) if fs::metadata(folder)?.dev() == filesystem.device => {
                let mut rounds = self.rounds.lock();
                rounds.owed = rounds.started + 1;
                Ok(())
            }
            _ => self.folder(parent(folder)),
        }
    }

    fn settle_folders(&self) -> io::Result<()> {
        let is_owed = |_: &&Filesystem| {
            let rounds = self.rounds.lock();
            rounds.ended < rounds.owed
        };
        let filesystem = self.filesystem.get().and_then(Option::as_ref).filter(is_owed);
        filesystem.map_or(Ok(()), |filesystem| self.join_round(filesystem))
    }

    /// The names in it.
    pub fn folder(&self, folder: &Path) -> io::Result<()> {
        match self.in_group() {
            Some(filesystem) if fs::metadata(folder)?.dev() == filesystem.device => {
                self.join_round(filesystem)
            }
            _ => self.settle_folders().and_then(|()| File::open(folder)?.sync_all()),
        }
    }

    /// Their contents and their names. One that's been removed meanwhile is no error.
    pub fn files(&self, paths: &[impl AsRef<Path>]) -> io::Result<()> {
        let mut folders: Vec<_> = paths.iter().map(|path| parent(path.as_ref())).collect();
        folders.dedup();
        let is_all_in = |filesystem: &&Filesystem| {
            folders
                .iter()
                .all(|folder| fs::metadata(folder).is_ok_and(|found| found.dev() == filesystem.device))
        };
        if let Some(filesystem) = self.in_group().filter(|_| !paths.is_empty()).filter(is_all_in) {
            return self.join_round(filesystem);
        }
        paths
            .iter()
            .try_for_each(|path| if_exists(File::open(path).and_then(|file| file.sync_data())).map(drop))?;
        folders.iter().try_for_each(|folder| if_exists(self.folder(folder)).map(drop))
    }

    /// Returns after a sync that started after the call. The first to wait for a round runs it.
    fn join_round(&self, filesystem: &Filesystem) -> io::Result<()> {
        let mut rounds = self.rounds.lock();
        let ours = rounds.started + 1;
        rounds.waiting += 1;
        if rounds.waiting == 1 {
            let deadline = Instant::now() + TIMEOUT;
            self.filled.wait_while_until(&mut rounds, |rounds| rounds.waiting < FULL_ROUND, deadline);
            self.ended.wait_while(&mut rounds, |rounds| rounds.ended < rounds.started);
            (rounds.started, rounds.waiting) = (ours, 0);
            if let Err(cause) = MutexGuard::unlocked(&mut rounds, || filesystem.sync()) {
                rounds.failure = Some((cause.kind(), cause.to_string()));
            }
            rounds.ended = ours;
            self.ended.notify_all();
        } else if rounds.waiting == FULL_ROUND {
            self.filled.notify_one();
        }
        self.ended.wait_while(&mut rounds, |rounds| rounds.ended < ours);
        rounds.failure.clone().map_or(Ok(()), |(kind, text)| Err(io::Error::new(kind, text)))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn syncer_of(folder: &Path) -> Arc<Syncer> {
        Arc::new(Syncer { filesystem: Some(Filesystem::unchecked(folder)).into(), ..Default::default() })
    }

    #[test]
    fn a_folder_made_in_a_group_sync_is_synced_even_after_that_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let syncer = syncer_of(folder.path());
        let group_sync = syncer.group_sync(folder.path());
        syncer.new_folder(folder.path()).unwrap();
        assert_eq!(syncer.rounds.lock().ended, 0);
        drop(group_sync);
        (0..2).for_each(|_| syncer.folder(folder.path()).unwrap());
        assert_eq!(syncer.rounds.lock().ended, 1);
    }

    #[test]
    fn each_of_a_group_waits_for_a_round_that_started_after_it_came() {
        let folder = tempfile::tempdir().unwrap();
        let syncer = syncer_of(folder.path());
        let _group_sync = syncer.group_sync(folder.path());
        let filesystem = syncer.in_group().unwrap();
        let join = || {
            for _ in 0..3 {
                let started_before = syncer.rounds.lock().started;
                syncer.join_round(filesystem).unwrap();
                assert!(syncer.rounds.lock().ended > started_before);
            }
        };
        std::thread::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(join))));
        syncer.rounds.lock().failure = Some((io::ErrorKind::StorageFull, "full".into()));
        assert_eq!(syncer.folder(folder.path()).unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}
