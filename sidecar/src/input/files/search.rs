//! Finds the files that a source's glob means. A directory is listed again only when it has changed.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirEntryExt, MetadataExt},
    },
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use nix::unistd::{Group, User};

use super::content::{Id, Stamp, present};
use crate::{
    batch,
    settings::{AppName, Files},
};

const LONGEST_APP_NAME: usize = 48;
const UNREADABLE: [&str; 5] = ["bz2", "xz", "zst", "lz4", "zip"];
const WITHIN_DIRECTORY: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};
/// A directory's time is coarse: a change this soon after the last one may not show in it.
const TIME_STEP_NANOS: i64 = 2_000_000_000;

pub struct Search {
    pub settings: Files,
    /// The last directory before the first wildcard.
    root: PathBuf,
    whole: Pattern,
    /// For the directories below the root, as far as the first `**`.
    levels: Vec<Pattern>,
    is_recursive: bool,
    exclude: Vec<Pattern>,
    /// The user `syslog` and the group `vcap`, if their permissions are to be respected.
    reader: Option<(Option<u32>, Option<u32>)>,
    /// Each directory of the last walk.
    walked: HashMap<PathBuf, Rc<Listing>>,
    problems: HashSet<PathBuf>,
}

impl Search {
    pub fn new(settings: Files) -> Result<Self> {
        let parts: Vec<_> = settings.glob.split('/').filter(|part| !part.is_empty()).collect();
        let directories = &parts[..parts.len().saturating_sub(1)];
        let literal = directories.iter().take_while(|part| !part.contains(['*', '?', '['])).count();
        let levels = directories[literal..].iter().take_while(|part| **part != "**");
        let reader = || {
            let user = User::from_name("syslog").ok().flatten().map(|user| user.uid.as_raw());
            (user, Group::from_name("vcap").ok().flatten().map(|group| group.gid.as_raw()))
        };
        Ok(Self {
            root: ["/"].iter().chain(&directories[..literal]).collect(),
            whole: Pattern::new(&format!("/{}", parts.join("/")))?,
            levels: levels.map(|part| Pattern::new(part)).collect::<Result<_, _>>()?,
            is_recursive: parts.contains(&"**"),
            exclude: settings
                .exclude
                .iter()
                .map(|pattern| Pattern::new(pattern))
                .collect::<Result<_, _>>()?,
            reader: settings.respect_permissions.then(reader),
            walked: HashMap::new(),
            problems: HashSet::new(),
            settings,
        })
    }

    pub fn matches(&self, path: &Path) -> bool {
        let (whole, name) = (path.to_string_lossy(), path.file_name().unwrap_or_default().to_string_lossy());
        self.whole.matches_with(&whole, WITHIN_DIRECTORY)
            && !self.exclude.iter().any(|pattern| pattern.matches(&whole) || pattern.matches(&name))
            && !path.extension().is_some_and(|extension| UNREADABLE.iter().any(|known| extension == *known))
    }

