//! A destination's place in the queue: what to send next, and what each outcome means for the ledger.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use tokio::{sync::broadcast::Receiver, time::sleep_until};

use super::{
    flights::{Cargo, Flights, Landed},
    notices::Notices,
    packer::{Packer, Parcel},
    refusals::{Refusals, Step},
    resend::Window,
    throttle::Throttle,
};
use crate::{
    alerts::Alert,
    ledger::Reason,
    output::link::{Cause, Connector, Failure, Link, Outcome},
    queue::{Class, Cursor, Fate, Item, Position, set_aside},
    settings::{Destination, Settings},
};

/// Bounds the runs of filtered messages that wait behind a line with no outcome.
const MOST_FLIGHTS: usize = 4096;

pub struct Sender {
    name: String,
    data_dir: PathBuf,
    cursor: Cursor,
    packer: Packer,
    flights: Flights,
    window: Window,
    refusals: Refusals,
    notices: Notices,
    throttle: Throttle,
    /// The next messages to send, and those after the last that landed.
    next: Position,
    landed: Position,
    last_class: Class,
    /// What is on its way comes after a message that has not got through, so it cannot be settled yet.
    is_out_of_turn: bool,
    /// The message of the last refused line; its other lines do not make it delivered.
    refused: Option<(Class, u64)>,
    /// Lines accepted so far, as a sign of life.
    pub accepted: u64,
}

impl Sender {
    pub fn new(
        to: &Destination,
        settings: &Settings,
        connectors: &[Connector],
        cursor: Cursor,
        alerts: Receiver<Alert>,
    ) -> Self {
        Self {
            name: to.name.clone(),
            data_dir: settings.data_dir.clone(),
            packer: Packer::new(to, connectors, &settings.hostname),
            flights: Flights::default(),
            window: Window::default(),
            refusals: Refusals::default(),
            notices: Notices::new(&to.name, &settings.hostname, alerts, &cursor),
            throttle: Throttle::new(to.rate_limit, connectors.iter().all(Connector::has_flow_control)),
            next: cursor.released(),
            landed: cursor.released(),
            last_class: Class::Durable,
            is_out_of_turn: false,
            refused: None,
            accepted: 0,
            cursor,
        }
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty()
    }

    pub fn is_refused(&self) -> bool {
        self.refusals.is_hopeless()
    }

    pub fn is_drained(&self) -> bool {
        self.landed == self.cursor.head()
    }

    pub fn owes_loss_line(&self) -> bool {
        self.cursor.dropped() != self.cursor.reported()
    }

    /// Whether the last message and the last notice have gone.
    pub fn is_finished(&mut self) -> bool {
        if self.is_busy() || !self.is_drained() {
            return false;
        }
        self.notices.gather(&self.cursor, true);
        !self.notices.is_ready()
    }

    pub fn begin(&mut self, endpoint: usize) {
        self.packer.endpoint = endpoint;
        self.notices.gather(&self.cursor, false);
    }

    pub fn tick(&mut self, link: &dyn Link, is_moving: bool) {
        // Time proves nothing while the peer is stalled.
        self.release(link, is_moving);
        if is_moving {
            self.notices.gather(&self.cursor, false);
        } else {
            self.notices.observe(&self.cursor);
        }
    }

    /// Resolves when [`Self::feed`] has something to do.
    pub async fn has_more(&mut self) {
        if !self.may_send() {
            return std::future::pending().await;
        }
        if !self.has_notice() {
            self.cursor.beyond(self.next).await;
            if let Some(due) = self.throttle.closed_until() {
                sleep_until(due).await;
            }
        }
    }

