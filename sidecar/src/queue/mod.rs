//! The disk queue: two append-only logs of batches (durable and short-lived), and an account for each destination.
//!
//! Invariants:
//! - Every message in a log has a sequence number, so a gap measures a loss.
//! - An account's `settled` moves only on an explicit outcome, together with the count of that outcome.
//! - A segment is deleted only after a state that no longer needs it has been written.
//! - A [`Receipt`] is honoured only when its messages are synced, or already delivered to all.
//!
//! `docs/delivery.md` describes the files.

mod accounts;
mod cursor;
mod disk;
mod inspect;
mod intake;
mod keeper;
mod log;
#[cfg(test)]
mod model;
mod reader;
mod record;
pub mod set_aside;
mod state;
mod store;

use std::{
    path::Path,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
};

use anyhow::{Context, Result};
use tokio::sync::{Notify, watch};

pub use self::{
    accounts::{Fate, Holder},
    cursor::Cursor,
    disk::InUse,
    intake::{Intake, Receipt},
    reader::Item,
};
use self::{
    disk::{Directory, Disk},
    store::Store,
};
use crate::{batch::Batch, ledger::Ledger, settings::QueueSettings};

/// Which of the two logs a message is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Durable,
    ShortLived,
}

impl Class {
    pub const ALL: [Self; 2] = [Self::Durable, Self::ShortLived];
}

impl<T> std::ops::Index<Class> for [T; 2] {
    type Output = T;

    fn index(&self, class: Class) -> &T {
        &self[class as usize]
    }
}

impl<T> std::ops::IndexMut<Class> for [T; 2] {
    fn index_mut(&mut self, class: Class) -> &mut T {
        &mut self[class as usize]
    }
}

/// A sequence number in each log.
pub type Position = [u64; 2];

/// A handle on the open queue.
#[derive(Clone)]
pub struct Queue {
    shared: Arc<Shared>,
}

struct Shared {
    settings: QueueSettings,
    disk: Arc<dyn Disk>,
    store: Mutex<Store>,
    appended: Notify,
    room: Notify,
    /// Durable messages below this number are safe from a power cut.
    synced: watch::Sender<u64>,
    /// Wakes the keeper.
    chores: Condvar,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

impl Shared {
    /// A task that panics elsewhere must not take the queue with it, so poisoning is ignored.
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    /// Opens the queue in `data_dir`, which no other process may then use. Fails with [`InUse`] if one does.
    pub fn open(data_dir: &Path, settings: &QueueSettings) -> Result<Self> {
        let queue = Self::on(Arc::new(Directory::claim(data_dir)?), settings)
            .with_context(|| format!("cannot open the queue in {}", data_dir.display()))?;
        let shared = Arc::clone(&queue.shared);
        let keeper = std::thread::Builder::new().name("queue".into()).spawn(move || keeper::run(&shared))?;
        *queue.shared.keeper.lock().unwrap_or_else(PoisonError::into_inner) = Some(keeper);
        Ok(queue)
    }

    fn on(disk: Arc<dyn Disk>, settings: &QueueSettings) -> Result<Self> {
        let shared = Shared {
            settings: settings.clone(),
            store: Mutex::new(Store::recover(Arc::clone(&disk), settings)?),
            disk,
            appended: Notify::new(),
            room: Notify::new(),
            synced: watch::Sender::new(0),
            chores: Condvar::new(),
            keeper: Mutex::new(None),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Declares the destinations and gives each its cursor, in the same order. An earlier cursor stays good if its
    /// destination is still among them; the others must be gone.
    pub fn attach(&self, holders: &[Holder]) -> Vec<Cursor> {
        self.shared.store().attach(holders);
        holders.iter().map(|holder| self.cursor(&holder.name)).collect()
    }

    /// A new cursor for an attached destination, to be used in place of its last.
    pub fn cursor(&self, name: &str) -> Cursor {
        Cursor::new(Arc::clone(&self.shared), name)
    }

    /// Queues the batch for one destination alone, unless the queue is full.
    pub fn send_again(&self, batch: &mut Batch, destination: &str) -> Option<Receipt> {
        let mut store = self.shared.store();
        let first = store.logs[Class::Durable].head;
        store.append(Class::Durable, batch, true).then_some(())?;
        let end = store.logs[Class::Durable].head;
        store.state.accounts.reserve(first..end, destination);
        store.save();
        self.shared.appended.notify_waiters();
        Some(Receipt(end))
    }

    /// Whether the thread that syncs and deletes has died.
    pub fn has_lost_keeper(&self) -> bool {
        let keeper = self.shared.keeper.lock().unwrap_or_else(PoisonError::into_inner);
        keeper.as_ref().is_some_and(JoinHandle::is_finished)
    }

    pub fn intake(&self) -> Intake {
        Intake::new(Arc::clone(&self.shared))
    }

    pub fn ledger(&self) -> Ledger {
        self.shared.store().ledger()
    }

    /// Syncs everything and stops the background thread.
    pub fn close(&self) {
        self.shared.store().closing = true;
        self.shared.chores.notify_one();
        let keeper = self.shared.keeper.lock().unwrap_or_else(PoisonError::into_inner).take();
        if keeper.is_some_and(|keeper| keeper.join().is_err()) {
            ::log::error!("the queue's last sync did not finish; some messages may be sent twice");
        }
    }
}
