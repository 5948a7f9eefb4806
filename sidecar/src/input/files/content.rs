//! An open log file, read by position whether it is plain or was compressed by rotation.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read, Seek},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

/// Device and inode. A deleted file's is soon given to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(pub u64, pub u64);

/// What one look at a file shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub id: Id,
    pub size: u64,
    /// Unix nanoseconds.
    pub modified: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { id: Id(metadata.dev(), metadata.ino()), size: metadata.len(), modified }
    }

    /// `None` if there is no regular file.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(present(fs::metadata(path))?.filter(Metadata::is_file).as_ref().map(Self::of))
    }
}

/// Tells a file that is gone from one that cannot be reached just now.
pub fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub struct Content {
    file: File,
    inflated: Option<Box<Inflated>>,
}

/// The part of a compressed file that was last read. Reads mostly overlap and move forward.
struct Inflated {
    decoder: MultiGzDecoder<File>,
    start: u64,
    window: Vec<u8>,
}

impl Content {
    /// Fails with `NotFound` if `path` is no longer the file `id`.
    pub fn open(path: &Path, id: Id) -> io::Result<Self> {
        // Opening a FIFO that has just taken the name would wait for its writer.
        let file = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
        if Stamp::of(&file.metadata()?).id != id {
            return Err(ErrorKind::NotFound.into());
        }
        let inflated = is_compressed(path).then(|| Inflated::from_start(&file)).transpose()?;
        Ok(Self { file, inflated })
    }

    /// For a plain file, the only kind that is kept open.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { file: self.file.try_clone()?, inflated: None })
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    /// Reads until `buffer` is full or the content ends.
    pub fn read_at<'b>(&mut self, offset: u64, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
        let mut filled = 0;
        if let Some(inflated) = &mut self.inflated {
            if offset < inflated.start {
                *inflated = Inflated::from_start(&self.file)?;
            }
            filled = inflated.read_at(offset, buffer)?;
        }
        while self.inflated.is_none() && filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(&buffer[..filled])
    }

    pub fn length(&mut self) -> io::Result<u64> {
        match &mut self.inflated {
            Some(inflated) => inflated.advance(u64::MAX).map(|()| inflated.start),
            None => Ok(self.file.metadata()?.len()),
        }
    }
}

impl Inflated {
    fn from_start(file: &File) -> io::Result<Box<Self>> {
        let mut file = file.try_clone()?;
        file.rewind()?;
        Ok(Box::new(Self { decoder: MultiGzDecoder::new(file), start: 0, window: Vec::new() }))
    }

    /// Moves the window's start to `offset`, or to the end of the content if that comes first.
    fn advance(&mut self, offset: u64) -> io::Result<()> {
        let held = (offset - self.start).min(self.window.len() as u64);
        self.window.drain(..held as usize);
        self.start += held;
        self.start += io::copy(&mut (&mut self.decoder).take(offset - self.start), &mut io::sink())?;
        Ok(())
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.advance(offset)?;
        let missing = buffer.len().saturating_sub(self.window.len());
        (&mut self.decoder).take(missing as u64).read_to_end(&mut self.window)?;
        (&self.window[..]).read(buffer)
    }
}
