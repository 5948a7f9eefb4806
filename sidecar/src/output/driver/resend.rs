//! The stretch of accepted messages that a peer without acknowledgements may not have read yet.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::notices::Notice;
use crate::{
    output::link::Link,
    queue::{Class, Position},
};

/// More than the socket buffers of both ends hold with Linux's defaults.
const WINDOW: u64 = 16 << 20;

/// Small writes this close together share a mark.
const MARK_TIME: Duration = Duration::from_millis(50);
const MARK_SIZE: u64 = 16 * 1024;

/// Everything up to a place in the queue and in the byte stream.
struct Mark {
    position: Position,
    written: u64,
    /// Queue bytes and notices since the mark before.
    stored: [u64; 2],
    notices: Vec<Notice>,
    opened: Instant,
}

#[derive(Default)]
pub struct Window {
    marks: VecDeque<Mark>,
    stored: [u64; 2],
    /// Where in the byte stream the oldest mark starts.
    start: u64,
}

impl Window {
    pub fn extend(&mut self, position: Position, stored: [u64; 2], notices: Vec<Notice>, written: u64) {
        let now = Instant::now();
        let has_room =
            |mark: &Mark| now - mark.opened < MARK_TIME && mark.stored.iter().sum::<u64>() < MARK_SIZE;
        if !self.marks.back().is_some_and(has_room) {
            self.marks.push_back(Mark {
                position,
                written,
                stored: [0; 2],
                notices: Vec::new(),
                opened: now,
            });
        }
        let Some(mark) = self.marks.back_mut() else { return };
        (mark.position, mark.written) = (position, written);
        mark.notices.extend(notices);
        for class in Class::ALL {
            mark.stored[class] += stored[class];
            self.stored[class] += stored[class];
        }
    }

    /// Drops the marks that are too far behind, or older than `age`, and gives the place that this frees.
    /// Nothing goes that the peer's kernel has not acknowledged.
    pub fn trim(&mut self, link: &dyn Link, allowance: [u64; 2], age: Option<Duration>) -> Option<Position> {
        let (mut arrived, mut freed) = (None, None);
        while let Some(mark) = self.marks.front() {
            let is_outside = link.written() - self.start > WINDOW
                || Class::ALL.iter().any(|&class| self.stored[class] > allowance[class])
                || age.is_some_and(|age| mark.opened.elapsed() > age + MARK_TIME);
            if !is_outside || mark.written > *arrived.get_or_insert_with(|| link.arrived()) {
                break;
            }
            Class::ALL.iter().for_each(|&class| self.stored[class] -= mark.stored[class]);
            (self.start, freed) = (mark.written, Some(mark.position));
            self.marks.pop_front();
        }
        freed
    }

    /// Carries the marks over to a new connection, whose byte stream starts at 0.
    pub fn carry_over(&mut self) {
        self.start = 0;
        self.marks.iter_mut().for_each(|mark| mark.written = 0);
    }

    /// Empties the window, and gives back its notices.
    pub fn abandon(&mut self) -> Vec<Notice> {
        std::mem::take(self).marks.into_iter().flat_map(|mark| mark.notices).collect()
    }
}
