//! The file system as the queue uses it, behind a trait so that tests can cut the power and fill the disk.

use std::{
    fmt,
    fs::{self, DirBuilder, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;

/// The queue leaves a twentieth of a disk to others, or this much of a large one.
const MOST_RESERVED: u64 = 512 << 20;

pub trait Disk: Send + Sync {
    /// Names and sizes.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Opens a file for reading and writing, keeping what it holds.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names of new files durable.
    fn sync(&self) -> io::Result<()>;
    /// Free bytes beyond the reserve; negative when others have eaten into it.
    fn spare(&self) -> io::Result<i64>;
}

pub trait File: Send + Sync {
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Another process has the data directory.
#[derive(Debug)]
pub struct InUse(PathBuf);

impl fmt::Display for InUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "another nozzle-sidecar is using {}; stop it or choose another --data-dir",
            self.0.display()
        )
    }
}

impl std::error::Error for InUse {}

/// The `queue` folder of a data directory.
pub struct Directory {
    path: PathBuf,
    /// Without it the folder may be another process's, and is only read.
    lock: Option<fs::File>,
}

impl Directory {
    pub fn read_only(data_dir: &Path) -> Self {
        Self { path: data_dir.join("queue"), lock: None }
    }

    fn to_change(&self, name: &str) -> io::Result<PathBuf> {
        self.lock.as_ref().map(|_| self.path.join(name)).ok_or(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    pub fn claim(data_dir: &Path) -> anyhow::Result<Self> {
        let path = data_dir.join("queue");
        let unusable = || format!("cannot write to {}; choose another --data-dir", data_dir.display());
        // Others may pass through the data directory to reach a syslog socket in it, but not list it.
        DirBuilder::new().recursive(true).mode(0o711).create(data_dir).with_context(unusable)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path).with_context(unusable)?;
        let lock = private().open(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, lock: Some(lock) }),
            Err(TryLockError::WouldBlock) => Err(InUse(data_dir.to_owned()).into()),
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }
}

/// Options for a file that its owner alone can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()))
        };
        fs::read_dir(&self.path)?.map(describe).collect()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(private().open(self.to_change(name)?)?))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.to_change(name)?)
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.path)?.sync_all()
    }

    fn spare(&self) -> io::Result<i64> {
        let disk = nix::sys::statvfs::statvfs(&self.path)?;
        if disk.blocks() == 0 {
            return Ok(i64::MAX); // This file system does not tell.
        }
        let reserve = (disk.blocks() * disk.fragment_size() / 20).min(MOST_RESERVED);
        Ok((disk.blocks_available() * disk.fragment_size()) as i64 - reserve as i64)
    }
}

impl File for fs::File {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
