//! The queue against a model, on a disk that tears writes, flips bytes, fills up and loses power.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    sync::{Arc, Mutex},
};

use proptest::prelude::*;

use super::{
    Class, Cursor, Fate, Holder, Item, Queue,
    disk::{Disk, File},
    keeper,
};
use crate::{
    batch::{Batch, Kind},
    ledger::{Health, Reason},
    settings::QueueSettings,
};

const CAPACITY: u64 = 32 * 1024;

#[derive(Default, Clone)]
struct Contents {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    name_synced: bool,
}

#[derive(Default)]
struct Platter {
    files: BTreeMap<String, Contents>,
    /// Bytes that files may still grow by, when the disk is nearly full.
    free: Option<usize>,
    /// The process dies this many bytes into its next write to a segment.
    dies_after: Option<usize>,
    dead: bool,
    sync_fails: bool,
}

#[derive(Default, Clone)]
struct FakeDisk(Arc<Mutex<Platter>>);

struct FakeFile(FakeDisk, String);

impl FakeDisk {
    fn with<T>(&self, act: impl FnOnce(&mut Platter) -> io::Result<T>) -> io::Result<T> {
        let mut platter = self.0.lock().unwrap();
        if platter.dead { Err(ErrorKind::Other.into()) } else { act(&mut platter) }
    }
}

impl Platter {
    fn file(&mut self, name: &str) -> io::Result<&mut Contents> {
        self.files.get_mut(name).ok_or(ErrorKind::NotFound.into())
    }
}

impl Disk for FakeDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        self.with(|p| {
            Ok(p.files.iter().map(|(name, file)| (name.clone(), file.bytes.len() as u64)).collect())
        })
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.with(|p| p.file(name).map(drop))?;
        Ok(Arc::new(FakeFile(self.clone(), name.into())))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.with(|p| Ok(p.files.entry(name.into()).or_default().bytes.len()))?;
        self.open(name)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.with(|p| {
            let size = p.file(name)?.bytes.len();
            p.free = p.free.map(|free| free + size);
            p.files.remove(name);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.with(|p| {
            p.files.values_mut().for_each(|file| file.name_synced = true);
            Ok(())
        })
    }

    fn spare(&self) -> io::Result<i64> {
        Ok(i64::MAX)
    }
}

impl File for FakeFile {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.with(|p| {
            io::Read::read_exact(&mut p.file(&self.1)?.bytes.get(offset as usize..).unwrap_or(&[]), buffer)
        })
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.with(|p| {
            let (start, size) = (offset as usize, p.file(&self.1)?.bytes.len());
            let torn = p.dies_after.take_if(|_| self.1.ends_with("segment"));
            let room = p.free.map_or(usize::MAX, |free| (size + free).saturating_sub(start));
            let length = bytes.len().min(room).min(torn.unwrap_or(usize::MAX));
            let grown = size.max(start + length);
            let file = &mut p.file(&self.1)?.bytes;
            file.resize(grown, 0);
            file[start..start + length].copy_from_slice(&bytes[..length]);
            p.free = p.free.map(|free| free.saturating_sub(grown - size));
            p.dead = torn.is_some();
            if length < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.with(|p| p.file(&self.1).map(|file| file.bytes.truncate(size as usize)))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.with(|p| {
            if p.sync_fails && self.1.ends_with("segment") {
                return Err(ErrorKind::Other.into());
            }
            p.file(&self.1).map(|file| file.synced = file.bytes.clone())
        })
    }
}

#[derive(Debug, Clone)]
enum Action {
    Send {
        count: usize,
        size: usize,
        can_wait: bool,
    },
    Deliver {
        destination: usize,
        count: usize,
    },
    Sync,
    Checkpoint,
    Restart,
    Kill,
    TornWrite(usize),
    /// Keeps this many bytes of each segment's unsynced tail.
    PowerCut(usize),
    FlipByte {
        file: usize,
        at: usize,
    },
    FullDisk(Option<usize>),
    FailingSync(bool),
    Health {
        destination: usize,
        up: bool,
    },
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        24 => (1..12usize, 8..400usize, any::<bool>()).prop_map(|(count, size, can_wait)| Action::Send { count, size, can_wait }),
        12 => (0..2usize, 1..40usize).prop_map(|(destination, count)| Action::Deliver { destination, count }),
        4 => Just(Action::Sync),
        4 => Just(Action::Checkpoint),
        1 => Just(Action::Restart),
        1 => Just(Action::Kill),
        1 => (0..200usize).prop_map(Action::TornWrite),
        1 => (0..900usize).prop_map(Action::PowerCut),
        1 => (any::<usize>(), any::<usize>()).prop_map(|(file, at)| Action::FlipByte { file, at }),
        2 => prop::option::weighted(0.4, 0..3000usize).prop_map(Action::FullDisk),
        1 => prop::bool::weighted(0.3).prop_map(Action::FailingSync),
        3 => (0..2usize, any::<bool>()).prop_map(|(destination, up)| Action::Health { destination, up }),
    ]
}

