//! One class's log: a run of segment files, written at the end and deleted from the front.

use std::{collections::VecDeque, io, sync::Arc};

use anyhow::bail;

use super::{
    Class,
    disk::{Disk, File},
    reader,
    record::{HEADER, Header},
};
use crate::{batch::Batch, ledger::Reason};

const SUFFIX: &str = "v1.segment";
const LARGEST_SEGMENT: u64 = 8 << 20;

/// Room that the log takes even from a disk's reserve, so that a healthy destination still gets its messages.
const LEAST_CAPACITY: u64 = 1 << 20;

pub struct Log {
    class: Class,
    disk: Arc<dyn Disk>,
    segments: VecDeque<Segment>,
    /// Whether the last segment takes more records.
    open: bool,
    setting: u64,
    pub capacity: u64,
    pub used: u64,
    /// The next sequence number.
    pub head: u64,
    /// What is missing below this number was evicted, not damaged.
    pub evicted: u64,
}

struct Segment {
    first: u64,
    size: u64,
    /// Kept while the segment is open or has unsynced records.
    file: Option<Arc<dyn File>>,
    synced_size: u64,
    /// The kernel forgets a failed write-back, so a later sync that succeeds proves nothing.
    sync_failed: bool,
}

/// A segment as a reader sees it at one moment.
#[derive(Clone)]
pub struct Extent {
    pub name: SegmentName,
    /// The sequence number after its last message.
    pub end: u64,
    pub size: u64,
    file: Option<Arc<dyn File>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SegmentName {
    class: Class,
    pub first: u64,
}

impl std::fmt::Display for SegmentName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:020}.{SUFFIX}", prefix(self.class), self.first)
    }
}

fn prefix(class: Class) -> &'static str {
    ["durable-", "short-lived-"][class]
}

impl Extent {
    pub fn open(&self, disk: &dyn Disk) -> io::Result<Arc<dyn File>> {
        self.file.clone().map_or_else(|| disk.open(&self.name.to_string()), Ok)
    }
}

pub enum Located {
    In(Extent),
    Missing { to: u64 },
    End,
}

impl Log {
    /// Finds the segments and the end of the last. Nothing is written to them again, so a torn record stays as it is.
    pub fn recover(disk: Arc<dyn Disk>, class: Class, setting: u64, saved_head: u64) -> anyhow::Result<Self> {
        let mut segments = Vec::new();
        for (name, size) in disk.list()? {
            let Some((number, suffix)) =
                name.strip_prefix(prefix(class)).and_then(|rest| rest.split_once('.'))
            else {
                continue;
            };
            match number.parse() {
                Ok(first) if suffix == SUFFIX => {
                    // The last process may have been killed before it synced.
                    segments.push(Segment { first, size, file: None, synced_size: 0, sync_failed: false });
                }
                Ok(_) if suffix.ends_with(".segment") => {
                    bail!(
                        "{name} was written by a newer nozzle-sidecar; upgrade, or choose another --data-dir"
                    )
                }
                _ => {}
            }
        }
        segments.sort_by_key(|segment| segment.first);
        let used = segments.iter().map(|segment| segment.size).sum();
        let segments = segments.into();
        let mut log = Self {
            class,
            disk,
            segments,
            open: false,
            setting,
            capacity: setting,
            used,
            head: saved_head,
            evicted: 0,
        };
        if let Some(last) = log.segments.len().checked_sub(1).map(|index| log.extent(index)) {
            log.head = saved_head.max(reader::last_sequence(&*log.disk, &last)?);
            if log.head == last.name.first {
                log.discard_last();
            }
        }
        log.measure();
        Ok(log)
    }

    /// The oldest sequence number still on disk.
    pub fn first(&self) -> u64 {
        self.segments.front().map_or(self.head, |segment| segment.first)
    }

    /// The sequence number after the oldest segment.
    pub fn oldest_end(&self) -> Option<u64> {
        (!self.segments.is_empty()).then(|| self.end_of(0))
    }

    /// Whether everything in the oldest segment is below `sequence` and nothing more will be added to it.
    pub fn is_spent_below(&self, sequence: u64) -> bool {
        self.oldest_end().is_some_and(|end| end <= sequence) && !(self.open && self.segments.len() == 1)
    }

    pub fn locate(&self, sequence: u64) -> Located {
        if sequence >= self.head {
            return Located::End;
        }
        match self.segments.partition_point(|segment| segment.first <= sequence) {
            0 if sequence < self.evicted => Located::Missing { to: self.evicted },
            0 => Located::Missing { to: self.first() },
            after => Located::In(self.extent(after - 1)),
        }
    }

    pub fn why_missing(&self, sequence: u64) -> Reason {
        if sequence < self.evicted { Reason::Evicted } else { Reason::Damaged }
    }

