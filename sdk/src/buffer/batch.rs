use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::envelope::Layout;
use crate::{Encoding, Envelope, lock};

/// Envelopes that arrived together, in order, in one block of memory. Never empty.
pub struct Batch {
    pub(crate) block: Block,
    /// How many of the block's envelopes were taken one by one before.
    pub(crate) taken: usize,
    pub(crate) encoding: Encoding,
    pub(crate) pool: Option<Arc<Pool>>,
}

impl Batch {
    /// The envelopes, as views into the batch.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Envelope<'_>> {
        self.block.entries[self.taken..].iter().map(|entry| self.block.envelope(entry))
    }

    /// The number of envelopes.
    #[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.block.len() - self.taken
    }

    /// The encoding of every envelope in it.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.give(std::mem::take(&mut self.block));
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    layout: Layout,
}

/// Envelopes end to end, each with the layout that the reader found, so that it is parsed only once.
/// A clone has no spare capacity.
#[derive(Clone, Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// When the first envelope entered the buffer.
    pub since: Option<Instant>,
}

impl Block {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The memory that it holds, with the allocator's and the queue's share.
    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.entries.capacity() * size_of::<Entry>() + 2 * size_of::<Self>()
    }

    /// The part of that memory which envelopes fill.
    pub fn used(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.bytes.len() + bytes <= self.bytes.capacity() && self.used() < 2 * self.bytes.capacity()
    }

    #[inline]
    pub fn push(&mut self, layout: Layout, bytes: &[u8]) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Entry { start, end: self.bytes.len() as u32, layout });
    }

    /// Copies `other` to the end, if that takes no more memory for the bytes.
    pub fn append(&mut self, other: &Self) -> bool {
        let fits = self.has_room(other.used());
        if fits {
            other.entries.iter().for_each(|entry| self.push(entry.layout, other.bytes_of(entry)));
        }
        fits
    }

    /// A copy of the envelopes that `keep` chooses, without spare capacity.
    pub fn filtered(&self, keep: impl Fn(&Layout) -> bool) -> Self {
        let kept = || self.entries.iter().filter(|entry| keep(&entry.layout));
        let mut copy = Self {
            bytes: Vec::with_capacity(kept().map(|entry| self.bytes_of(entry).len()).sum()),
            entries: Vec::with_capacity(kept().count()),
            since: self.since,
        };
        kept().for_each(|entry| copy.push(entry.layout, self.bytes_of(entry)));
        copy
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = Envelope<'_>> {
        self.entries.iter().map(|entry| self.envelope(entry))
    }

    #[inline]
    fn bytes_of(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.start as usize..entry.end as usize]
    }

    #[inline]
    fn envelope(&self, entry: &Entry) -> Envelope<'_> {
        Envelope::with_layout(entry.layout, self.bytes_of(entry))
    }
}

/// Spare blocks. Fresh memory costs a page fault for every six envelopes, which is more than parsing them.
pub(crate) struct Pool {
    block_size: usize,
    spares: Mutex<Vec<Block>>,
}

impl Pool {
    const MAX_SPARES: usize = 8;

    pub fn new(block_size: usize) -> Self {
        Self { block_size, spares: Mutex::default() }
    }

    pub fn take(&self) -> Block {
        let spare = lock(&self.spares).pop();
        spare.unwrap_or_else(|| Block { bytes: Vec::with_capacity(self.block_size), ..Block::default() })
    }

    pub fn give(&self, mut block: Block) {
        let mut spares = lock(&self.spares);
        if block.bytes.capacity() == self.block_size && spares.len() < Self::MAX_SPARES {
            block.clear();
            spares.push(block);
        }
    }
}
