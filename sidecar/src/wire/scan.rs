//! Finds the first byte that needs attention, sixteen bytes at a time.

use wide::u8x16;

/// The bytes that end a run of plain text. Keep one in a constant, so that the tests it does not need compile away.
pub struct Stops {
    lowest_plain: u8,
    highest_plain: u8,
    others: &'static [u8],
    table: [bool; 256],
}

impl Stops {
    /// Stops at each byte outside `lowest_plain..=highest_plain`, and at `others`.
    pub const fn new(lowest_plain: u8, highest_plain: u8, others: &'static [u8]) -> Self {
        let mut table = [false; 256];
        let mut at = 0;
        while at < table.len() {
            table[at] = at < lowest_plain as usize || at > highest_plain as usize;
            at += 1;
        }
        at = 0;
        while at < others.len() {
            table[others[at] as usize] = true;
            at += 1;
        }
        Self { lowest_plain, highest_plain, others, table }
    }

    /// The plain run that `bytes` starts with, and the rest.
    #[inline(always)]
    pub fn split<'a>(&self, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        bytes.split_at(self.find(bytes))
    }

    /// Appends `bytes` to `out`. At each stop, `escape` gets the rest, writes what it likes and says how many bytes
    /// (at least one) it has dealt with.
    #[inline(always)]
    pub fn copy(&self, out: &mut Vec<u8>, mut bytes: &[u8], escape: impl Fn(&mut Vec<u8>, &[u8]) -> usize) {
        loop {
            let (plain, rest) = self.split(bytes);
            out.extend_from_slice(plain);
            if rest.is_empty() {
                return;
            }
            bytes = &rest[escape(out, rest)..];
        }
    }

    #[inline(always)]
    fn find(&self, bytes: &[u8]) -> usize {
        let Some(last) = bytes.last_chunk() else {
            return bytes.iter().position(|&byte| self.table[usize::from(byte)]).unwrap_or(bytes.len());
        };
        for (index, chunk) in bytes.as_chunks().0.iter().enumerate() {
            let found = self.find_in(chunk);
            if found < 16 {
                return index * 16 + found;
            }
        }
        bytes.len() - 16 + self.find_in(last)
    }

    /// Gives 16 if there is no stop.
    #[inline(always)]
    fn find_in(&self, chunk: &[u8; 16]) -> usize {
        let chunk = u8x16::from_array(*chunk);
        let clamped = chunk.max(u8x16::splat(self.lowest_plain)).min(u8x16::splat(self.highest_plain));
        let mut stops = !clamped.simd_eq(chunk);
        for &other in self.others {
            stops |= chunk.simd_eq(u8x16::splat(other));
        }
        (stops.to_bitmask() | 1 << 16).trailing_zeros() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_stop_at_each_place() {
        const STOPS: Stops = Stops::new(b' ', b'~', b"\"]");
        for length in 0..50 {
            assert_eq!(STOPS.find(&vec![b'a'; length]), length);
            for (at, stop) in (0..length).flat_map(|at| [0, 31, b'"', b']', 127, 255].map(|stop| (at, stop)))
            {
                let mut bytes = vec![b'~'; length];
                (bytes[at], bytes[length - 1]) = (stop, stop);
                assert_eq!(STOPS.find(&bytes), at);
            }
        }
    }
}
