//! Tells a message that a peer will never take from a peer that takes nothing.
//!
//! After a failure, messages go one parcel at a time, starting with a single one. A message that fails again and
//! again on its own is the suspect. It is set aside only if a later message, the witness, gets through and the
//! suspect then still fails.

use std::collections::BTreeSet;

use crate::queue::{Class, Position};

const STRIKES: u32 = 4;

/// One witness vouches for this many suspects, in case the peer has since begun to refuse everything.
const CREDIT: u32 = 16;

/// Parcels double in size until they reach this, and then sending is back to normal.
const NORMAL_PARCEL: usize = 4096;

#[derive(Debug)]
struct Suspect {
    class: Class,
    sequence: u64,
    why: String,
    strikes: u32,
    /// How far ahead the next witness is. It doubles, to get past a run of bad messages.
    reach: u64,
    witness_is_next: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send from the first message that has no fate; of this class, if one is named.
    Send {
        class: Option<Class>,
        limit: usize,
    },
    Witness {
        class: Class,
        sequence: u64,
    },
    SetAside {
        class: Class,
        sequence: u64,
        why: String,
    },
}

#[derive(Debug, Default)]
pub struct Refusals {
    /// The most messages in a parcel, while they go one parcel at a time.
    limit: Option<usize>,
    suspect: Option<Suspect>,
    /// Messages that got through ahead of their turn. They are not sent again.
    early: BTreeSet<(Class, u64)>,
    credit: u32,
}

impl Refusals {
    pub fn is_careful(&self) -> bool {
        self.limit.is_some()
    }

    pub fn has_suspect(&self) -> bool {
        self.suspect.is_some()
    }

    /// Whether the peer has refused enough, with no sign of taking anything, to wait before the next try.
    pub fn is_hopeless(&self) -> bool {
        self.credit == 0 && self.suspect.as_ref().is_some_and(|suspect| suspect.strikes >= 2)
    }

    /// The oldest message on its way failed, `alone` or with others that may be the cause.
    pub fn failed(&mut self, class: Class, sequence: u64, alone: bool, why: &str) {
        self.limit = Some(1);
        self.suspect.take_if(|suspect| (suspect.class, suspect.sequence) != (class, sequence));
        let fresh =
            || Suspect { class, sequence, why: String::new(), strikes: 0, reach: 1, witness_is_next: false };
        let suspect = self.suspect.get_or_insert_with(fresh);
        suspect.strikes += u32::from(alone);
        suspect.witness_is_next = true;
        why.clone_into(&mut suspect.why);
    }

    /// A message got through while one before it has not.
    pub fn passed_early(&mut self, class: Class, sequence: u64) {
        self.early.insert((class, sequence));
        self.credit = self.credit.saturating_add(CREDIT);
        if let Some(suspect) = &mut self.suspect {
            suspect.strikes = suspect.strikes.min(STRIKES - 1);
        }
    }

    /// The messages before `to` have a fate. `sent` says that the peer has just taken some of them.
    pub fn settled(&mut self, class: Class, to: u64, sent: bool) {
        self.suspect.take_if(|suspect| suspect.class == class && suspect.sequence < to);
        while let Some(sequence) = self.next_early(class, 0).filter(|&sequence| sequence < to) {
            self.early.remove(&(class, sequence));
        }
        if sent {
            self.credit = 0;
            self.limit = self.limit.map(|limit| limit * 2).filter(|&limit| limit < NORMAL_PARCEL);
        }
    }

    /// The first message at or after `from` that got through early.
    pub fn next_early(&self, class: Class, from: u64) -> Option<u64> {
        self.early.range((class, from)..=(class, u64::MAX)).next().map(|&(_, sequence)| sequence)
    }

    /// The suspect, if it lies beyond `from`.
    pub fn suspect_after(&self, class: Class, from: u64) -> Option<u64> {
        self.suspect
            .as_ref()
            .filter(|suspect| suspect.class == class && suspect.sequence > from)
            .map(|s| s.sequence)
    }

    pub fn step(&mut self, head: Position) -> Step {
        let Some(suspect) = &mut self.suspect else {
            return Step::Send { class: None, limit: self.limit.unwrap_or(usize::MAX) };
        };
        let (class, sequence) = (suspect.class, suspect.sequence);
        if suspect.strikes >= STRIKES {
            if self.credit > 0 && self.early.range((class, sequence)..=(class, u64::MAX)).next().is_some() {
                self.credit -= 1;
                return Step::SetAside { class, sequence, why: suspect.why.clone() };
            }
            if std::mem::take(&mut suspect.witness_is_next) && sequence + 1 < head[class] {
                let witness = (sequence + suspect.reach).min(head[class] - 1);
                suspect.reach = if witness + 1 == head[class] { 1 } else { suspect.reach * 2 };
                return Step::Witness { class, sequence: witness };
            }
        }
        Step::Send { class: Some(class), limit: 1 }
    }
}
