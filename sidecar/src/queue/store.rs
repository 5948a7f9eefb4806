//! Everything behind the queue's one lock, and the rules for making room.

use std::{
    io::{self, ErrorKind},
    sync::Arc,
};

use super::{
    Class, Position,
    accounts::{Account, Holder},
    disk::{Disk, File},
    log::{Log, SegmentName},
    state::{State, StateFiles},
};
use crate::{
    batch::Batch,
    ledger::{Entry, Ledger, Reason},
    settings::QueueSettings,
};

pub struct Store {
    disk: Arc<dyn Disk>,
    pub logs: [Log; 2],
    pub state: State,
    pub files: StateFiles,
    /// The state has changed since the keeper last looked.
    pub changed: bool,
    /// Someone waits for the durable messages below this number to be synced.
    pub sync_wanted: u64,
    pub disk_fault: Option<String>,
    pub closing: bool,
}

impl Store {
    pub fn recover(disk: Arc<dyn Disk>, settings: &QueueSettings) -> anyhow::Result<Self> {
        let (files, state) = StateFiles::recover(Arc::clone(&disk))?;
        let mut state = state.unwrap_or_default();
        let short_lived = settings.short_lived.as_ref().map_or(0, |class| class.size);
        let mut recover = |class: Class, size: u64| {
            let mut log = Log::recover(Arc::clone(&disk), class, size, state.head[class])?;
            log.evicted = state.evicted[class];
            state.accounts.receive(log.head - state.head[class], None);
            anyhow::Ok(log)
        };
        let durable = recover(Class::Durable, settings.size.saturating_sub(short_lived))?;
        let logs = [durable, recover(Class::ShortLived, short_lived)?];
        Ok(Self {
            disk,
            logs,
            state,
            files,
            changed: false,
            sync_wanted: 0,
            disk_fault: None,
            closing: false,
        })
    }

    pub fn head(&self) -> Position {
        self.logs.each_ref().map(|log| log.head)
    }

    pub fn attach(&mut self, holders: &[Holder]) {
        let (first, head) = (self.logs.each_ref().map(Log::first), self.head());
        self.state.accounts.attach(holders, first, head);
        self.stamp();
        if let Err(error) = self.files.write_all(&mut self.state) {
            self.fault(&error);
        }
    }

    /// Appends `batch` if there is room or room can be made. A source that `can_wait` leaves the last sixteenth
    /// to those that would have to drop.
    pub fn append(&mut self, class: Class, batch: &mut Batch, can_wait: bool) -> bool {
        while !batch.is_empty() {
            if self.make_room(class, Log::size_of(batch), can_wait) {
                match self.logs[class].append(batch) {
                    Ok(()) => {
                        self.state.accounts.receive(batch.count().into(), None);
                        self.changed = true;
                        if self.disk_fault.take().is_some() {
                            log::info!("the queue's disk takes writes again");
                        }
                        break;
                    }
                    Err(error) if is_out_of_space(&error) && self.free_oldest(class) => continue,
                    Err(error) => self.fault(&error),
                }
            }
            return false;
        }
        true
    }

    /// Whether `size` more bytes fit, after deleting what may be deleted. An empty log takes a batch of any size.
    pub fn make_room(&mut self, class: Class, size: u64, can_wait: bool) -> bool {
        let fits = |log: &Log| {
            let limit = if can_wait { log.capacity - log.capacity / 16 } else { log.capacity };
            log.used == 0 || log.used + size <= limit
        };
        if !fits(&self.logs[class]) {
            self.logs[class].measure();
        }
        while !fits(&self.logs[class]) {
            if !self.free_oldest(class) {
                return false;
            }
        }
        true
    }

    /// Counts messages that never got into a log.
    pub fn refuse(&mut self, count: u64, reason: Reason) {
        self.state.accounts.receive(count, Some(reason));
        self.changed |= count > 0;
    }

    pub fn has_spent_segments(&self) -> bool {
        Class::ALL
            .iter()
            .any(|&class| self.logs[class].is_spent_below(self.state.accounts.needed_from(class)))
    }

    /// Forgets the segments that nobody needs, and names their files.
    pub fn take_spent_segments(&mut self) -> Vec<SegmentName> {
        let mut spent = Vec::new();
        for class in Class::ALL {
            while self.logs[class].is_spent_below(self.state.accounts.needed_from(class)) {
                spent.extend(self.logs[class].take_oldest());
            }
        }
        spent
    }

    /// Writes the state, without syncing it.
    pub fn save(&mut self) -> Option<Arc<dyn File>> {
        self.stamp();
        self.files.write(&mut self.state).map_err(|error| self.fault(&error)).ok()
    }

    pub fn fault(&mut self, error: &io::Error) {
        if self.disk_fault.replace(error.to_string()).is_none() {
            log::warn!("the queue's disk does not take writes, so the queue counts as full: {error}");
        }
    }

    pub fn ledger(&self) -> Ledger {
        let accounts = &self.state.accounts.current;
        let durable = &self.logs[Class::Durable];
        let entry = |account: &Account| Entry {
            name: account.name.clone(),
            health: account.health,
            counts: account.counts.clone(),
            queued: account.queued(self.head()),
            queued_bytes: Class::ALL
                .iter()
                .map(|&class| self.logs[class].bytes_from(account.settled[class]))
                .sum(),
        };
        // More than a resend window is held only for a peer whose kernel has stopped taking data.
        let backlog = |account: &Account| match durable.bytes_from(account.released[Class::Durable]) {
            held if held > durable.capacity / 2 => held,
            _ => durable.bytes_from(account.settled[Class::Durable]),
        };
        Ledger {
            destinations: accounts.iter().map(entry).collect(),
            removed: self.state.accounts.removed.iter().map(entry).collect(),
            cut: self.state.cut,
            truncations: self.state.truncations,
            backlog_bytes: accounts.iter().map(backlog).max().unwrap_or(0),
            capacity_bytes: durable.capacity,
            disk_fault: self.disk_fault.clone(),
        }
    }

    fn stamp(&mut self) {
        self.state.head = self.head();
        self.state.evicted = self.logs.each_ref().map(|log| log.evicted);
    }

    /// Deletes the oldest segment if it is spent or may be evicted. Its readers find the gap and count it.
    fn free_oldest(&mut self, class: Class) -> bool {
        let Some(end) = self.logs[class].oldest_end() else { return false };
        if self.state.accounts.needed_from(class) < end {
            if class == Class::Durable {
                if !self.state.accounts.may_evict(end) {
                    return false;
                }
                let head = self.head();
                self.state.accounts.forget_removed(end, head);
            }
            self.logs[class].evicted = end;
        }
        self.save();
        self.changed = true;
        if let Some(name) = self.logs[class].take_oldest() {
            delete(&*self.disk, name);
        }
        true
    }
}

pub fn delete(disk: &dyn Disk, name: SegmentName) {
    match disk.remove(&name.to_string()) {
        Err(error) if error.kind() != ErrorKind::NotFound => log::warn!("cannot delete {name}: {error}"),
        _ => {}
    }
}

fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}
