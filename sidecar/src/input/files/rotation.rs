//! Works out what rotation did to a log: where each known file went, and which new ones there are.
//!
//! A file is followed to its new name by its inode, and to a copy or an archive by its checksums. Rotated files that
//! came and went between two looks are known by their names and times.

use std::{
    cmp::Reverse,
    ffi::OsStr,
    io,
    ops::Bound,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    content::{Content, Stamp, is_compressed, present},
    log::{Log, Shared},
    position::{MARK, Position, first_line, is_copy},
    search::Listing,
    track::Track,
};
use crate::batch;

const SECOND: i64 = 1_000_000_000;
/// How far file times may be from ours, and from each other after a copy.
pub const SLACK_NANOS: i64 = 5 * SECOND;

/// Whether `name` is `log` with a number or a date after it, such as `a.log.1`, `a.log-20270104.gz` or `a.log.old`.
pub fn is_rotation(log: &[u8], name: &[u8]) -> bool {
    let Some(suffix) = name.strip_prefix(log).filter(|suffix| !suffix.is_empty()) else { return false };
    let suffix = suffix.strip_suffix(b".gz").unwrap_or(suffix);
    // logrotate adds a date and `.backup` to a file that its writer created in the middle of a rotation.
    match suffix.strip_suffix(b".backup").filter(|date| !date.is_empty()).unwrap_or(suffix) {
        b"" | b".old" => true,
        [b'.' | b'-' | b'_', b'0'..=b'9', rest @ ..] => {
            rest.iter().all(|b| b.is_ascii_digit() || b".-_:TZ".contains(b))
        }
        _ => false,
    }
}

/// A file that no log reads yet.
struct Stranger {
    path: PathBuf,
    stamp: Stamp,
}

impl Stranger {
    fn at(path: PathBuf, shared: &Shared) -> io::Result<Option<Self>> {
        let stamp = Stamp::at(&path)?
            .filter(|stamp| !shared.own.contains(&stamp.id) && !shared.claims.holds(stamp.id));
        Ok(stamp.map(|stamp| Self { path, stamp }))
    }

    /// One that is unreadable or damaged passes no test. Other failures end the attempt, to be repeated later.
    fn passes(&self, test: impl FnOnce(&mut Content) -> io::Result<bool>) -> io::Result<bool> {
        match Content::open(&self.path, self.stamp.id).and_then(|mut content| test(&mut content)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(false),
            Err(error) if error.raw_os_error().is_none() && error.kind() != io::ErrorKind::NotFound => {
                Ok(false)
            }
            other => other,
        }
    }
}

