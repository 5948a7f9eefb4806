//! Finds records in a segment, stepping over damage.

use std::io::{self, ErrorKind};

use nix::errno::Errno;

use super::{
    disk::Disk,
    log::{Extent, SegmentName},
    record::{HEADER, Header, MAGIC},
};
use crate::{batch::Messages, ledger::Reason};

/// Small records are read this many bytes at a time.
const CHUNK: usize = 64 * 1024;

/// What a log holds at a sequence number.
#[derive(Debug)]
pub enum Item<'a> {
    /// The messages from that number to the end of their batch.
    Messages(Messages<'a>),
    /// The messages from that number up to `to` are gone.
    Lost { to: u64, reason: Reason },
    /// Nothing yet.
    End,
}

/// A place in one segment, with the bytes around it. It keeps no file open, so a deleted segment's space is free.
#[derive(Default)]
pub struct Reader {
    segment: Option<SegmentName>,
    offset: u64,
    /// Messages below this number lie before `offset`.
    passed: u64,
    /// The record at `offset`, once its checksum has been verified.
    current: Option<Header>,
    buffer: Vec<u8>,
    buffered: std::ops::Range<u64>,
}

impl Reader {
    /// Moves to the record that holds `sequence`. If there is none, gives the number at which messages resume.
    /// An error is one that may pass, such as a lack of descriptors.
    pub fn seek(&mut self, disk: &dyn Disk, extent: &Extent, sequence: u64) -> io::Result<Option<u64>> {
        if self.segment != Some(extent.name) || sequence < self.passed {
            let buffer = std::mem::take(&mut self.buffer);
            *self = Self { segment: Some(extent.name), buffer, ..Self::default() };
        }
        match self.find(disk, extent, sequence) {
            Err(error) if is_damage(&error) => {
                (self.offset, self.passed, self.current) = (extent.size, extent.end, None);
                Ok(Some(extent.end))
            }
            result => result,
        }
    }

    pub fn holds(&self, sequence: u64) -> bool {
        self.current.is_some_and(|header| (header.first..header.end()).contains(&sequence))
    }

    /// The current record's messages from `sequence` on, and the number after them.
    pub fn messages(&self, sequence: u64) -> Option<(Messages<'_>, u64)> {
        let header = self.current?;
        let entries = &self.bytes()[HEADER..header.size() as usize];
        let mut messages = Messages { entries, received: header.received };
        messages.by_ref().take(sequence.checked_sub(header.first)? as usize).for_each(drop);
        Some((messages, header.end()))
    }

    fn find(&mut self, disk: &dyn Disk, extent: &Extent, sequence: u64) -> io::Result<Option<u64>> {
        self.current = None;
        while let Some(header) = self.header(disk, extent)? {
            if header.first > sequence {
                return Ok(Some(header.first.min(extent.end)));
            }
            if header.end() > sequence && self.load(disk, extent, header.size())? {
                let entries = &self.bytes()[HEADER..header.size() as usize];
                if crc32fast::hash(entries) == header.checksum {
                    self.current = Some(header);
                    return Ok(None);
                }
            }
            self.pass(&header);
        }
        Ok(Some(extent.end))
    }

    /// Steps past the current record if `sequence` is beyond it, which spares reading its header again.
    pub fn leave(&mut self, sequence: u64) {
        if let Some(header) = self.current.take_if(|header| header.end() <= sequence) {
            self.pass(&header);
        }
    }

    fn pass(&mut self, header: &Header) {
        self.offset += header.size();
        self.passed = header.end();
    }

    /// The first sound header at or after `offset`.
    fn header(&mut self, disk: &dyn Disk, extent: &Extent) -> io::Result<Option<Header>> {
        while self.load(disk, extent, HEADER as u64)? {
            let bytes = self.bytes();
            if let Some(header) = Header::decode(bytes, self.offset) {
                return Ok(Some(header));
            }
            let skip =
                memchr::memmem::find(&bytes[1..], &MAGIC).map_or(bytes.len() - MAGIC.len(), |at| at + 1);
            self.offset += skip as u64;
        }
        Ok(None)
    }

    /// Buffers at least `need` bytes from `offset`, or says that the segment is too short.
    fn load(&mut self, disk: &dyn Disk, extent: &Extent, need: u64) -> io::Result<bool> {
        if self.offset + need > extent.size {
            return Ok(false);
        }
        if self.offset < self.buffered.start || self.offset + need > self.buffered.end {
            let kept = if self.buffered.contains(&self.offset) { self.bytes().len() } else { 0 };
            let length = (need as usize + HEADER).max(CHUNK).min((extent.size - self.offset) as usize);
            let end = (self.buffered.end - self.buffered.start) as usize;
            self.buffer.copy_within(end - kept..end, 0);
            self.buffer.resize(self.buffer.len().max(length), 0);
            self.buffered = self.offset..self.offset + kept as u64;
            extent.open(disk)?.read(&mut self.buffer[kept..length], self.buffered.end)?;
            self.buffered.end = self.offset + length as u64;
        }
        Ok(true)
    }

    /// What is buffered from `offset` on.
    fn bytes(&self) -> &[u8] {
        let start = self.buffered.start;
        &self.buffer[(self.offset - start) as usize..(self.buffered.end - start) as usize]
    }
}

fn is_damage(error: &io::Error) -> bool {
    let unreadable = [Errno::EIO, Errno::EBADMSG, Errno::EUCLEAN, Errno::EISDIR];
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof)
        || error.raw_os_error().is_some_and(|code| unreadable.contains(&Errno::from_raw(code)))
}

/// The sequence number after a segment's last sound header. A torn record counts, so its loss is measured.
pub fn last_sequence(disk: &dyn Disk, extent: &Extent) -> io::Result<u64> {
    let mut reader = Reader { passed: extent.name.first, ..Reader::default() };
    loop {
        match reader.header(disk, extent) {
            Ok(Some(header)) => reader.pass(&header),
            Err(error) if !is_damage(&error) => return Err(error),
            _ => return Ok(reader.passed),
        }
    }
}

/// When the first message at or after `sequence` in this segment was received, in Unix nanoseconds.
pub fn received(disk: &dyn Disk, extent: &Extent, sequence: u64) -> Option<i64> {
    let mut reader = Reader::default();
    loop {
        let header = reader.header(disk, extent).ok()??;
        if header.end() > sequence {
            return Some(header.received);
        }
        reader.pass(&header);
    }
}
