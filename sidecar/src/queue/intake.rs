//! The sources' side of the queue.

use std::{sync::Arc, time::Duration};

use super::{Class, Shared, accounts::Account, store::Store};
use crate::{batch::Batch, filter::Filter, ledger::Reason, meter::Meter};

/// Nothing announces that others have freed the disk, so a waiting source also looks this often.
const RECHECK: Duration = Duration::from_millis(200);

/// Stands for the messages of one [`Intake::send`] and all before them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Receipt(pub(super) u64);

#[derive(Clone)]
pub struct Intake {
    shared: Arc<Shared>,
    short_lived: Option<Arc<Filter>>,
    meter: Arc<Meter>,
}

impl Intake {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let select = shared.settings.short_lived.as_ref().and_then(|class| class.select.as_ref());
        let short_lived = select.map(|select| Arc::new(Filter::new(select)));
        Self { shared, short_lived, meter: Arc::default() }
    }

    /// The same intake, counting what it is handed on `meter`.
    pub fn metered(self, meter: Arc<Meter>) -> Self {
        Self { meter, ..self }
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Queues the batch and clears it, waiting while the queue is full. If cancelled, it has taken nothing.
    pub async fn send(&self, batch: &mut Batch) -> Receipt {
        self.retry(|| self.append(batch, true)).await
    }

    /// Queues the batch and clears it, unless the queue is full.
    pub fn try_send(&self, batch: &mut Batch) -> Option<Receipt> {
        self.append(batch, true)
    }

    /// Queues the batch, or counts what does not fit as dropped. Either way the batch is cleared.
    pub fn send_or_drop(&self, batch: &mut Batch) {
        self.append(batch, false);
    }

    /// Queues a batch that another sidecar has classed as short-lived, and clears it. It never waits for room.
    /// In a queue without that class, it is sent like any other.
    pub async fn send_short_lived(&self, batch: &mut Batch) -> Receipt {
        if self.shared.settings.short_lived.is_none() {
            return self.send(batch).await;
        }
        let mut store = self.shared.store();
        append_or_drop(&mut store, Class::ShortLived, batch);
        store.state.cut += u64::from(batch.cut);
        drop(store);
        batch.clear();
        self.shared.appended.notify_waiters();
        Receipt::default()
    }

    /// Waits until every destination has settled what is in the queue now.
    pub async fn delivered(&self) {
        let head = self.shared.store().head();
        let is_past =
            |account: &Account| Class::ALL.iter().all(|&class| account.settled[class] >= head[class]);
        self.retry(|| self.shared.store().state.accounts.current.iter().all(is_past).then_some(())).await;
    }

    /// Whether `size` bytes would be taken now. A source that asks before it reads holds no data while paused.
    pub fn has_room(&self, size: usize) -> bool {
        let mut store = self.shared.store();
        store.make_room(Class::Durable, size as u64, true)
    }

    pub async fn room(&self, size: usize) {
        self.retry(|| self.has_room(size).then_some(())).await;
    }

    /// Counts messages that were lost before they reached the queue.
    pub fn count_dropped(&self, count: u64, reason: Reason) {
        self.shared.store().refuse(count, reason);
    }

    pub fn count_truncations(&self, count: u64) {
        if count > 0 {
            let mut store = self.shared.store();
            store.state.truncations += count;
            store.changed = true;
        }
    }

    /// Waits until the receipt's durable messages would survive a power cut. Waiting brings the sync forward.
    pub async fn synced(&self, receipt: Receipt) {
        let mut synced = self.shared.synced.subscribe();
        if *synced.borrow() < receipt.0 {
            let mut store = self.shared.store();
            store.sync_wanted = store.sync_wanted.max(receipt.0);
            self.shared.chores.notify_one();
        }
        // The sender lives as long as `self`, so this cannot fail.
        let _ = synced.wait_for(|&synced| synced >= receipt.0).await;
    }

    async fn retry<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        loop {
            let room = self.shared.room.notified();
            self.meter.pulse.keep_up();
            if let Some(done) = attempt() {
                return done;
            }
            let _ = tokio::time::timeout(RECHECK, room).await;
        }
    }

    fn append(&self, batch: &mut Batch, can_wait: bool) -> Option<Receipt> {
        let cut = batch.cut;
        let mut parts = self.short_lived.as_ref().map(|rule| split(batch, rule));
        let mut store = self.shared.store();
        let durable = parts.as_mut().map_or(&mut *batch, |parts| &mut parts[Class::Durable]);
        if !can_wait {
            append_or_drop(&mut store, Class::Durable, durable);
        } else if !store.append(Class::Durable, durable, true) {
            return None;
        }
        if let Some(parts) = &mut parts {
            append_or_drop(&mut store, Class::ShortLived, &mut parts[Class::ShortLived]);
        }
        store.state.cut += u64::from(cut);
        let receipt = Receipt(store.logs[Class::Durable].head);
        drop(store);
        self.meter.count(batch);
        batch.clear();
        self.shared.appended.notify_waiters();
        Some(receipt)
    }
}

fn append_or_drop(store: &mut Store, class: Class, batch: &mut Batch) {
    if !store.append(class, batch, false) {
        store.refuse(batch.count().into(), Reason::QueueFull);
    }
}

fn split(batch: &Batch, short_lived: &Filter) -> [Batch; 2] {
    let mut parts = [Batch::default(), Batch::default()];
    for message in batch.messages() {
        let class = if short_lived.keeps(&message) { Class::ShortLived } else { Class::Durable };
        parts[class].push_message(&message);
    }
    parts.iter_mut().for_each(|part| part.set_received(batch.received()));
    parts
}