    /// The bytes from `sequence` on, taking the messages of its own segment to be of one size.
    pub fn bytes_from(&self, sequence: u64) -> u64 {
        let share = |(index, segment): (usize, &Segment)| {
            let end = self.end_of(index);
            let ahead = end.saturating_sub(sequence.max(segment.first));
            (u128::from(segment.size) * u128::from(ahead) / u128::from((end - segment.first).max(1))) as u64
        };
        self.segments.iter().enumerate().map(share).sum()
    }

    /// Lowers the capacity to what the disk can spare, or raises it again.
    pub fn measure(&mut self) {
        let available = self.used.saturating_add_signed(self.disk.spare().unwrap_or(i64::MAX));
        self.capacity = self.setting.min(available.max(LEAST_CAPACITY));
    }

    /// Adds a record. After an error the log is as it was.
    pub fn append(&mut self, batch: &mut Batch) -> io::Result<()> {
        let (file, offset) = self.tail()?;
        let header = Header {
            first: self.head,
            count: batch.count(),
            received: batch.received(),
            length: batch.entries().len() as u32,
            checksum: crc32fast::hash(batch.entries()),
        };
        if let Err(error) = file.write(batch.behind(header.encode(offset)), offset) {
            // If this fails too, the torn record is skipped when it is read.
            let _ = file.truncate(offset);
            self.open = false;
            if offset == 0 {
                self.discard_last();
            }
            return Err(error);
        }
        if let Some(segment) = self.segments.back_mut() {
            segment.size += header.size();
        }
        self.used += header.size();
        self.head = header.end();
        Ok(())
    }

    pub fn size_of(batch: &Batch) -> u64 {
        (HEADER + batch.entries().len()) as u64
    }

    /// Forgets the oldest segment and names the file, which the caller deletes.
    pub fn take_oldest(&mut self) -> Option<SegmentName> {
        let segment = self.segments.pop_front()?;
        self.used -= segment.size;
        self.open &= !self.segments.is_empty();
        Some(SegmentName { class: self.class, first: segment.first })
    }

    /// The segments that have records to sync.
    pub fn unsynced(&self) -> Vec<Extent> {
        let indexes =
            self.segments.iter().enumerate().filter(|(_, segment)| segment.synced_size < segment.size);
        indexes.map(|(index, _)| self.extent(index)).collect()
    }

    pub fn mark_synced(&mut self, extent: &Extent, succeeded: bool) {
        let Ok(index) = self.segments.binary_search_by_key(&extent.name.first, |segment| segment.first)
        else {
            return;
        };
        let last = index + 1 == self.segments.len();
        self.open &= succeeded || !last;
        let segment = &mut self.segments[index];
        segment.synced_size = extent.size;
        segment.sync_failed |= !succeeded;
        if segment.synced_size == segment.size && !(last && self.open) {
            segment.file = None;
        }
    }

    /// Where the oldest segment that could not be synced starts.
    pub fn first_unsyncable(&self) -> Option<u64> {
        self.segments.iter().find(|segment| segment.sync_failed).map(|segment| segment.first)
    }

    /// The file and offset for the next record, in a new segment if the last is closed or full.
    fn tail(&mut self) -> io::Result<(Arc<dyn File>, u64)> {
        // Space comes back a segment at a time, so a small queue has small segments.
        let full = (self.capacity / 16).min(LARGEST_SEGMENT);
        if let Some(Segment { file: kept @ Some(_), size, synced_size, .. }) = self.segments.back_mut() {
            match kept {
                Some(file) if self.open && *size < full => return Ok((Arc::clone(file), *size)),
                _ if *synced_size == *size || self.class == Class::ShortLived => *kept = None,
                _ => {}
            }
        }
        self.open = false;
        self.measure();
        let file = self.disk.create(&SegmentName { class: self.class, first: self.head }.to_string())?;
        let kept = Some(Arc::clone(&file));
        self.segments.push_back(Segment {
            first: self.head,
            size: 0,
            file: kept,
            synced_size: 0,
            sync_failed: false,
        });
        self.open = true;
        Ok((file, 0))
    }

    /// Removes a last segment that holds no message, whose name the next one needs.
    fn discard_last(&mut self) {
        if let Some(segment) = self.segments.pop_back() {
            self.used -= segment.size;
            // If it stays, the next segment overwrites it.
            let _ = self.disk.remove(&SegmentName { class: self.class, first: segment.first }.to_string());
        }
    }

    fn end_of(&self, index: usize) -> u64 {
        self.segments.get(index + 1).map_or(self.head, |next| next.first)
    }

    fn extent(&self, index: usize) -> Extent {
        let Segment { first, size, file, .. } = &self.segments[index];
        let name = SegmentName { class: self.class, first: *first };
        Extent { name, end: self.end_of(index), size: *size, file: file.clone() }
    }
}