fn text(id: u64, size: usize) -> Vec<u8> {
    id.to_le_bytes().into_iter().cycle().take(size).collect()
}

/// The queue, and what must be true of it.
struct World {
    disk: FakeDisk,
    queue: Queue,
    cursors: Vec<Cursor>,
    next_id: u64,
    /// Each message that the queue took, by id, with its sequence number and its size.
    accepted: BTreeMap<u64, (u64, usize)>,
    /// Messages whose receipt has been honoured.
    acknowledged: BTreeSet<u64>,
    /// Messages that damage or a power cut may have taken.
    excused: BTreeSet<u64>,
    seen: [BTreeSet<u64>; 2],
    /// The last id delivered since the last crash.
    last: [Option<u64>; 2],
    was_down: [bool; 2],
    crashed: bool,
}

fn holders(names: &[&str]) -> Vec<Holder> {
    names.iter().map(|&name| Holder { name: name.into(), ..Holder::default() }).collect()
}

fn open(disk: &FakeDisk, holders: &[Holder]) -> (Queue, Vec<Cursor>) {
    let queue =
        Queue::on(Arc::new(disk.clone()), &QueueSettings { size: CAPACITY, short_lived: None }).unwrap();
    let cursors = queue.attach(holders);
    (queue, cursors)
}

impl World {
    fn new() -> Self {
        let disk = FakeDisk::default();
        let (queue, cursors) = open(&disk, &holders(&["a", "b"]));
        let (accepted, acknowledged, excused, seen, last, was_down) = Default::default();
        Self {
            disk,
            queue,
            cursors,
            next_id: 0,
            accepted,
            acknowledged,
            excused,
            seen,
            last,
            was_down,
            crashed: false,
        }
    }