    /// Hands the link one parcel or notice if it can. Says whether the parcel was full.
    pub fn feed(&mut self, link: &mut dyn Link) -> Result<bool> {
        if !link.has_room() || !self.may_send() {
            return Ok(false);
        }
        let cargo = if self.has_notice()
            && let Some(notice) = self.notices.take()
        {
            self.packer.pack_notice(&notice.message());
            Cargo::Notice(notice, self.packer.lines.len())
        } else {
            let head = self.cursor.head();
            if head == self.next || self.throttle.closed_until().is_some() {
                return Ok(false);
            }
            self.next_cargo(head).context("cannot read the queue")?
        };
        let is_full = matches!(&cargo, Cargo::Parcel(parcel) if parcel.is_full(&self.packer.lines) || parcel.owners.is_empty());
        let has_lines = cargo.lines() > 0;
        self.flights.push(cargo);
        if has_lines {
            link.submit(&self.packer.lines);
        } else {
            self.land(0, link);
        }
        Ok(is_full)
    }

    /// Applies an outcome, and says whether a message got through.
    pub fn settle(&mut self, outcome: Outcome, link: &dyn Link) -> Result<bool, Failure> {
        let (lines, why) = match outcome {
            Outcome::Accepted(lines) => return Ok(self.land(lines, link)),
            Outcome::Refused { lines, why } => (lines, why),
        };
        log::debug!("{} refused {lines} lines: {why}", self.name);
        self.refused = self.flights.owner_of(lines.saturating_sub(1));
        self.blame(lines, &why);
        self.is_out_of_turn = true;
        let mut notices = Vec::new();
        self.flights.land(lines, |landed| {
            if let Landed::Notice(notice) = landed {
                notices.push(notice.clone());
            }
        });
        self.notices.put_back(notices);
        if !self.is_busy() {
            self.resume_here();
            if self.refusals.is_hopeless() {
                return Err(Cause::Broke.because(anyhow!("it refuses messages: {why}")));
            }
        }
        Ok(false)
    }

    /// The connection broke, perhaps over what was on its way.
    pub fn suspect(&mut self, why: &str) {
        self.blame(usize::MAX, why);
        self.rewind();
    }

    /// Goes back to the oldest message that the peer may not have read.
    pub fn rewind(&mut self) {
        self.landed = self.cursor.released();
        self.resume();
        self.notices.put_back(self.window.abandon());
    }

    /// The peer has read all that landed.
    pub fn trust(&mut self) {
        self.cursor.release(self.landed);
        self.window.abandon();
        self.resume();
    }

    /// Goes on from what has landed, but keeps the resend window.
    pub fn resume(&mut self) {
        self.window.carry_over();
        self.resume_here();
    }

    /// While there is no connection, counts what has been evicted or has expired.
    pub fn count_lost(&mut self) {
        for class in Class::ALL {
            while let Ok(Item::Lost { to, reason }) = self.cursor.read(class, self.next[class]) {
                self.cursor.settle(class, to, Fate::Dropped(reason));
                self.refusals.settled(class, to, false);
                (self.next[class], self.landed[class]) = (to, to);
                let mut released = [0; 2];
                released[class] = to;
                self.cursor.release(released);
            }
        }
        self.notices.observe(&self.cursor);
    }

    fn resume_here(&mut self) {
        self.notices.put_back(self.flights.abandon());
        (self.next, self.is_out_of_turn, self.refused) = (self.landed, false, None);
    }

    fn may_send(&self) -> bool {
        let most = if self.refusals.is_careful() || self.is_out_of_turn { 1 } else { MOST_FLIGHTS };
        self.flights.len() < most
    }

    fn has_notice(&self) -> bool {
        self.notices.is_ready() && !self.refusals.has_suspect()
    }

    fn blame(&mut self, lines: usize, why: &str) {
        match self.flights.oldest(lines) {
            _ if self.is_out_of_turn || !self.is_busy() => {}
            Some((class, sequence, alone)) => self.refusals.failed(class, sequence, alone, why),
            None => self.notices.pause(),
        }
    }

