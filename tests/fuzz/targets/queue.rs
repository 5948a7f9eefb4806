//! Writes a queue, damages its files as the input says, and recovers it.
#![no_main]

use std::fs;

use nozzle_sidecar::{
    batch::{Batch, Kind},
    queue::{Class, Fate, Holder, Item, Queue},
    settings::QueueSettings,
};

const BATCHES: u64 = 12;
const BATCH: u64 = 5;

fn text(number: u64) -> Vec<u8> {
    number.to_le_bytes().repeat(1 + number as usize % 9)
}

fn damage(bytes: &mut Vec<u8>, how: u8, at: usize, value: u8) {
    let at = at % (bytes.len() + 1);
    let piece = at..(at + usize::from(value)).min(bytes.len());
    match how % 6 {
        0 => bytes.truncate(at),
        1 => bytes[piece].fill(0),
        2 => drop(bytes.drain(piece)),
        3 => bytes.extend_from_within(piece),
        4 => bytes.insert(at, value),
        _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= value),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (dir, settings) =
        (tempfile::tempdir().unwrap(), QueueSettings { size: 16 * 1024, short_lived: None });
    let open = || {
        let queue = Queue::open(dir.path(), &settings).expect("damage never blocks a start");
        (queue.attach(&[Holder::default()]).remove(0), queue)
    };
    let (cursor, queue) = open();
    for first in (0..BATCHES).map(|batch| batch * BATCH) {
        let mut batch = Batch::default();
        (first..first + BATCH).for_each(|number| batch.push(Kind::Syslog, b"", &text(number)));
        queue.intake().try_send(&mut batch).unwrap();
    }
    queue.close();
    drop((cursor, queue));

    let mut files: Vec<_> =
        fs::read_dir(dir.path().join("queue")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    for &[file, how, high, low, value] in data.as_chunks().0.iter().take(20) {
        let path = &files[usize::from(file) % files.len()];
        let mut bytes = fs::read(path).unwrap();
        damage(&mut bytes, how, usize::from(u16::from_be_bytes([high, low])), value);
        fs::write(path, bytes).unwrap();
    }

    let (mut cursor, queue) = open();
    loop {
        let at = cursor.settled()[Class::Durable];
        let (to, fate) = match cursor.read(Class::Durable, at).unwrap() {
            Item::End => break,
            Item::Lost { to, reason } => (to, Fate::Dropped(reason)),
            Item::Messages(mut messages) => {
                assert_eq!(messages.next().unwrap().bytes, text(at));
                (at + 1, Fate::Delivered(1))
            }
        };
        assert!(to > at);
        cursor.settle(Class::Durable, to, fate);
    }
    let entry = queue.ledger().destinations.remove(0);
    assert_eq!(
        (entry.queued, entry.counts.received),
        (0, entry.counts.delivered + entry.counts.dropped.total())
    );
    queue.close();
});
