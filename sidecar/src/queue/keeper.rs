//! The queue's own thread: it syncs, saves the state and deletes segments, so that the data path never waits for those.

use std::{
    io::ErrorKind,
    sync::PoisonError,
    time::{Duration, Instant},
};

use super::{
    Class, Shared,
    store::{self, Store},
};

/// After `kill -9`, what was delivered in this last stretch is sent again.
const SAVE_EVERY: Duration = Duration::from_millis(100);

/// With the wait for the next save added, a sync comes at least once a second.
const SYNC_AFTER: Duration = Duration::from_millis(800);

pub fn run(shared: &Shared) {
    let mut unsynced_since = None;
    loop {
        let is_urgent =
            |store: &Store| store.closing || store.has_spent_segments() || is_awaited(shared, store);
        let waited = shared.chores.wait_timeout_while(shared.store(), SAVE_EVERY, |store| !is_urgent(store));
        let (mut store, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let head = store.head();
        store.state.accounts.forget_removed(0, head);
        if std::mem::take(&mut store.changed) {
            unsynced_since.get_or_insert_with(Instant::now);
            store.save();
        }
        let (closing, awaited, spent) =
            (store.closing, is_awaited(shared, &store), store.has_spent_segments());
        drop(store);
        let due = closing || unsynced_since.take_if(|since| since.elapsed() >= SYNC_AFTER).is_some();
        if due || spent {
            checkpoint(shared);
        }
        if due || awaited {
            sync_messages(shared);
        }
        if closing {
            return;
        }
    }
}

fn is_awaited(shared: &Shared, store: &Store) -> bool {
    let reachable = store.logs[Class::Durable].first_unsyncable().unwrap_or(u64::MAX);
    store.sync_wanted.min(reachable) > *shared.synced.borrow()
}

/// Syncs the state, then deletes the segments that it no longer needs. Most are never written to the disk at all.
pub fn checkpoint(shared: &Shared) {
    let mut store = shared.store();
    let (spent, file) = (store.take_spent_segments(), store.save());
    if file.is_some() {
        store.files.pass_turn();
    }
    drop(store);
    if let Some(Err(error)) = file.map(|file| file.sync()) {
        shared.store().fault(&error);
    }
    spent.into_iter().for_each(|name| store::delete(&*shared.disk, name));
    shared.room.notify_waiters();
}

/// Syncs the durable log, and honours the receipts that this covers.
pub fn sync_messages(shared: &Shared) {
    let (head, extents) = {
        let log = &shared.store().logs[Class::Durable];
        (log.head, log.unsynced())
    };
    for extent in extents {
        let is_new = extent.name.first >= *shared.synced.borrow();
        let result = extent.open(&*shared.disk).and_then(|file| file.sync());
        let result = result.and_then(|()| if is_new { shared.disk.sync() } else { Ok(()) });
        let mut store = shared.store();
        store.logs[Class::Durable].mark_synced(&extent, result.is_ok());
        // One that is gone has nothing left to sync.
        if let Err(error) = result
            && error.kind() != ErrorKind::NotFound
        {
            store.fault(&error);
        }
    }
    let synced = shared.store().logs[Class::Durable].first_unsyncable().map_or(head, |first| first.min(head));
    shared.synced.send_if_modified(|known| std::mem::replace(known, synced.max(*known)) < synced);
}