    fn next_cargo(&mut self, head: Position) -> std::io::Result<Cargo> {
        let (class, limit) = match self.refusals.step(head) {
            Step::Send { class, limit } => (class.unwrap_or_else(|| self.next_class(head)), limit),
            Step::Witness { class, sequence } => {
                let parcel = self.packer.pack(&mut self.cursor, class, sequence..head[class], 1)?;
                self.is_out_of_turn = true;
                return Ok(Cargo::Parcel(parcel));
            }
            Step::SetAside { class, sequence, why } if self.next[class] == sequence => {
                return self.set_aside(class, sequence, &why).map(Cargo::Parcel);
            }
            Step::SetAside { class, .. } => (class, 1),
        };
        let from = self.next[class];
        let early = self.refusals.next_early(class, from);
        if early == Some(from) {
            self.next[class] += 1;
            return Ok(Cargo::Early(class, from));
        }
        // A parcel is either all resent or all new.
        let settled = Some(self.cursor.settled()[class]).filter(|&settled| settled > from);
        let end = [early, settled, self.refusals.suspect_after(class, from)]
            .into_iter()
            .flatten()
            .fold(head[class], u64::min);
        let parcel =
            self.packer.pack(&mut self.cursor, class, from..end, limit.min(self.throttle.slice()))?;
        self.throttle.spend(parcel.owners.len(), parcel.received);
        self.next[class] = parcel.end;
        Ok(Cargo::Parcel(parcel))
    }

    /// The classes take turns while both have messages.
    fn next_class(&mut self, head: Position) -> Class {
        let other = if self.last_class == Class::Durable { Class::ShortLived } else { Class::Durable };
        if self.next[other] < head[other] {
            self.last_class = other;
        }
        self.last_class
    }

    fn set_aside(&mut self, class: Class, sequence: u64, why: &str) -> std::io::Result<Parcel> {
        let reason = match self.cursor.read(class, sequence)? {
            Item::Messages(mut messages) => {
                let kept = messages
                    .next()
                    .map(|message| set_aside::append(&self.data_dir, &self.name, why, &message));
                if let Some(Err(error)) = kept {
                    log::error!(
                        "a message that {} refuses cannot be kept in {}: {error}",
                        self.name,
                        set_aside::FILE
                    );
                }
                Reason::SetAside
            }
            Item::Lost { reason, .. } => reason,
            Item::End => Reason::Damaged,
        };
        self.next[class] = sequence + 1;
        Ok(Parcel { lost: Some(reason), ..Parcel::empty(class, sequence + 1) })
    }

    fn land(&mut self, lines: usize, link: &dyn Link) -> bool {
        let (mut stored_now, mut notices, mut got_through, before) = ([0; 2], Vec::new(), false, self.landed);
        self.accepted += lines as u64;
        self.flights.land(lines, |landed| match landed {
            Landed::Run { class, owners, .. } if self.is_out_of_turn => {
                for &sequence in owners.iter().filter(|&&sequence| self.refused != Some((class, sequence))) {
                    self.refusals.passed_early(class, sequence);
                    got_through = true;
                }
            }
            Landed::Run { class, to, fate, owners, stored } => {
                self.cursor.settle(class, to, fate);
                self.refusals.settled(class, to, !owners.is_empty());
                self.landed[class] = to;
                stored_now[class] += stored;
                got_through |= !owners.is_empty();
            }
            Landed::Notice(notice) => {
                if let Some((reason, total)) = notice.reports {
                    self.cursor.mark_reported(reason, total);
                }
                self.notices.unpause();
                notices.push(notice.clone());
            }
        });
        if self.is_out_of_turn && !self.is_busy() {
            self.resume_here();
        }
        if self.landed != before || !notices.is_empty() {
            if link.doubt().is_some() {
                self.window.extend(self.landed, stored_now, notices, link.written());
            }
            self.release(link, false);
        }
        got_through
    }

    fn release(&mut self, link: &dyn Link, by_age: bool) {
        let freed = match link.doubt() {
            Some(age) => self.window.trim(link, self.cursor.resend_allowance(), by_age.then_some(age)),
            None => Some(self.landed),
        };
        if let Some(position) = freed {
            self.cursor.release(position);
        }
    }
}
