//! Sorts lines into batches for each class and partition.

use crate::{batch::Messages, format::Lines, output::encoder::split_entry, queue::Class, wire::broker};

/// Large enough that the broker's work for each message hardly counts, small enough that workers share evenly.
const LARGEST_BATCH: usize = 64 * 1024;

/// A worker holds two batches of each partition, so batches shrink to keep one of each within this.
const LARGEST_SET: usize = 8 << 20;

/// A round is full at this much for each partition, within these bounds.
const FULL_PARTITION: usize = 16 * 1024;
const FULL: (usize, usize) = (128 * 1024, 2 << 20);

pub struct Post {
    pub class: Class,
    pub partition: u16,
    pub body: Vec<u8>,
    /// The lines that are accepted once this and every post before it are confirmed.
    pub lines: usize,
}

impl Post {
    pub fn new(class: Class, partition: u16, entries: &[u8]) -> Self {
        Self { class, partition, body: broker::body(class, entries), lines: 0 }
    }
}

/// The lines that are gathered between one publishing and the next.
pub struct Round {
    /// For each partition and class.
    entries: Vec<[Vec<u8>; 2]>,
    lines: usize,
    size: usize,
}

impl Round {
    pub fn new(partitions: u16) -> Self {
        Self { entries: vec![Default::default(); partitions.into()], lines: 0, size: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.lines == 0
    }

    pub fn is_full(&self) -> bool {
        self.size >= (self.entries.len() * FULL_PARTITION).clamp(FULL.0, FULL.1)
    }

    pub fn add(&mut self, lines: &Lines) {
        for (class, partition, entry) in lines.iter().map(split_entry) {
            self.entries[usize::from(partition)][class].extend_from_slice(entry);
        }
        self.lines += lines.len();
        self.size += lines.size();
    }

    /// Ends the round. Its posts are in order for each class and partition.
    pub fn take(&mut self) -> Vec<Post> {
        let (largest, mut posts) = (LARGEST_BATCH.min(LARGEST_SET / self.entries.len()), Vec::new());
        for (partition, classes) in (0..).zip(&mut self.entries) {
            for class in Class::ALL {
                let entries = std::mem::take(&mut classes[class]);
                posts.extend(even_parts(&entries, largest).map(|part| Post::new(class, partition, part)));
            }
        }
        if let Some(last) = posts.last_mut() {
            last.lines = self.lines;
        }
        (self.lines, self.size) = (0, 0);
        posts
    }
}

/// Workers get batches in turn, so with a full batch and a remainder in each round, one would get every full one.
/// A part exceeds `largest` by less than its last entry.
fn even_parts(entries: &[u8], largest: usize) -> impl Iterator<Item = &[u8]> {
    let size = entries.len().div_ceil(entries.len().div_ceil(largest).max(1));
    let mut rest = Messages { entries, received: 0 };
    std::iter::from_fn(move || {
        let start = rest.entries;
        while start.len() - rest.entries.len() < size && rest.next().is_some() {}
        Some(&start[..start.len() - rest.entries.len()]).filter(|part| !part.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::batch::{Batch, Kind};

    fn entries(sizes: &[usize]) -> Vec<u8> {
        let mut batch = Batch::default();
        sizes.iter().for_each(|size| batch.push(Kind::Line, b"", &vec![b'x'; size - 6]));
        batch.entries().into()
    }

    #[test]
    fn a_round_of_one_and_a_half_batches_is_cut_in_the_middle() {
        let sizes = |entries| even_parts(entries, 1000).map(<[u8]>::len).collect::<Vec<_>>();
        let entries = entries(&[50; 30]);
        assert_eq!(sizes(&entries), [750, 750]);
        assert_eq!(sizes(&[]), [0; 0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn parts_are_whole_entries_and_leave_none_out(sizes in vec(6..300usize, 1..60), largest in 1..2000usize) {
            let entries = entries(&sizes);
            let parts: Vec<_> = even_parts(&entries, largest).collect();
            prop_assert!(parts.iter().all(|part| part.len() < largest + 300));
            let counts = parts.iter().map(|entries| Messages { entries, received: 0 }.count());
            prop_assert_eq!(counts.sum::<usize>(), sizes.len());
            prop_assert_eq!(parts.concat(), entries);
        }
    }
}
