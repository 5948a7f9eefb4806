//! A destination's side of the queue.

use std::{io, ops::Range, sync::Arc};

use super::{
    Class, Position, Shared,
    accounts::{Account, Fate},
    log::Located,
    reader::{Item, Reader},
};
use crate::{
    batch::now,
    ledger::{Drops, Health, Reason},
};

pub struct Cursor {
    shared: Arc<Shared>,
    /// The destination, whose account stays the same through a reload.
    name: String,
    readers: [Reader; 2],
}

impl Cursor {
    pub(super) fn new(shared: Arc<Shared>, name: &str) -> Self {
        Self { shared, name: name.to_owned(), readers: Default::default() }
    }

    /// What the log holds at `sequence`. Reading changes no count. An error may pass if the read is tried again.
    pub fn read(&mut self, class: Class, sequence: u64) -> io::Result<Item<'_>> {
        let reader = &mut self.readers[class];
        reader.leave(sequence);
        let located = self.shared.store().logs[class].locate(sequence);
        let resumes_at = match located {
            Located::End => return Ok(Item::End),
            Located::Missing { to } => Some(to),
            Located::In(_) if reader.holds(sequence) => None,
            Located::In(extent) => reader.seek(&*self.shared.disk, &extent, sequence)?,
        };
        if let Some(to) = resumes_at {
            return Ok(Item::Lost { to, reason: self.shared.store().logs[class].why_missing(sequence) });
        }
        let lifetime = self.shared.settings.short_lived.as_ref().filter(|_| class == Class::ShortLived);
        Ok(match reader.messages(sequence) {
            Some((messages, to))
                if lifetime.is_some_and(|rule| {
                    i128::from(now()) - i128::from(messages.received) > rule.expire_after.as_nanos() as i128
                }) =>
            {
                Item::Lost { to, reason: Reason::Expired }
            }
            Some((messages, _)) => Item::Messages(messages),
            None => Item::End,
        })
    }

    /// Where the first stretch of `range` ends, and whether it was queued again for another destination alone.
    pub fn stretch(&self, class: Class, range: Range<u64>) -> (u64, bool) {
        let is_ahead = |run: &&Range<u64>| class == Class::Durable && run.end > range.start;
        match self.view(|account| account.for_others.iter().find(is_ahead).cloned()) {
            Some(run) if run.start <= range.start => (run.end.min(range.end), true),
            Some(run) => (run.start.min(range.end), false),
            None => (range.end, false),
        }
    }

    /// The sequence numbers after the newest messages.
    pub fn head(&self) -> Position {
        self.shared.store().head()
    }

    /// Waits until either log has messages at or after `position`.
    pub async fn beyond(&self, position: Position) {
        loop {
            let appended = self.shared.appended.notified();
            if self.head() != position {
                return;
            }
            appended.await;
        }
    }

    /// Messages below this have their fate counted.
    pub fn settled(&self) -> Position {
        self.view(|account| account.settled)
    }

    /// Messages below this will never be sent again.
    pub fn released(&self) -> Position {
        self.view(|account| account.released)
    }

    /// Counts the messages up to `to`. The run must start at [`Self::settled`], or end at or below it if resent.
    pub fn settle(&self, class: Class, to: u64, fate: Fate) {
        self.update(|account| account.settle(class, to, fate));
    }

    /// Lets the queue delete the settled messages below `position`.
    pub fn release(&self, position: Position) {
        let mut store = self.shared.store();
        let Account { released, settled, .. } = store.state.accounts.of(&self.name);
        let position = Class::ALL.map(|class| position[class].min(settled[class]).max(released[class]));
        if std::mem::replace(released, position) == position {
            return;
        }
        store.changed = true;
        if store.has_spent_segments() {
            self.shared.chores.notify_one();
        }
        self.shared.room.notify_waiters();
    }

    /// How many bytes of each log may be kept for resending.
    pub fn resend_allowance(&self) -> [u64; 2] {
        let store = self.shared.store();
        store.logs.each_ref().map(|log| if store.disk_fault.is_some() { 0 } else { log.capacity / 4 })
    }

    pub fn set_health(&self, health: Health) {
        self.shared.store().state.accounts.of(&self.name).health = health;
        self.shared.room.notify_waiters();
    }

    pub fn dropped(&self) -> Drops {
        self.view(|account| account.counts.dropped.clone())
    }

    /// The drops that the aggregator has been told of.
    pub fn reported(&self) -> Drops {
        self.view(|account| account.reported.clone())
    }

    /// Records that the aggregator knows of `total` drops for this reason.
    pub fn mark_reported(&self, reason: Reason, total: u64) {
        self.update(|account| {
            account.reported.add(reason, total.saturating_sub(account.reported.get(reason)))
        });
    }

    fn view<T>(&self, look: impl FnOnce(&Account) -> T) -> T {
        look(self.shared.store().state.accounts.of(&self.name))
    }

    fn update(&self, change: impl FnOnce(&mut Account)) {
        let mut store = self.shared.store();
        change(store.state.accounts.of(&self.name));
        store.changed = true;
    }
}