impl Log {
    /// `moved_to` is a name in another directory that one of its files may have now.
    pub fn settle(&mut self, moved_to: Option<&Path>, shared: &mut Shared) -> io::Result<()> {
        // `NotFound` means that the rotation is still going on.
        for _ in 0..3 {
            self.unsettled = true;
            if present(self.try_to_settle(moved_to, shared))?.is_some() {
                return Ok(());
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    fn try_to_settle(&mut self, moved_to: Option<&Path>, shared: &mut Shared) -> io::Result<()> {
        let started = batch::now();
        let opening = self.opening();
        self.lose_the_displaced(shared)?;
        let mut live = Stranger::at(self.path.clone(), shared)?;
        let directory = self.path.parent().unwrap_or(Path::new("/")).to_owned();
        let is_searching = !self.files.is_empty();
        let listing = if is_searching {
            shared.listings.of(&directory)?
        } else {
            shared.listings.recent(&directory)?
        };
        let mut rotated =
            listing.as_ref().map_or(Ok(Vec::new()), |listing| self.rotated(&directory, listing, shared))?;

        let mut lost: Vec<_> =
            (0..self.files.len()).filter(|&index| self.files[index].path.is_none()).collect();
        // Those that checksums vouch for choose first.
        lost.sort_by_key(|&index| self.files[index].position.offset == 0);
        for index in lost {
            let track = &self.files[index];
            let names = listing.iter().flat_map(|listing| &listing.files);
            let renamed =
                names.filter(|(_, inode)| **inode == track.stamp.id.1).map(|(name, _)| directory.join(name));
            let elsewhere = renamed.chain(moved_to.map(PathBuf::from)).filter(|path| *path != self.path);
            let elsewhere: Vec<_> = elsewhere
                .filter_map(|path| Stranger::at(path, shared).transpose())
                .collect::<Result<_, _>>()?;
            if let Some((stranger, position)) = find(track, &rotated, &elsewhere, live.as_ref())? {
                let (path, stamp) = (stranger.path.clone(), stranger.stamp);
                rotated.retain(|other| other.stamp.id != stamp.id);
                live.take_if(|live| live.stamp.id == stamp.id);
                self.relocate(index, path, stamp, position, shared);
            } else if track.position.offset == 0 && track.stamp.size > 0 {
                // Its archive has only its time to show, perhaps cut to the second.
                self.since = self.since.min(track.stamp.modified / SECOND * SECOND - 1);
            }
        }

        let (missed, deferred) = self.missed(rotated, live.as_ref(), shared)?;
        // A truncation meanwhile would have made a copy pass for a file that was missed.
        if !missed.is_empty() && self.lose_the_displaced(shared)? {
            return Err(io::ErrorKind::NotFound.into());
        }
        let permitted =
            live.as_ref().map_or(Ok(true), |live| shared.searches[self.search].permits(&live.path))?;
        for Stranger { path, stamp } in missed.into_iter().chain(live.filter(|_| permitted)) {
            let track = Track::new(path, stamp, Position::default());
            shared.claims.claim(&self.path, &track);
            self.files.push(track);
            shared.moved = true;
        }
        self.files.iter_mut().filter(|track| track.path.is_none()).try_for_each(Track::see_held)?;
        self.files.sort_by_key(|track| (track.path.as_ref() == Some(&self.path), track.stamp.modified));
        if let Some(live) = self.files.last_mut().filter(|track| track.path.as_ref() == Some(&self.path)) {
            live.opening = opening;
        }
        // Nothing that turns up later could safely be taken for one of these.
        let is_nameless =
            |track: &Track| track.path.is_none() && track.position.offset == 0 && !track.is_held();
        for gone in self.files.extract_if(.., |track| track.truncated || is_nameless(track)) {
            shared.claims.release(&self.path, &gone);
        }
        (self.since, self.unsettled) = (self.since.max(started - SLACK_NANOS), deferred);
        if permitted {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "its permissions keep it from the user syslog and the group vcap",
        ))
    }

    /// The checksum of the first line under the log's name.
    fn opening(&self) -> Option<u32> {
        let stamp = Stamp::at(&self.path).ok()??;
        first_line(&mut Content::open(&self.path, stamp.id).ok()?).ok()
    }

    /// Marks the files that are no longer where, or what, they were. Returns whether there are any.
    fn lose_the_displaced(&mut self, shared: &mut Shared) -> io::Result<bool> {
        let mut any = false;
        for track in self.files.iter_mut().rev() {
            let Some(path) = &track.path else { continue };
            if let Some(stamp) = Stamp::at(path)?.filter(|stamp| stamp.id == track.stamp.id) {
                let is_unchanged = stamp == track.stamp && (!track.unread || track.is_compressed());
                if is_unchanged
                    || stamp.size >= track.stamp.size && track.position.fits(&mut track.open()?)?
                {
                    track.see(stamp);
                    continue;
                }
                if *path == self.path {
                    ::log::info!("{path:?} was truncated, and is read from its start");
                    shared.truncations += 1;
                }
                track.close();
                track.truncated = true;
            }
            shared.claims.release(&self.path, track);
            track.lose();
            shared.claims.claim(&self.path, track);
            (any, shared.moved) = (true, true);
        }
        Ok(any)
    }

    /// The files with this log's name and a suffix of rotation, oldest first.
    fn rotated(&self, directory: &Path, listing: &Listing, shared: &Shared) -> io::Result<Vec<Stranger>> {
        let log = self.path.file_name().unwrap_or_default();
        let names =
            listing.files.range::<OsStr, _>((Bound::Excluded(log), Bound::Unbounded)).map(|(name, _)| name);
        let mut found = Vec::new();
        for name in names.take_while(|name| name.as_bytes().starts_with(log.as_bytes())) {
            let path = directory.join(name);
            let is_being_compressed = is_compressed(&path)
                && path.file_stem().is_some_and(|plain| listing.files.contains_key(plain));
            if is_rotation(log.as_bytes(), name.as_bytes()) && !is_being_compressed {
                found.extend(Stranger::at(path, shared)?);
            }
        }
        // Within one tick of the clock, a higher number is older.
        found.sort_by_key(|file| {
            (file.stamp.modified, Reverse((file.path.as_os_str().len(), file.path.clone())))
        });
        Ok(found)
    }

    fn relocate(
        &mut self,
        index: usize,
        path: PathBuf,
        stamp: Stamp,
        position: Position,
        shared: &mut Shared,
    ) {
        let track = &mut self.files[index];
        shared.claims.release(&self.path, track);
        if stamp.id != track.stamp.id {
            track.close();
        }
        (track.path, track.position, track.truncated) = (Some(path), position, false);
        track.see(stamp);
        shared.claims.claim(&self.path, track);
    }

    /// Those of `rotated` that hold lines of their own, and whether one that the glob names has to be looked at again.
    fn missed(
        &self,
        rotated: Vec<Stranger>,
        live: Option<&Stranger>,
        shared: &Shared,
    ) -> io::Result<(Vec<Stranger>, bool)> {
        let search = &shared.searches[self.search];
        let known = self.files.iter().filter_map(|track| Some((track.path.as_deref()?, track.stamp.id)));
        let originals: Vec<_> = known.chain(live.map(|live| (&*live.path, live.stamp.id))).collect();
        let (mut missed, mut deferred) = (Vec::new(), false);
        for stranger in rotated {
            let is_wanted = search.matches(&stranger.path);
            if !is_wanted && stranger.stamp.modified <= self.since || !search.permits(&stranger.path)? {
                continue;
            }
            let is_own = |content: &mut Content| {
                for (path, id) in &originals {
                    if is_copy(content, &mut Content::open(path, *id)?)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            };
            if stranger.stamp.size > 0 && stranger.passes(is_own)? {
                missed.push(stranger);
            } else {
                deferred |= is_wanted;
            }
        }
        Ok((missed, deferred))
    }
}

/// The file in which `track` goes on, and the position there.
fn find<'a>(
    track: &Track,
    rotated: &'a [Stranger],
    elsewhere: &'a [Stranger],
    live: Option<&'a Stranger>,
) -> io::Result<Option<(&'a Stranger, Position)>> {
    let position = track.position;
    // An inode alone is no proof, unless we have kept it from being reused.
    let has_proof = position.offset > 0;
    let is_same = |stranger: &&Stranger| stranger.stamp.id.1 == track.stamp.id.1 && !track.truncated;
    let same = rotated
        .iter()
        .chain(elsewhere.iter().filter(|_| has_proof || track.is_held()))
        .chain(live)
        .filter(is_same);
    let is_recent =
        |stranger: &&Stranger| has_proof && stranger.stamp.modified >= track.stamp.modified - SLACK_NANOS;
    let copies = rotated.iter().filter(is_recent);
    // A short new file may well begin as the old one did.
    let replacement = live.filter(|_| position.offset >= MARK as u64 && !track.truncated);
    for stranger in same.chain(copies.clone()).chain(replacement) {
        if stranger.passes(|content| position.fits(content))? {
            return Ok(Some((stranger, position)));
        }
    }
    if let Some(mut original) = track.held_content()?.filter(|_| !has_proof) {
        for stranger in rotated {
            if stranger.passes(|content| {
                Ok(is_copy(content, &mut original)? && content.length()? == original.length()?)
            })? {
                return Ok(Some((stranger, position)));
            }
        }
    }
    for stranger in copies.filter(|_| track.truncated) {
        if stranger.passes(|content| position.is_past(content))? {
            let end = Position::end_of(&mut Content::open(&stranger.path, stranger.stamp.id)?)?;
            return Ok(Some((stranger, end)));
        }
    }
    Ok(None)
}
