//! The start of a message whose end has yet to arrive, held in bounded memory.

use super::text;

/// Room kept between messages; a connection that once sent a long one gives the rest back.
const IDLE_CAPACITY: usize = 4096;

/// A whole message, less its framing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame<'a> {
    pub bytes: &'a [u8],
    /// Its end is missing: it was over the limit, or its stream ended first.
    pub cut: bool,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn within(bytes: &'a [u8], limit: usize) -> Self {
        let cut = bytes.len() > limit;
        Self { bytes: if cut { text::cut(bytes, limit) } else { bytes }, cut }
    }
}

#[derive(Debug)]
pub struct Partial {
    bytes: Vec<u8>,
    pub limit: usize,
}

impl Partial {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Keeps two bytes past the limit: one may be a CR that does not count, and the other shows the excess.
    pub fn extend(&mut self, piece: &[u8]) {
        let room = (self.limit + 2).saturating_sub(self.bytes.len());
        self.bytes.extend_from_slice(&piece[..piece.len().min(room)]);
    }

    /// Hands `take` what was held followed by `last`, without a copy if nothing was held.
    #[inline]
    pub fn finish(&mut self, last: &[u8], take: impl FnOnce(&[u8])) {
        if self.bytes.is_empty() {
            return take(last);
        }
        self.extend(last);
        take(&self.bytes);
        self.clear();
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(IDLE_CAPACITY);
    }
}
