//! The hand-over from the reader to the handler: bounded in memory, and never making the reader wait.

mod batch;
mod stats;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

pub use self::batch::Batch;
pub(crate) use self::batch::Block;
use self::batch::Pool;
pub(crate) use self::stats::Counters;
pub use self::stats::{Snapshot, Stats};
use crate::error::printable;
use crate::{Encoding, Error, Kind, lock};

/// Large enough to make the lock and the wake-up negligible, and small enough to stay in the CPU's cache.
const BLOCK_SIZE: usize = 256 << 10;

/// What a full buffer drops. Every drop is counted, and raises `buffer_overflow`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    /// What arrives: the handler sees an unbroken run up to the moment that it fell behind.
    #[default]
    DropNewest,
    /// What has waited longest: the handler sees the latest.
    DropOldest,
    /// Counters, gauges and timers, oldest first. Logs and events go, oldest first, only when no metric is left.
    MetricsFirst,
}

pub(crate) struct Buffer {
    state: Mutex<State>,
    pool: Arc<Pool>,
    size: usize,
    overflow: Overflow,
    pub encoding: Encoding,
    pub counters: Counters,
}

#[derive(Default)]
struct State {
    blocks: VecDeque<Block>,
    memory: usize,
    /// How many blocks at the front have had their metrics shed.
    shed: usize,
    received: u64,
    dropped: u64,
    handler: Option<Waker>,
    closed: bool,
    error: Option<Error>,
}

/// What became of a push.
pub(crate) struct Pushed {
    pub dropped: u64,
    pub half_full: bool,
}

impl Buffer {
    pub fn new(size: usize, overflow: Overflow, encoding: Encoding) -> Self {
        let pool = Arc::new(Pool::new(BLOCK_SIZE.min(size / 32)));
        Self { state: Mutex::default(), pool, size, overflow, encoding, counters: Counters::default() }
    }

    pub fn empty_block(&self) -> Block {
        self.pool.take()
    }

    /// Takes the envelopes out of `block`, and leaves it ready for more.
    pub fn push(&self, block: &mut Block, now: Instant) -> Pushed {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let dropped_before = state.dropped;
        state.received += block.len() as u64;

        // A trickle is gathered in the last block, so that memory is used to the full.
        let last = state.blocks.back_mut().map(|last| (last.memory(), last.append(block), last.memory()));
        if let Some((before, true, after)) = last {
            state.memory += after - before;
            state.shed = state.shed.min(state.blocks.len() - 1);
            block.clear();
        } else {
            block.since = Some(now);
            state.memory += block.memory();
            state.blocks.push_back(std::mem::replace(block, self.pool.take()));
        }
        // One block always stays, so that an envelope larger than the buffer still passes.
        while state.memory > self.size && state.blocks.len() > 1 {
            self.make_room(state);
        }

        let pushed =
            Pushed { dropped: state.dropped - dropped_before, half_full: state.memory > self.size / 2 };
        let handler = state.handler.take();
        drop(guard);
        handler.into_iter().for_each(Waker::wake);
        pushed
    }

    fn make_room(&self, state: &mut State) {
        let removed = match self.overflow {
            Overflow::DropNewest => state.blocks.pop_back(),
            Overflow::MetricsFirst if state.shed < state.blocks.len() => {
                let kept = state.blocks[state.shed]
                    .filtered(|layout| matches!(layout.kind, Kind::Log | Kind::Event));
                let mixed = state.blocks.remove(state.shed).unwrap_or_default();
                state.dropped += (mixed.len() - kept.len()) as u64;
                state.memory -= mixed.memory();
                self.pool.give(mixed);
                if kept.len() > 0 {
                    state.memory += kept.memory();
                    state.blocks.insert(state.shed, kept);
                    state.shed += 1;
                }
                return;
            }
            Overflow::DropOldest | Overflow::MetricsFirst => {
                state.shed = state.shed.saturating_sub(1);
                state.blocks.pop_front()
            }
        };
        if let Some(block) = removed {
            state.dropped += block.len() as u64;
            state.memory -= block.memory();
            self.pool.give(block);
        }
    }

    /// The oldest batch; `None` once the buffer is closed and empty.
    pub fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Option<Batch>> {
        let mut state = lock(&self.state);
        let Some(block) = state.blocks.pop_front() else {
            if state.closed {
                return Poll::Ready(None);
            }
            state.handler = Some(cx.waker().clone());
            return Poll::Pending;
        };
        state.memory -= block.memory();
        state.shed = state.shed.saturating_sub(1);
        drop(state);

        // A handler that keeps small batches must not keep a whole block for each.
        let (block, pool) = if block.used() < block.memory() / 8 {
            let small = block.clone();
            self.pool.give(block);
            (small, None)
        } else {
            (block, Some(self.pool.clone()))
        };
        Poll::Ready(Some(Batch { block, taken: 0, encoding: self.encoding, pool }))
    }

    /// The error that it was closed with, once.
    pub fn take_error(&self) -> Option<Error> {
        lock(&self.state).error.take()
    }

    /// Nothing more will be pushed.
    pub fn close(&self, error: Option<Error>) {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.closed, true) {
            state.error = error;
        }
        let handler = state.handler.take();
        drop(state);
        handler.into_iter().for_each(Waker::wake);
    }

    /// The three sources with the largest share of the newest envelopes, by app name where there is one.
    pub fn noisiest_sources(&self) -> Vec<(String, f64)> {
        const SAMPLE: usize = 4096;
        let state = lock(&self.state);
        let mut counts = HashMap::<String, usize>::new();
        for envelope in state.blocks.iter().rev().flat_map(Block::iter).take(SAMPLE) {
            *counts
                .entry(printable(envelope.app_name().unwrap_or_else(|| envelope.source_id())))
                .or_default() += 1;
        }
        let total = counts.values().sum::<usize>() as f64;
        let mut shares: Vec<_> =
            counts.into_iter().map(|(name, count)| (name, count as f64 / total)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        shares.truncate(3);
        shares.retain(|(_, share)| *share >= 0.01);
        shares
    }
}
