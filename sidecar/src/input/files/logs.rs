//! All the logs of all file sources: finds them, and gives each its turn.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    content::{Id, Stamp, present},
    log::{Claims, Log, Shared},
    offsets::{self, Offsets, Saved},
    position::Position,
    rotation::{SLACK_NANOS, is_rotation},
    search::{Listings, Search},
    track::{Reader, Reading},
};
use crate::{batch, settings::Files};

/// Retired files are looked at in one sweep out of this many.
const THOROUGH_EVERY: u64 = 16;

pub struct Logs {
    data_dir: PathBuf,
    data_dir_id: Id,
    /// By path.
    logs: BTreeMap<OsString, Log>,
    /// Saved logs that no source names at present. They are kept, lest a slip in a glob has everything sent again.
    dormant: Vec<Log>,
    /// The logs that are polled between sweeps.
    active: Vec<OsString>,
    globs: Vec<String>,
    /// When the last search began and when the first did, in Unix nanoseconds.
    searched: i64,
    first_searched: i64,
    sweeps: u64,
    pub shared: Shared,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Round {
    CaughtUp,
    Behind,
    Stopped,
}

impl Logs {
    pub fn open(
        sources: Vec<Files>,
        data_dir: &Path,
        max_message_size: usize,
        reader: Reader,
    ) -> Result<Self> {
        let own = [io::stdout().as_fd(), io::stderr().as_fd()]
            .map(|stream| stream.try_clone_to_owned().and_then(|stream| File::from(stream).metadata()));
        let now = batch::now();
        let mut logs = Self {
            data_dir: data_dir.into(),
            data_dir_id: Stamp::of(&fs::metadata(data_dir)?).id,
            logs: BTreeMap::new(),
            dormant: Vec::new(),
            active: Vec::new(),
            globs: Vec::new(),
            searched: now,
            first_searched: now,
            sweeps: 0,
            shared: Shared {
                searches: sources.into_iter().map(Search::new).collect::<Result<_>>()?,
                listings: Listings::default(),
                claims: Claims::default(),
                reader,
                max_message_size,
                own: own.iter().flatten().map(|metadata| Stamp::of(metadata).id).collect(),
                truncations: 0,
                moved: true,
            },
        };
        match offsets::load(data_dir)? {
            Saved::Nothing => {}
            Saved::Damaged => {
                logs.globs = logs.shared.searches.iter().map(|s| s.settings.glob.clone()).collect()
            }
            Saved::Offsets(saved) => logs.restore(saved),
        }
        logs.search();
        Ok(logs)
    }

    fn restore(&mut self, saved: Offsets<Log>) {
        (self.globs, self.searched, self.first_searched) = (saved.globs, saved.searched, saved.searched);
        for log in saved.logs {
            match self.shared.searches.iter().position(|search| search.matches(&log.path)) {
                Some(search) => drop(self.add(log, search)),
                None if log.path.exists() => self.dormant.push(log),
                None => {}
            }
        }
    }

    fn add(&mut self, mut log: Log, search: usize) -> OsString {
        (log.search, log.app_name) = (search, self.shared.searches[search].app_name(&log.path));
        log.files.iter().for_each(|track| self.shared.claims.claim(&log.path, track));
        let key = log.path.clone().into_os_string();
        self.logs.insert(key.clone(), log);
        key
    }

    /// Call only when everything that has been read is safe in the queue.
    pub fn save(&mut self) -> io::Result<()> {
        let logs = self.logs.values().chain(&self.dormant).collect();
        let offsets =
            Offsets { version: offsets::VERSION, searched: self.searched, globs: self.globs.clone(), logs };
        offsets::save(&self.data_dir, &offsets)?;
        self.shared.moved = false;
        Ok(())
    }

    /// How many files and directories a sweep looks at.
    pub fn size(&self) -> usize {
        self.logs.len() + self.shared.searches.iter().map(Search::directories).sum::<usize>()
    }

    /// How many logs a glance looks at.
    pub fn active(&self) -> usize {
        self.active.len()
    }