    /// Whether the file may be read under `respect_permissions`.
    pub fn permits(&self, path: &Path) -> io::Result<bool> {
        let Some((user, group)) = self.reader else { return Ok(true) };
        for (depth, part) in fs::canonicalize(path)?.ancestors().enumerate() {
            let metadata = fs::metadata(part)?;
            let is = |wanted, actual| wanted == Some(actual);
            let shift = if is(user, metadata.uid()) {
                6
            } else if is(group, metadata.gid()) {
                3
            } else {
                0
            };
            if metadata.mode() >> shift & if depth == 0 { 0o4 } else { 0o1 } == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn app_name(&self, path: &Path) -> Vec<u8> {
        let relative = path.strip_prefix(&self.root).unwrap_or(path);
        let name = match &self.settings.app_name {
            AppName::Fixed(name) => OsStr::new(name),
            AppName::Path => relative.as_os_str(),
            AppName::Directory => {
                let directory =
                    relative.parent().map(Path::as_os_str).filter(|directory| !directory.is_empty());
                directory.or(self.root.file_name()).unwrap_or(relative.as_os_str())
            }
        };
        name.as_bytes().iter().copied().filter(u8::is_ascii_graphic).take(LONGEST_APP_NAME).collect()
    }

    pub fn directories(&self) -> usize {
        self.walked.len()
    }

    /// The matching names in the directories that have changed since the last walk, each directory's in order.
    /// `avoid` is a directory that is never entered.
    pub fn walk(&mut self, listings: &mut Listings, avoid: Id) -> Vec<PathBuf> {
        let (mut found, mut seen) = (Vec::new(), HashSet::from([avoid]));
        let earlier = std::mem::take(&mut self.walked);
        let mut pending = vec![(self.root.clone(), 0)];
        while let Some((directory, depth)) = pending.pop() {
            let listing = match listings.of(&directory) {
                // Links can lead to one directory by many ways, or in a circle.
                Ok(Some(listing)) if seen.insert(listing.stamp.id) => listing,
                Ok(_) => continue,
                Err(error) => {
                    if self.problems.insert(directory.clone()) {
                        log::warn!("cannot look for log files in {directory:?}: {error}");
                    }
                    continue;
                }
            };
            if !earlier.get(&directory).is_some_and(|earlier| Rc::ptr_eq(earlier, &listing)) {
                found.extend(
                    listing.files.keys().map(|name| directory.join(name)).filter(|path| self.matches(path)),
                );
            }
            let enters = |name: &&OsString| {
                self.levels
                    .get(depth)
                    .map_or(self.is_recursive, |level| level.matches(&name.to_string_lossy()))
            };
            pending.extend(
                listing.directories.iter().rev().filter(enters).map(|name| (directory.join(name), depth + 1)),
            );
            self.walked.insert(directory, listing);
        }
        found
    }
}

pub struct Listing {
    stamp: Stamp,
    /// It is sure to be whole for as long as the directory keeps its stamp.
    is_settled: bool,
    /// With their inode numbers.
    pub files: BTreeMap<OsString, u64>,
    directories: Vec<OsString>,
}

#[derive(Default)]
pub struct Listings(HashMap<PathBuf, Rc<Listing>>);

impl Listings {
    /// `None` if there is no such directory.
    pub fn of(&mut self, directory: &Path) -> io::Result<Option<Rc<Listing>>> {
        self.get(directory, false)
    }

    /// Takes the risk of a coarse time, so that many files in a directory that has just changed share one listing.
    pub fn recent(&mut self, directory: &Path) -> io::Result<Option<Rc<Listing>>> {
        self.get(directory, true)
    }

    fn get(&mut self, directory: &Path, takes_risk: bool) -> io::Result<Option<Rc<Listing>>> {
        let Some(stamp) = present(fs::metadata(directory))?.as_ref().map(Stamp::of) else { return Ok(None) };
        if let Some(listing) =
            self.0.get(directory).filter(|old| old.stamp == stamp && (old.is_settled || takes_risk))
        {
            return Ok(Some(listing.clone()));
        }
        let is_settled = batch::now().abs_diff(stamp.modified) > TIME_STEP_NANOS as u64;
        let mut listing = Listing { stamp, is_settled, files: BTreeMap::new(), directories: Vec::new() };
        let Some(entries) = present(fs::read_dir(directory))? else { return Ok(None) };
        for entry in entries {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
            {
                listing.directories.push(entry.file_name());
            } else {
                listing.files.insert(entry.file_name(), entry.ino());
            }
        }
        listing.directories.sort();
        let listing = Rc::new(listing);
        self.0.insert(directory.into(), listing.clone());
        Ok(Some(listing))
    }

    /// Forgets the directories that no walk reaches any more.
    pub fn prune(&mut self) {
        self.0.retain(|_, listing| Rc::strong_count(listing) > 1);
    }
}
