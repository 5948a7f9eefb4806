//! How far a file has been read, with checksums by which the same content is known under any name or inode.

use std::io;

use memchr::memchr;
use serde::{Deserialize, Serialize};

use super::content::Content;

/// How many bytes before the offset are checked.
pub const MARK: usize = 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Everything before it is in the queue.
    pub offset: u64,
    /// The offset lies in a line whose start has been dealt with.
    pub skipping: bool,
    /// Of the bytes before the offset.
    before: u32,
    /// Of the first line.
    first: u32,
}

impl Position {
    /// The end of what the file holds now.
    pub fn end_of(content: &mut Content) -> io::Result<Self> {
        let (first, offset) = (first_line(content)?, content.length()?);
        let mut buffer = [0; MARK];
        let before = bytes_before(content, offset, &mut buffer)?;
        let skipping = before.last().is_some_and(|&last| last != b'\n');
        Ok(Self { offset, skipping, before: crc32fast::hash(before), first })
    }

    /// Where a read starts so that it takes in the checked bytes, and how many those are.
    pub fn lead(&self) -> (u64, usize) {
        let length = self.offset.min(MARK as u64);
        (self.offset - length, length as usize)
    }

    /// Whether `bytes`, read from [`Self::lead`], start with what was read there before.
    pub fn continues_in(&self, bytes: &[u8]) -> bool {
        bytes.get(..self.lead().1).is_some_and(|before| crc32fast::hash(before) == self.before)
    }

    /// Moves to the end of `bytes`, which were read from [`Self::lead`].
    pub fn advance(&mut self, bytes: &[u8], skipping: bool) {
        let start = self.lead().0;
        if start == 0 {
            self.first = hash_first_line(bytes);
        }
        (self.offset, self.skipping) = (start + bytes.len() as u64, skipping);
        self.before = crc32fast::hash(&bytes[bytes.len().saturating_sub(MARK)..]);
    }

    pub fn fits(&self, content: &mut Content) -> io::Result<bool> {
        Ok(self.continues_in(bytes_before(content, self.offset, &mut [0; MARK])?))
    }

    /// Whether `content` is a copy that was made before the last lines that have been read were written.
    pub fn is_past(&self, content: &mut Content) -> io::Result<bool> {
        Ok(first_line(content)? == self.first && content.length()? < self.offset)
    }
}

/// Whether `copy` holds nothing but the start, or all, of `original`.
pub fn is_copy(copy: &mut Content, original: &mut Content) -> io::Result<bool> {
    let (mut ours, mut theirs) = ([0; MARK], [0; MARK]);
    let start = copy.read_at(0, &mut ours)?;
    Ok(original.read_at(0, &mut theirs)?.starts_with(start) && Position::end_of(copy)?.fits(original)?)
}

fn bytes_before<'b>(content: &mut Content, offset: u64, buffer: &'b mut [u8; MARK]) -> io::Result<&'b [u8]> {
    let length = offset.min(MARK as u64);
    content.read_at(offset - length, &mut buffer[..length as usize])
}

pub fn first_line(content: &mut Content) -> io::Result<u32> {
    Ok(hash_first_line(content.read_at(0, &mut [0; MARK])?))
}

pub fn hash_first_line(bytes: &[u8]) -> u32 {
    let bytes = &bytes[..bytes.len().min(MARK)];
    crc32fast::hash(&bytes[..memchr(b'\n', bytes).unwrap_or(bytes.len())])
}
