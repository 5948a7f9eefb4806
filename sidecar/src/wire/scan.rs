//! Finds the first byte that needs attention, sixteen bytes at a time.

use wide::u8x16;

/// The bytes that end a run of plain text. Keep one in a constant, so that the tests it does not need compile away.
pub struct Stops {
    lowest_plain: u8,
    highest_plain: u8,
    others: &'static [u8],
}

impl Stops {
    /// Stops at each byte outside `lowest_plain..=highest_plain`, and at `others`.
    pub const fn new(lowest_plain: u8, highest_plain: u8, others: &'static [u8]) -> Self {
        Self { lowest_plain, highest_plain, others }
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
            return match bytes.len() {
                8.. => self.find_in_ends::<8>(bytes),
                4.. => self.find_in_ends::<4>(bytes),
                _ => bytes.iter().position(|byte| self.is_stop(*byte)).unwrap_or(bytes.len()),
            };
        };
        for (index, chunk) in bytes.as_chunks().0.iter().enumerate() {
            let found = self.find_in(chunk);
            if found < 16 {
                return index * 16 + found;
            }
        }
        bytes.len() - 16 + self.find_in(last)
    }

    /// Looks at the first and the last `N` bytes, which must cover them all.
    #[inline(always)]
    fn find_in_ends<const N: usize>(&self, bytes: &[u8]) -> usize {
        let mut chunk = [0; 16];
        chunk[..N].copy_from_slice(&bytes[..N]);
        chunk[N..2 * N].copy_from_slice(&bytes[bytes.len() - N..]);
        let found = self.find_in(&chunk).min(2 * N);
        if found < N { found } else { found + bytes.len() - 2 * N }
    }

    #[inline(always)]
    fn is_stop(&self, byte: u8) -> bool {
        byte < self.lowest_plain || byte > self.highest_plain || self.others.contains(&byte)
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
