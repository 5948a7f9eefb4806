//! What is on its way to the peer, oldest first. Turns outcomes for lines into outcomes for messages.

use std::collections::VecDeque;

use super::{notices::Notice, packer::Parcel};
use crate::queue::{Class, Fate};

pub enum Cargo {
    Parcel(Parcel),
    /// A message that got through ahead of its turn, and now only has to be counted.
    Early(Class, u64),
    Notice(Notice, usize),
}

impl Cargo {
    pub fn lines(&self) -> usize {
        match self {
            Self::Parcel(parcel) => parcel.owners.len(),
            Self::Early(..) => 0,
            Self::Notice(_, lines) => *lines,
        }
    }
}

/// Something whose lines have all had their outcome.
pub enum Landed<'a> {
    /// The messages before `to`. Those in `owners` were sent, once for each of their lines.
    Run {
        class: Class,
        to: u64,
        fate: Fate,
        owners: &'a [u64],
        stored: u64,
    },
    Notice(&'a Notice),
}

#[derive(Default)]
pub struct Flights {
    cargo: VecDeque<Cargo>,
    /// Lines of the oldest that have had their outcome.
    done: usize,
    /// Those of them that have been reported; the rest belong to a message with more to come.
    reported: usize,
}

impl Flights {
    pub fn push(&mut self, cargo: Cargo) {
        self.cargo.push_back(cargo);
    }

    pub fn len(&self) -> usize {
        self.cargo.len()
    }

    pub fn is_empty(&self) -> bool {
        self.cargo.is_empty()
    }

    /// The message behind the oldest line that has no outcome, and whether it is also behind the next `lines`.
    pub fn oldest(&self, lines: usize) -> Option<(Class, u64, bool)> {
        let (class, sequence) = self.owner_of(0)?;
        let total = self.cargo.iter().map(Cargo::lines).sum::<usize>() - self.done;
        Some((class, sequence, self.owner_of(lines.min(total).saturating_sub(1)) == Some((class, sequence))))
    }

    /// The message behind a line, counted from the oldest that has no outcome.
    pub fn owner_of(&self, line: usize) -> Option<(Class, u64)> {
        let mut line = line + self.done;
        for cargo in &self.cargo {
            match (line.checked_sub(cargo.lines()), cargo) {
                (Some(further), _) => line = further,
                (None, Cargo::Parcel(parcel)) => return Some((parcel.class, parcel.owners[line])),
                (None, _) => break,
            }
        }
        None
    }

    /// Passes the next `lines`, and anything without lines that follows them.
    pub fn land(&mut self, mut lines: usize, mut report: impl FnMut(Landed<'_>)) {
        while let Some(cargo) = self.cargo.front() {
            let passed = lines.min(cargo.lines() - self.done);
            (lines, self.done) = (lines - passed, self.done + passed);
            let is_whole = self.done == cargo.lines();
            match cargo {
                Cargo::Parcel(parcel) => {
                    let to = parcel.owners.get(self.done).copied().unwrap_or(parcel.end);
                    let complete = parcel.owners.partition_point(|&owner| owner < to);
                    let owners = &parcel.owners[std::mem::replace(&mut self.reported, complete)..complete];
                    let delivered = Fate::Delivered(owners.chunk_by(u64::eq).count() as u64);
                    let (fate, stored) = (
                        parcel.lost.map_or(delivered, Fate::Dropped),
                        if is_whole { parcel.stored } else { 0 },
                    );
                    if is_whole || !owners.is_empty() {
                        report(Landed::Run { class: parcel.class, to, fate, owners, stored });
                    }
                }
                &Cargo::Early(class, sequence) => {
                    report(Landed::Run {
                        class,
                        to: sequence + 1,
                        fate: Fate::Delivered(1),
                        owners: &[],
                        stored: 0,
                    });
                }
                Cargo::Notice(notice, _) if is_whole => report(Landed::Notice(notice)),
                Cargo::Notice(..) => {}
            }
            if !is_whole {
                return;
            }
            self.cargo.pop_front();
            (self.done, self.reported) = (0, 0);
        }
    }

    /// Forgets everything, and gives back the notices.
    pub fn abandon(&mut self) -> Vec<Notice> {
        let notice = |cargo| if let Cargo::Notice(notice, _) = cargo { Some(notice) } else { None };
        std::mem::take(self).cargo.into_iter().filter_map(notice).collect()
    }
}
