//! The files of the kernel cache. Any number of processes may use them at once, with no lock.
//!
//! They hold machine code, so whoever can write one can run code as its reader. Each user has a folder that no
//! other can enter, and a file is read only if it belongs to the user and nobody else may write it.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

/// A file counts as at least this large, which keeps the folder short enough to list.
const LEAST_BYTES: u64 = 32 << 10;
/// A sweep frees 1/8 of the limit. The next comes when this backend has written that much.
const SPARE_DIVISOR: u64 = 8;
const EXTENSION: &str = "kernel";

pub(super) struct Folder {
    path: PathBuf,
    limit: u64,
    /// The bytes that may be written before the next sweep.
    room: AtomicU64,
}

impl Folder {
    pub fn open(parent: &Path, limit: u64) -> io::Result<Self> {
        let path = std::path::absolute(parent)?.join(private::folder_name());
        let folder = Self { path, limit, room: 0.into() };
        folder.create().map(|()| folder)
    }

    fn create(&self) -> io::Result<()> {
        private::restrict(DirBuilder::new().recursive(true)).create(&self.path)?;
        private::check(&fs::symlink_metadata(&self.path)?)
    }

    fn file(&self, name: u128) -> PathBuf {
        self.path.join(format!("{name:032x}.{EXTENSION}"))
    }

    pub fn read(&self, name: u128) -> io::Result<Vec<u8>> {
        let mut file = File::options().read(true).write(true).open(self.file(name))?;
        let (metadata, mut bytes) = (file.metadata()?, Vec::new());
        private::check(&metadata)?;
        if metadata.is_file() && metadata.len() <= self.limit {
            file.read_to_end(&mut bytes)?;
            file.set_modified(SystemTime::now())?;
        }
        Ok(bytes)
    }

    /// A reader sees the old file or the new one. A crash may leave a torn one, which fails its checksum.
    pub fn write(&self, name: u128, bytes: &[u8]) -> io::Result<()> {
        let size = LEAST_BYTES.max(bytes.len() as u64);
        if size > self.limit / 2 {
            return Ok(());
        }
        // The user may have deleted it since.
        self.create()?;
        if self.room.try_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_err() {
            let spare = self.limit / SPARE_DIVISOR;
            self.sweep(self.limit - spare - size)?;
            self.room.store(spare, Relaxed);
        }
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.path)?;
        file.write_all(bytes)?;
        file.persist(self.file(name))?;
        Ok(())
    }

    /// Removes the files that were used longest ago, until the rest have at most `kept` bytes.
    fn sweep(&self, kept: u64) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
            (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
        };
        let mut files = Vec::from_iter(fs::read_dir(&self.path)?.filter_map(describe));
        files.sort_unstable();
        let mut total = 0;
        for (_, len, path) in files.iter().rev() {
            total += LEAST_BYTES.max(*len);
            if total > kept {
                // Another process may have been faster.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
mod private {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    use super::*;

    fn user() -> u32 {
        rustix::process::geteuid().as_raw()
    }

    pub fn folder_name() -> String {
        format!("accfuse-{}", user())
    }

    pub fn restrict(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder.mode(0o700)
    }

    pub fn check(metadata: &Metadata) -> io::Result<()> {
        match metadata.uid() == user() && metadata.mode() & 0o077 == 0 {
            true => Ok(()),
            false => Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users have access to it")),
        }
    }
}

/// On other systems a folder inherits the permissions of its parent.
#[cfg(not(unix))]
mod private {
    use super::*;

    pub fn folder_name() -> String {
        "accfuse".into()
    }

    pub fn restrict(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder
    }

    pub fn check(_: &Metadata) -> io::Result<()> {
        Ok(())
    }
}