    fn platter(&self) -> std::sync::MutexGuard<'_, Platter> {
        self.disk.0.lock().unwrap()
    }

    fn reopen(&mut self, crash: bool) {
        self.platter().dead = false;
        self.platter().dies_after = None;
        (self.queue, self.cursors) = open(&self.disk, &holders(&["a", "b"]));
        if crash {
            (self.crashed, self.last) = (true, [None; 2]);
        }
    }

    fn send(&mut self, count: usize, size: usize, can_wait: bool) {
        let (mut batch, first) = (Batch::default(), self.cursors[0].head()[0]);
        (0..count as u64).for_each(|n| batch.push(Kind::Syslog, b"", &text(self.next_id + n, size)));
        if can_wait {
            self.queue.intake().try_send(&mut batch);
        } else {
            self.queue.intake().send_or_drop(&mut batch);
        }
        if self.cursors[0].head()[0] > first {
            self.accepted.extend((0..count as u64).map(|n| (self.next_id + n, (first + n, size))));
        }
        if batch.is_empty() || self.platter().dead {
            self.next_id += count as u64;
        }
    }

    fn deliver(&mut self, destination: usize, count: usize) {
        let cursor = &mut self.cursors[destination];
        for _ in 0..count {
            let at = cursor.settled()[0];
            let (to, fate) = match cursor.read(Class::Durable, at).unwrap() {
                Item::End => break,
                Item::Lost { to, reason } => {
                    assert!(reason == Reason::Damaged || self.was_down[destination], "evicted while up");
                    (to, Fate::Dropped(reason))
                }
                Item::Messages(mut messages) => {
                    let bytes = messages.next().unwrap().bytes;
                    let id = u64::from_le_bytes(bytes[..8].try_into().unwrap());
                    assert_eq!(bytes, text(id, self.accepted[&id].1), "a message changed");
                    assert!(self.last[destination].replace(id) < Some(id), "out of order, or twice");
                    self.seen[destination].insert(id);
                    (at + 1, Fate::Delivered(1))
                }
            };
            assert!(to > at);
            cursor.settle(Class::Durable, to, fate);
            cursor.release(cursor.settled());
        }
    }

    fn sync(&mut self) {
        keeper::sync_messages(&self.queue.shared);
        let synced = *self.queue.shared.synced.borrow();
        let covered = self
            .accepted
            .iter()
            .filter(|(id, (sequence, _))| *sequence < synced && !self.excused.contains(id));
        self.acknowledged.extend(covered.map(|(id, _)| id));
    }

    fn flip(&mut self, file: usize, at: usize) {
        let mut platter = self.disk.0.lock().unwrap();
        let count = platter.files.len();
        let (name, contents) = platter.files.iter_mut().nth(file % count).unwrap();
        let Some(at) = at.checked_rem(contents.bytes.len()) else { return };
        // Only the one record that holds the byte may be lost.
        let mut offset = 0;
        while let Some(header) = contents
            .synced
            .get(offset..)
            .and_then(|b| super::record::Header::decode(b, offset as u64))
            .or_else(|| super::record::Header::decode(contents.bytes.get(offset..)?, offset as u64))
        {
            offset += header.size() as usize;
            if offset > at {
                let hit = self
                    .accepted
                    .iter()
                    .filter(|(_, (sequence, _))| (header.first..header.end()).contains(sequence));
                self.excused.extend(hit.map(|(id, _)| id));
                break;
            }
        }
        if offset > at || name.starts_with("state") && at % 2 == 0 && !self.crashed {
            self.crashed |= name.starts_with("state");
            contents.bytes[at] ^= 0x55;
        }
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Send { count, size, can_wait } => self.send(count, size, can_wait),
            Action::Deliver { destination, count } => self.deliver(destination, count),
            Action::Sync => self.sync(),
            Action::Checkpoint => keeper::checkpoint(&self.queue.shared),
            Action::Restart => {
                keeper::checkpoint(&self.queue.shared);
                self.sync();
                self.reopen(false);
            }
            Action::Kill => self.reopen(true),
            Action::TornWrite(after) => {
                self.platter().dies_after = Some(after);
                self.send(3, 100, true);
                self.reopen(true);
            }
            Action::PowerCut(kept) => {
                self.excused.extend(self.accepted.keys().filter(|id| !self.acknowledged.contains(id)));
                self.platter().files.retain(|name, file| {
                    if name.ends_with("segment") {
                        file.bytes.truncate(file.synced.len() + kept);
                    } else {
                        file.bytes = file.synced.clone();
                    }
                    file.name_synced
                });
                self.reopen(true);
            }
            Action::FlipByte { file, at } => self.flip(file, at),
            Action::FullDisk(free) => self.platter().free = free,
            Action::FailingSync(fails) => self.platter().sync_fails = fails,
            Action::Health { destination, up } => {
                self.was_down[destination] |= !up;
                self.cursors[destination].set_health(if up { Health::Up } else { Health::Down });
            }
        }
        for entry in self.queue.ledger().destinations {
            let counts = &entry.counts;
            assert_eq!(counts.received, counts.delivered + entry.queued + counts.dropped.total(), "{entry}");
        }
        let platter = self.platter();
        let segments = platter.files.iter().filter(|(name, _)| name.ends_with("segment"));
        assert!(segments.map(|(_, file)| file.bytes.len() as u64).sum::<u64>() <= CAPACITY);
    }

    fn finish(mut self) {
        self.apply(Action::FullDisk(None));
        for destination in 0..2 {
            self.deliver(destination, usize::MAX);
            let entry = &self.queue.ledger().destinations[destination];
            let (seen, dropped) = (&self.seen[destination], &entry.counts.dropped);
            let owed =
                self.accepted.keys().filter(|id| !seen.contains(id) && !self.excused.contains(id)).count();
            assert_eq!(entry.queued, 0);
            assert!(
                owed == 0 || self.was_down[destination],
                "{owed} accepted messages never arrived: {entry}"
            );
            assert!(owed as u64 <= dropped.total(), "{owed} messages went uncounted: {entry}");
            if !self.crashed {
                assert_eq!(entry.counts.received, self.next_id);
                assert_eq!(entry.counts.delivered, seen.len() as u64);
            }
        }
        let before = self.accepted.len();
        self.send(1, 8, true);
        assert_eq!(self.accepted.len(), before + 1, "a drained queue takes messages");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn keeps_its_promises_whatever_the_disk_does(actions in prop::collection::vec(action(), 1..150)) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.apply(action));
        world.finish();
    }

    #[test]
    fn counts_exactly_when_nothing_crashes(actions in prop::collection::vec(action(), 1..150)) {
        let mut world = World::new();
        let calm = |action: &Action| !matches!(action, Action::Kill | Action::TornWrite(_) | Action::PowerCut(_));
        actions.into_iter().filter(calm).for_each(|action| world.apply(action));
        world.finish();
    }
}

