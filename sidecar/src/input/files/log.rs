//! A log: a name that a glob matches, and the files that have had that name, oldest first.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    content::{Id, Stamp, present},
    lines::Splitter,
    offsets::path,
    search::{Listings, Search},
    track::{Reader, Reading, Track},
};

/// One file's turn, so that a large backlog does not hold up the others.
const TURN: u64 = 4 << 20;
/// Long enough for a file that was moved to another directory to be found there.
const REMEMBER_LOST: Duration = Duration::from_secs(20);
const ACTIVE: Duration = Duration::from_secs(10);
/// A rotated file that has been quiet this long is looked at only now and then.
const RETIRED: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct Log {
    #[serde(with = "path")]
    pub path: PathBuf,
    /// An unknown rotated file is from before our time unless it was written after this, in Unix nanoseconds.
    pub since: i64,
    pub files: Vec<Track>,
    /// Which search it belongs to.
    #[serde(skip)]
    pub search: usize,
    #[serde(skip)]
    pub app_name: Vec<u8>,
    /// Its directory may hold something new for it.
    #[serde(skip)]
    pub unsettled: bool,
    /// Why it could not be read, once that has been said.
    #[serde(skip)]
    pub problem: Option<io::ErrorKind>,
}

/// What all logs share.
pub struct Shared {
    pub searches: Vec<Search>,
    pub listings: Listings,
    pub claims: Claims,
    pub reader: Reader,
    pub max_message_size: usize,
    /// The files behind our own stdout and stderr, which would feed on themselves.
    pub own: Vec<Id>,
    /// Not yet reported.
    pub truncations: u64,
    /// There is something new to save.
    pub moved: bool,
}

/// Which log reads each file, so that one with several names is read once.
#[derive(Default)]
pub struct Claims(HashMap<Id, Claim>);

pub struct Claim {
    pub log: PathBuf,
    path: Option<PathBuf>,
}

impl Claims {
    pub fn get(&self, id: Id) -> Option<&Claim> {
        self.0.get(&id)
    }

    /// Whether a log reads this very file, and not a deleted one that had its inode.
    pub fn holds(&self, id: Id) -> bool {
        let path = self.get(id).and_then(|claim| claim.path.as_deref());
        path.is_some_and(|path| Stamp::at(path).is_ok_and(|stamp| stamp.is_some_and(|stamp| stamp.id == id)))
    }

    pub fn claim(&mut self, log: &Path, track: &Track) {
        // A file that is lost leaves its inode to whoever has it now.
        if track.path.is_some() || !self.0.contains_key(&track.stamp.id) {
            self.0.insert(track.stamp.id, Claim { log: log.into(), path: track.path.clone() });
        }
    }

    pub fn release(&mut self, log: &Path, track: &Track) {
        if self.get(track.stamp.id).is_some_and(|claim| claim.log == log && claim.path == track.path) {
            self.0.remove(&track.stamp.id);
        }
    }
}

impl Log {
    pub fn new(path: PathBuf, since: i64) -> Self {
        Self {
            path,
            since,
            files: Vec::new(),
            search: 0,
            app_name: Vec::new(),
            unsettled: true,
            problem: None,
        }
    }

    pub fn follows(&self, id: Id) -> bool {
        self.files.iter().any(|track| track.stamp.id == id && track.path.is_some())
    }

    pub fn is_active(&self) -> bool {
        self.files.iter().any(|track| (track.path.is_some() || track.is_held()) && track.quiet() < ACTIVE)
    }

    /// Queues what is new. `live` is what has the log's name now; `thorough` includes the retired files.
    pub fn poll(&mut self, live: Option<Stamp>, thorough: bool, shared: &mut Shared) -> io::Result<Reading> {
        if self.look(live, thorough, shared)? {
            self.settle(None, shared)?;
        }
        let search = &shared.searches[self.search];
        let splitter = Splitter {
            label: &self.app_name,
            limit: shared.max_message_size,
            join: search.settings.join.as_ref(),
        };
        let newest = self.files.iter().rposition(|track| track.stamp.size > 0).unwrap_or(0);
        for (index, track) in self.files.iter_mut().enumerate() {
            let before = track.position;
            let reading = present(track.read(&splitter, index < newest, TURN, &mut shared.reader));
            shared.moved |= track.position != before;
            match reading {
                Ok(Some(Reading::Done)) => {}
                // It was rotated since the look.
                Ok(None | Some(Reading::Rewritten)) => {
                    self.unsettled = true;
                    return Ok(Reading::Rewritten);
                }
                Ok(Some(other)) => return Ok(other),
                // A damaged archive must not hold up the files after it.
                Err(error) if track.is_compressed() && error.raw_os_error().is_none() => {
                    ::log::warn!(
                        "cannot read the rest of {:?}: {error}",
                        track.path.as_ref().unwrap_or(&self.path)
                    );
                    track.unread = false;
                }
                Err(error) => return Err(error),
            }
        }
        for gone in
            self.files.extract_if(.., |t| t.path.is_none() && !t.is_held() && t.quiet() > REMEMBER_LOST)
        {
            shared.claims.release(&self.path, &gone);
            shared.moved = true;
        }
        Ok(Reading::Done)
    }

    /// Notes each file's size and returns whether a rotation may have happened. The newest comes first: what its
    /// writer wrote to an older one before that is then sure to be seen, and is read first.
    fn look(&mut self, live: Option<Stamp>, thorough: bool, shared: &Shared) -> io::Result<bool> {
        let is_unknown = |id| !self.follows(id) && !shared.own.contains(&id) && !shared.claims.holds(id);
        let mut rotated = self.unsettled || live.is_some_and(|live| is_unknown(live.id));
        for track in self.files.iter_mut().rev() {
            let stamp = match &track.path {
                Some(path) if path.as_os_str() == self.path.as_os_str() => live,
                Some(_) if !thorough && track.quiet() > RETIRED => continue,
                Some(path) => Stamp::at(path)?,
                None => {
                    track.see_held()?;
                    continue;
                }
            };
            match stamp.filter(|stamp| stamp.id == track.stamp.id && stamp.size >= track.stamp.size) {
                // With nothing read yet, there is no checksum that would show a truncation.
                Some(stamp) => rotated |= track.see(stamp) && track.position.offset == 0,
                None => rotated = true,
            }
        }
        Ok(rotated)
    }
}
