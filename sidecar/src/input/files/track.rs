//! One file that is being followed, under whatever name it has now.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    content::{Content, Stamp, is_compressed},
    lines::{Sequel, Splitter},
    offsets::optional_path,
    position::{Position, hash_first_line},
};
use crate::batch::{self, Batch};

const CHUNK: usize = 128 << 10;
/// A stack trace is taken to be complete after this long.
const TRACE_PAUSE: Duration = Duration::from_secs(1);
/// A last line without its end is sent after this long.
const LINE_PAUSE: Duration = Duration::from_secs(30);
/// An open file can be read to its end even if it is deleted, so one that is in use is kept open.
const KEEP_OPEN: Duration = Duration::from_secs(60);
const KEEP_DELETED: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Track {
    /// `None` while it cannot be found.
    #[serde(with = "optional_path")]
    pub path: Option<PathBuf>,
    pub stamp: Stamp,
    pub position: Position,
    /// There may be bytes past the position.
    pub unread: bool,
    /// It is lost because its inode now holds something else.
    #[serde(skip)]
    pub truncated: bool,
    /// The checksum of its first line before rotated files were last looked for. Until something has been read, only
    /// this shows a truncation since then, whose copy must go first.
    #[serde(skip)]
    pub opening: Option<u32>,
    #[serde(skip)]
    held: Option<(Content, Rc<()>)>,
    /// When it was last seen to change, or to vanish.
    #[serde(skip)]
    changed: Option<Instant>,
    /// What could follow when its end was last reached, if it has not changed since.
    #[serde(skip)]
    tried: Option<Sequel>,
}

pub enum Reading {
    /// All that can be taken now has been.
    Done,
    More,
    /// The bytes before the position are not those that were read.
    Rewritten,
    Stopped,
}

/// What all files share for reading.
pub struct Reader {
    /// Queues a batch, and returns false if the sidecar stops first.
    send: Box<dyn FnMut(&mut Batch) -> bool>,
    batch: Batch,
    buffer: Vec<u8>,
    /// Has one more owner for each file that is kept open.
    held: Rc<()>,
    most_held: usize,
}

impl Reader {
    pub fn new(send: impl FnMut(&mut Batch) -> bool + 'static, most_held: usize) -> Self {
        Self {
            send: Box::new(send),
            batch: Batch::default(),
            buffer: Vec::new(),
            held: Rc::new(()),
            most_held,
        }
    }
}

impl Track {
    pub fn new(path: PathBuf, stamp: Stamp, position: Position) -> Self {
        Self {
            path: Some(path),
            stamp,
            position,
            unread: true,
            truncated: false,
            opening: None,
            held: None,
            changed: None,
            tried: None,
        }
    }

    pub fn quiet(&self) -> Duration {
        let age = || Duration::from_nanos(batch::now().saturating_sub(self.stamp.modified).max(0) as u64);
        self.changed.map_or_else(age, |changed| changed.elapsed())
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Takes note of what the file looks like now, and returns whether that is new.
    pub fn see(&mut self, stamp: Stamp) -> bool {
        let is_new = stamp != self.stamp;
        if is_new {
            (self.stamp, self.unread, self.changed, self.tried) = (stamp, true, Some(Instant::now()), None);
        }
        is_new
    }

    /// Looks at a file that has no name any more, but is still open.
    pub fn see_held(&mut self) -> io::Result<()> {
        if let Some((content, _)) = &self.held {
            self.see(Stamp::of(&content.metadata()?));
        }
        Ok(())
    }

    pub fn held_content(&self) -> io::Result<Option<Content>> {
        self.held.as_ref().map(|(content, _)| content.try_clone()).transpose()
    }

    pub fn lose(&mut self) {
        (self.path, self.changed) = (None, Some(Instant::now()));
    }

    pub fn close(&mut self) {
        self.held = None;
    }

    pub fn open(&self) -> io::Result<Content> {
        Content::open(self.path.as_ref().ok_or(io::ErrorKind::NotFound)?, self.stamp.id)
    }

    /// Queues up to `most` bytes of what the last look showed. It is `superseded` if its writer has moved on.
    pub fn read(
        &mut self,
        splitter: &Splitter,
        superseded: bool,
        most: u64,
        reader: &mut Reader,
    ) -> io::Result<Reading> {
        if self.held.is_none() && (!self.unread || self.path.is_none()) {
            return Ok(Reading::Done);
        }
        let quiet = self.quiet();
        let is_deleted = self.path.is_none()
            && self
                .held
                .as_ref()
                .is_some_and(|(content, _)| content.metadata().is_ok_and(|file| file.nlink() == 0));
        let is_over = quiet >= if is_deleted { KEEP_DELETED } else { KEEP_OPEN };
        let sequel = if superseded || is_over || quiet >= LINE_PAUSE {
            Sequel::Nothing
        } else if quiet >= TRACE_PAUSE {
            Sequel::RestOfLine
        } else {
            Sequel::Anything
        };

        let mut reading = Reading::Done;
        if self.unread && self.tried != Some(sequel) {
            let mut content = self.held.take().map_or_else(|| self.open(), |(content, _)| Ok(content))?;
            reading = self.take(&mut content, splitter, sequel, most, reader)?;
            let may_hold = Rc::strong_count(&reader.held) <= reader.most_held && !self.is_compressed();
            if (may_hold || self.path.is_none()) && !matches!(reading, Reading::Rewritten) {
                self.held = Some((content, reader.held.clone()));
            }
        }
        if is_over && !self.unread {
            self.close();
        }
        Ok(reading)
    }

    pub fn is_compressed(&self) -> bool {
        self.path.as_deref().is_some_and(is_compressed)
    }

    fn take(
        &mut self,
        content: &mut Content,
        splitter: &Splitter,
        sequel: Sequel,
        most: u64,
        reader: &mut Reader,
    ) -> io::Result<Reading> {
        let (end, most) = if self.is_compressed() { (u64::MAX, u64::MAX) } else { (self.stamp.size, most) };
        let (pause_at, mut chunk) = (self.position.offset.saturating_add(most), CHUNK);
        while self.position.offset < pause_at {
            let (start, lead) = self.position.lead();
            let wanted = lead + end.saturating_sub(self.position.offset).min(chunk as u64) as usize;
            if reader.buffer.len() < wanted {
                reader.buffer.resize(wanted, 0);
            }
            // One read brings the checked bytes and the new ones, so no truncation can come between them.
            let bytes = content.read_at(start, &mut reader.buffer[..wanted])?;
            let opening = self.opening.take().filter(|_| self.position.offset == 0);
            if !self.position.continues_in(bytes)
                || opening.is_some_and(|first| first != hash_first_line(bytes))
            {
                return Ok(Reading::Rewritten);
            }
            let is_last = bytes.len() < lead + chunk;
            let mut skipping = self.position.skipping;
            let here = if is_last { sequel } else { Sequel::Anything };
            let taken = splitter.split(&bytes[lead..], here, &mut skipping, &mut reader.batch);
            if !(reader.send)(&mut reader.batch) {
                reader.batch.clear();
                return Ok(Reading::Stopped);
            }
            self.position.advance(&bytes[..lead + taken], skipping);
            if is_last {
                (self.unread, self.tried) = (lead + taken < bytes.len(), Some(sequel));
                return Ok(Reading::Done);
            }
            chunk = if taken == 0 { chunk * 2 } else { chunk };
        }
        Ok(Reading::More)
    }
}