/// Two destinations with backlogs of 10 and 4, reopened under other names. Gives the new backlogs.
fn backlogs_after(change: impl Fn(&FakeDisk) -> Queue) -> Vec<u64> {
    let mut world = World::new();
    world.send(10, 8, true);
    world.deliver(1, 6);
    keeper::checkpoint(&world.queue.shared);
    change(&world.disk).ledger().destinations.iter().map(|entry| entry.queued).collect()
}

#[test]
fn a_backlog_follows_its_destination_through_changes_of_settings() {
    let renamed = |names: &'static [&str]| backlogs_after(|disk| open(disk, &holders(names)).0);
    assert_eq!(renamed(&["b", "a"]), [4, 10]);
    assert_eq!(renamed(&["c", "b"]), [10, 4]);
    assert_eq!(renamed(&["c", "d"]), [10, 10]);
    assert_eq!(renamed(&["c"]), [10]);
    assert_eq!(renamed(&["a", "b", "c"]), [10, 4, 0]);
}

#[test]
fn a_removed_destination_finds_its_backlog_when_it_returns() {
    let backlogs = backlogs_after(|disk| {
        let (queue, cursors) = open(disk, &holders(&["b"]));
        cursors[0].settle(Class::Durable, 10, Fate::Delivered(4));
        cursors[0].release([10, 0]);
        keeper::checkpoint(&queue.shared);
        open(disk, &holders(&["a", "b"])).0
    });
    assert_eq!(backlogs, [10, 0]);
}

#[test]
fn without_its_state_the_queue_sends_all_that_is_on_disk() {
    let backlogs = backlogs_after(|disk| {
        disk.0.lock().unwrap().files.retain(|name, _| name.ends_with("segment"));
        open(disk, &holders(&["a", "b"])).0
    });
    assert_eq!(backlogs, [10, 10]);
}

#[test]
fn a_destination_that_is_waited_for_is_never_evicted() {
    for wait in [false, true] {
        let mut world = World::new();
        let holders = [Holder { name: "a".into(), wait, shares: false }, holders(&["b"]).remove(0)];
        world.cursors = world.queue.attach(&holders);
        world.apply(Action::Health { destination: 0, up: false });
        world.apply(Action::Health { destination: 1, up: true });
        for _ in 0..50 {
            world.send(10, 200, true);
            world.deliver(1, 10);
        }
        world.deliver(0, usize::MAX);
        let evicted = world.queue.ledger().destinations[0].counts.dropped.get(Reason::Evicted);
        assert_eq!((evicted == 0, world.seen[1].len() < 500), (wait, wait));
        assert_eq!(world.seen[0].len() as u64 + evicted, world.next_id);
    }
}
