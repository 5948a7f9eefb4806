//! A batch on disk: a header, then the batch's entries.

use bytes::{Buf, BufMut};

pub const MAGIC: [u8; 4] = *b"\xF5NZQ";
pub const HEADER: usize = crate::batch::HEADROOM;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// The sequence number of the first message.
    pub first: u64,
    pub count: u32,
    pub received: i64,
    /// The size and checksum of the entries.
    pub length: u32,
    pub checksum: u32,
}

impl Header {
    /// The sequence number after the last message.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(u64::from(self.count))
    }

    /// The size of the whole record.
    pub fn size(&self) -> u64 {
        HEADER as u64 + u64::from(self.length)
    }

    /// The header of a record that starts at `offset` in its segment.
    pub fn encode(&self, offset: u64) -> [u8; HEADER] {
        let mut bytes = [0; HEADER];
        let (fields, mut tail) = bytes.split_at_mut(HEADER - 4);
        let mut out = &mut fields[..];
        out.put_slice(&MAGIC);
        out.put_u64_le(self.first);
        out.put_u32_le(self.count);
        out.put_i64_le(self.received);
        out.put_u32_le(self.length);
        out.put_u32_le(self.checksum);
        tail.put_u32_le(seal(fields, offset));
        bytes
    }

    pub fn decode(bytes: &[u8], offset: u64) -> Option<Self> {
        let (fields, mut tail) = bytes.get(..HEADER)?.split_at(HEADER - 4);
        let mut rest = fields.strip_prefix(&MAGIC)?;
        (tail.get_u32_le() == seal(fields, offset)).then(|| Self {
            first: rest.get_u64_le(),
            count: rest.get_u32_le(),
            received: rest.get_i64_le(),
            length: rest.get_u32_le(),
            checksum: rest.get_u32_le(),
        })
    }
}

/// Tied to the offset, so that a header quoted in a message is not taken for one during a search past damage.
fn seal(fields: &[u8], offset: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(fields);
    hasher.finalize()
}