    fn search(&mut self) {
        let started = batch::now();
        for index in 0..self.shared.searches.len() {
            let search = &mut self.shared.searches[index];
            let paths = search.walk(&mut self.shared.listings, self.data_dir_id);
            let Files { glob, skip_existing, .. } = &search.settings;
            let is_first_run = !self.globs.contains(glob);
            let skips = is_first_run && *skip_existing;
            if is_first_run {
                self.globs.push(glob.clone());
                if paths.is_empty() {
                    ::log::info!("no file matches {glob:?} yet");
                }
            }
            let since =
                if is_first_run { started } else { self.first_searched.max(self.searched - SLACK_NANOS) };
            for path in paths {
                if !self.is_known(&path) {
                    let key = self.add(Log::new(path, since), index);
                    if skips {
                        self.skip_to_end(&key);
                    }
                }
            }
        }
        self.shared.listings.prune();
        self.searched = started;
    }

    /// A glob may match a log's rotated files too. They belong to that log, which knows what it has read of them.
    fn is_known(&mut self, path: &Path) -> bool {
        if self.logs.contains_key(path.as_os_str()) {
            return true;
        }
        let name = path.as_os_str().as_bytes();
        let mut bases = (1..name.len()).map(|end| &name[..end]).filter(|base| is_rotation(base, name));
        let base = bases.find(|base| self.logs.contains_key(OsStr::from_bytes(base)));
        let Some(log) = base.and_then(|base| self.logs.get_mut(OsStr::from_bytes(base))) else {
            return false;
        };
        log.unsettled |= log.files.iter().all(|track| track.path.as_deref() != Some(path));
        true
    }

    fn skip_to_end(&mut self, key: &OsStr) {
        let Some(log) = self.logs.get_mut(key) else { return };
        // What cannot be read now is reported by the first poll.
        log.settle(None, &mut self.shared).ok();
        for track in &mut log.files {
            track.position =
                track.open().and_then(|mut content| Position::end_of(&mut content)).unwrap_or_default();
        }
    }

    /// Looks for new files and polls every log.
    pub fn sweep(&mut self) -> Round {
        self.search();
        self.sweeps += 1;
        self.poll(self.logs.keys().cloned().collect(), self.sweeps % THOROUGH_EVERY == 1)
    }

    /// Polls the logs that have been written to lately.
    pub fn glance(&mut self) -> Round {
        let active = std::mem::take(&mut self.active);
        self.poll(active, false)
    }

    fn poll(&mut self, keys: Vec<OsString>, thorough: bool) -> Round {
        let mut round = Round::CaughtUp;
        self.active.clear();
        for key in keys {
            let live = Stamp::at(Path::new(&key));
            if let Ok(Some(live)) = live {
                self.offer_to_owner(&key, live.id);
            }
            let Some(log) = self.logs.get_mut(&key) else { continue };
            let is_absent = matches!(live, Ok(None));
            let reading = present(live.and_then(|live| log.poll(live, thorough, &mut self.shared)));
            let problem = reading.as_ref().err().map(io::Error::kind);
            match reading {
                Ok(Some(Reading::Stopped)) => return Round::Stopped,
                Ok(Some(Reading::More)) => {
                    round = Round::Behind;
                    self.active.push(key);
                }
                Ok(Some(Reading::Done)) if is_absent && log.files.is_empty() && !log.path.is_symlink() => {
                    self.logs.remove(&key);
                    continue;
                }
                Ok(Some(Reading::Done)) if !log.is_active() => {}
                Ok(_) => self.active.push(key),
                Err(error) if log.problem != problem => ::log::warn!("cannot read {:?}: {error}", log.path),
                Err(_) => {}
            }
            log.problem = problem;
        }
        round
    }

    /// A file that has come to this name may be one that another log has been reading.
    fn offer_to_owner(&mut self, key: &OsStr, id: Id) {
        let claims = &self.shared.claims;
        let claim = claims.get(id).filter(|claim| claim.log.as_os_str() != key && !claims.holds(id));
        if let Some(owner) = claim.and_then(|claim| self.logs.get_mut(claim.log.as_os_str())) {
            // The owner reports its own problems when it is polled.
            owner.settle(Some(Path::new(key)), &mut self.shared).ok();
        }
    }
}
