//! What collectors and workers agree on: the body of an AMQP message, and its routing key.
//!
//! A body is `"NZB" | version: u8 | class: u8`, then a batch's entries. `docs/scaling.md` is the reference.

use std::ops::Range;

use crate::{batch::Messages, queue::Class};

pub const CONTENT_TYPE: &str = "application/vnd.nozzle.batch";
const MAGIC: [u8; 3] = *b"NZB";
const VERSION: u8 = 1;

/// Sources hash onto this many slots, and a partition is a run of them. Routing keys name slots, so every message
/// reaches one queue of each group even where a collector and a group differ on the number of partitions.
pub const SLOTS: u16 = 1 << SLOT_BITS;
const SLOT_BITS: u32 = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// A later version of the sidecar can read it.
    Newer(u8),
    Foreign,
}

pub fn body(class: Class, entries: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &[VERSION, class as u8], entries].concat()
}

/// `now` is the receive time of entries that bring none.
pub fn read_body(body: &[u8], now: i64) -> Result<(Class, Messages<'_>), Unreadable> {
    match body.strip_prefix(&MAGIC) {
        Some([VERSION, class, entries @ ..]) => {
            let class = Class::ALL.get(usize::from(*class)).ok_or(Unreadable::Foreign)?;
            Ok((*class, Messages { entries, received: now }))
        }
        Some(&[version, ..]) if version > VERSION => Err(Unreadable::Newer(version)),
        _ => Err(Unreadable::Foreign),
    }
}

pub fn class_name(class: Class) -> &'static str {
    match class {
        Class::Durable => "durable",
        Class::ShortLived => "short-lived",
    }
}

/// Part `index` of `total` things that are divided into `parts` runs of nearly equal length.
pub fn run(index: u32, parts: u32, total: u16) -> Range<u16> {
    let start = |index: u32| (index * u32::from(total)).div_ceil(parts) as u16;
    start(index)..start(index + 1)
}

#[inline]
pub fn partition(source_hash: u64, partitions: u16) -> u16 {
    (source_hash % u64::from(SLOTS) * u64::from(partitions) / u64::from(SLOTS)) as u16
}

/// The class, then each bit of the partition's first slot as a word: `durable.0.1.0.0.0.0.0.0.0.0`.
pub fn routing_key(class: Class, partition: u16, partitions: u16) -> String {
    key(class, run(partition.into(), partitions.into(), SLOTS).start, SLOT_BITS)
}

/// Topic patterns that together match the partition's slots and no others.
pub fn binding_keys(class: Class, partition: u16, partitions: u16) -> Vec<String> {
    let (mut slots, mut keys) = (run(partition.into(), partitions.into(), SLOTS), Vec::new());
    while !slots.is_empty() {
        let free_bits = slots.start.trailing_zeros().min(slots.len().ilog2());
        keys.push(key(class, slots.start, SLOT_BITS - free_bits) + ".#");
        slots.start += 1 << free_bits;
    }
    keys
}

fn key(class: Class, slot: u16, bits: u32) -> String {
    let words = (0..SLOT_BITS).rev().map(|bit| if slot >> bit & 1 == 0 { ".0" } else { ".1" });
    [class_name(class)].into_iter().chain(words.take(bits as usize)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::batch::{Kind, Message, Origin};

    #[test]
    fn the_documented_form_is_kept() {
        let origin = Some(Origin { host: b"h", sequence: 2 });
        let message = Message { kind: Kind::Line, label: b"app", bytes: b"hi", received: 1, origin };
        let mut body = body(Class::ShortLived, &[]);
        message.write_entry(&mut body);
        assert_eq!(body, b"NZB\x01\x01\x02\0\0\0\x82\x03\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01happhi");
        let (class, messages) = read_body(&body, 9).unwrap();
        assert_eq!((class, messages.collect()), (Class::ShortLived, vec![message]));
        assert_eq!(routing_key(Class::Durable, 1, 4), "durable.0.1.0.0.0.0.0.0.0.0");
        assert_eq!(binding_keys(Class::Durable, 1, 4), ["durable.0.1.#"]);
        assert_eq!(binding_keys(Class::ShortLived, 0, 1), ["short-lived.#"]);
    }

    #[test]
    fn a_newer_body_is_told_from_a_foreign_one() {
        assert_eq!(read_body(b"NZB\x02", 0).unwrap_err(), Unreadable::Newer(2));
        for body in [&b""[..], b"{}", b"NZB\x01", b"NZB\x01\x07"] {
            assert_eq!(read_body(body, 0).unwrap_err(), Unreadable::Foreign);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_key_reaches_exactly_one_queue(hash: u64, ours in 1..=SLOTS, theirs in 1..=40u16) {
            for theirs in [ours.min(40), theirs] {
                let key = routing_key(Class::Durable, partition(hash, ours), ours) + ".";
                let matches = |pattern: &String| key.starts_with(pattern.trim_end_matches('#'));
                let queues: Vec<_> = (0..theirs)
                    .filter(|&queue| binding_keys(Class::Durable, queue, theirs).iter().any(matches))
                    .collect();
                prop_assert_eq!(queues.len(), 1);
                prop_assert!(ours != theirs || queues == [partition(hash, ours)]);
            }
        }

        #[test]
        fn any_body_is_read_within_its_bounds(tail in vec(prop_oneof![0..4u8, 128..133u8], 0..200)) {
            let body = body(Class::Durable, &tail);
            let (_, mut messages) = read_body(&body, 0).unwrap();
            let size: u64 = messages.by_ref().map(|message| message.stored_size()).sum();
            prop_assert_eq!(size as usize + messages.entries.len(), tail.len());
        }
    }
}
