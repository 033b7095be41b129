//! A filesystem that one call makes durable as a whole.

use std::fs::File;
use std::io;
use std::path::Path;

#[derive(Debug)]
pub struct Filesystem {
    folder: File,
    pub device: u64,
}

#[cfg(target_os = "linux")]
impl Filesystem {
    /// `None` unless it's as safe as a sync of each file. On FUSE, for one, the call does nothing.
    pub fn of(folder: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;

        const EXT4: u32 = 0xef53;
        const XFS: u32 = 0x5846_5342;
        /// Earlier kernels may hide a failed write.
        const REPORTS_FAILURES_FROM: [u32; 2] = [5, 17];

        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|digits| digits.parse().ok());
        let (kernel, folder) = ([numbers.next()??, numbers.next()??], File::open(folder).ok()?);
        let (kind, device) =
            (rustix::fs::fstatfs(&folder).ok()?.f_type as u32, folder.metadata().ok()?.dev());
        (kernel >= REPORTS_FAILURES_FROM && [EXT4, XFS].contains(&kind)).then_some(Self { folder, device })
    }

    /// Takes any kind of filesystem, since the tests of the rounds don't need a sync to be safe.
    #[cfg(test)]
    pub fn unchecked(folder: &Path) -> Self {
        use std::os::unix::fs::MetadataExt;

        Self { folder: File::open(folder).unwrap(), device: folder.metadata().unwrap().dev() }
    }

    pub fn sync(&self) -> io::Result<()> {
        rustix::fs::syncfs(&self.folder)?;
        // Without a journal, ext4 writes the last of its metadata after it has flushed the disk's cache.
        self.folder.sync_all()
    }
}

#[cfg(not(target_os = "linux"))]
impl Filesystem {
    pub fn of(_: &Path) -> Option<Self> {
        None
    }

    pub fn sync(&self) -> io::Result<()> {
        self.folder.sync_all().and(Err(io::ErrorKind::Unsupported.into()))
    }
}
