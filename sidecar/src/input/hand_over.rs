//! Datagrams on their way from a socket's thread to the queue's thread.

use std::{
    collections::VecDeque,
    mem::take,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::Notify;

use crate::{
    batch::{Batch, Kind},
    ledger::Reason,
    queue::Intake,
    wire::partial::Frame,
};

/// Full batches (8 MiB) that wait in memory while the queue's thread is held up.
const MOST_BATCHES: usize = 64;

/// A queue that takes no batch for this long is stuck, not busy.
pub const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct HandOver {
    pending: Mutex<Pending>,
    pub filled: Notify,
    taken: Condvar,
}

/// What has been received and the queue has yet to take.
#[derive(Default)]
pub struct Pending {
    batches: VecDeque<Batch>,
    /// An emptied batch, whose memory is used again.
    spare: Option<Batch>,
    is_stuck: bool,
    overflowed: u64,
    kernel_drops: u64,
}

impl HandOver {
    /// Waits for room, so that a burst is slowed to the queue's pace. Once `patience` has run out, what is pushed is
    /// dropped and nothing waits, until the queue takes a batch again.
    pub fn room(&self, patience: Duration) -> MutexGuard<'_, Pending> {
        let is_full = |pending: &mut Pending| pending.batches.len() >= MOST_BATCHES;
        let mut pending = self.pending();
        if is_full(&mut pending) && !pending.is_stuck {
            self.filled.notify_one();
            let waited = self.taken.wait_timeout_while(pending, patience, is_full);
            pending = waited.unwrap_or_else(PoisonError::into_inner).0;
            pending.is_stuck = is_full(&mut pending);
        }
        pending
    }

    pub fn count_kernel_drops(&self, count: u64) {
        self.pending().kernel_drops += count;
        self.filled.notify_one();
    }

    /// Queues what is there now. Room comes back with each batch.
    pub fn queue(&self, intake: &Intake) {
        let mut pending = self.pending();
        for _ in 0..pending.batches.len() {
            let Some(mut batch) = pending.batches.pop_front() else { break };
            pending.is_stuck = false;
            let was_full = pending.batches.len() + 1 >= MOST_BATCHES;
            drop(pending);
            if was_full {
                self.taken.notify_one();
            }
            intake.send_or_drop(&mut batch);
            pending = self.pending();
            pending.spare = Some(batch);
        }
        let (overflowed, kernel_drops) = (take(&mut pending.overflowed), take(&mut pending.kernel_drops));
        drop(pending);
        intake.count_dropped(overflowed, Reason::QueueFull);
        intake.count_dropped(kernel_drops, Reason::KernelBuffer);
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending {
    pub fn push(&mut self, label: &str, frame: Frame<'_>) {
        if self.is_stuck {
            self.overflowed += 1;
            return;
        }
        if self.batches.back().is_none_or(Batch::is_full) {
            self.batches.push_back(self.spare.take().unwrap_or_default());
        }
        if let Some(batch) = self.batches.back_mut() {
            batch.push_frame(Kind::Syslog, label.as_bytes(), frame);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tempfile::TempDir;

    use super::*;
    use crate::{
        queue::{Holder, Queue},
        settings::QueueSettings,
    };

    const FOREVER: Duration = Duration::from_secs(600);

    fn open() -> (Queue, TempDir) {
        let dir = tempfile::tempdir().unwrap();
        let queue = Queue::open(dir.path(), &QueueSettings { size: 64 << 20, short_lived: None }).unwrap();
        queue.attach(&[Holder { name: "a".into(), wait: false, shares: false }]);
        (queue, dir)
    }

    /// Each of them fills a batch.
    fn push(hand_over: &HandOver, count: usize, patience: Duration) {
        let bytes = vec![b'x'; 128 << 10];
        for _ in 0..count {
            hand_over.room(patience).push("", Frame::within(&bytes, bytes.len()));
        }
    }

    fn queued_and_dropped(queue: &Queue) -> (u64, u64) {
        let entry = &queue.ledger().destinations[0];
        (entry.queued, entry.counts.dropped.total())
    }

    #[tokio::test]
    async fn a_burst_waits_for_a_queue_that_is_busy() {
        let ((queue, _dir), hand_over) = (open(), HandOver::default());
        push(&hand_over, MOST_BATCHES, FOREVER);
        let woken = hand_over.filled.notified();
        let runtime = tokio::runtime::Handle::current();
        thread::scope(|scope| {
            scope.spawn(|| {
                // Nothing is taken before the sender has found no room.
                runtime.block_on(woken);
                hand_over.queue(&queue.intake());
            });
            push(&hand_over, 10, FOREVER);
        });
        hand_over.queue(&queue.intake());
        assert_eq!(queued_and_dropped(&queue), (74, 0));
    }

    #[test]
    fn a_stuck_queue_is_waited_for_once_and_what_it_misses_is_counted() {
        let ((queue, _dir), hand_over) = (open(), HandOver::default());
        push(&hand_over, MOST_BATCHES + 1, Duration::from_millis(1));
        push(&hand_over, 9, FOREVER);
        hand_over.queue(&queue.intake());
        push(&hand_over, 1, FOREVER);
        hand_over.queue(&queue.intake());
        assert_eq!(queued_and_dropped(&queue), (65, 10));
    }
}
