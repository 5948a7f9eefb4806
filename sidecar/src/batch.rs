//! Messages as they were received, many to a buffer. The queue stores these bytes unchanged.
//!
//! An entry is `length: u32 LE | kind: u8 | label length: u8 | label | bytes`, where `length` counts `bytes`. With 128
//! added to `kind`, an [`Origin`] comes before the label: `received: i64 LE | sequence: u64 LE | host length: u8 | host`.

use crate::wire::partial::Frame;

const ENTRY_HEADER: usize = 6;
const HAS_ORIGIN: u8 = 128;
const ORIGIN_HEADER: usize = 17;

/// Kept free in front of the entries, so that the queue writes its header and the batch in one call.
pub const HEADROOM: usize = 36;

/// A batch this large is handed on: big enough to spread the cost of a system call, small enough to stay in cache.
const FULL: usize = 128 * 1024;

/// What a message's bytes are. The numbers are part of the queue's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Syslog in any dialect, without framing. The label is the sender's address; empty means this machine.
    Syslog = 1,
    /// A line of text with no header. The label is its APP-NAME.
    Line = 2,
    /// A V1 envelope in protobuf.
    EnvelopeV1 = 3,
    /// A V2 envelope in protobuf.
    EnvelopeV2 = 4,
}

impl Kind {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Syslog, Self::Line, Self::EnvelopeV1, Self::EnvelopeV2]
            .into_iter()
            .find(|kind| *kind as u8 == byte)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message<'a> {
    pub kind: Kind,
    /// What the source knew that the bytes do not say; see [`Kind`].
    pub label: &'a [u8],
    pub bytes: &'a [u8],
    /// When the first sidecar took it, in Unix nanoseconds.
    pub received: i64,
    /// Set once it has crossed a broker, and for the destinations that identify messages.
    pub origin: Option<Origin<'a>>,
}

/// The sidecar that first took a message, and the message's number in that sidecar's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin<'a> {
    pub host: &'a [u8],
    pub sequence: u64,
}

impl Origin<'_> {
    /// In place of a sequence number: an alert or a loss line, which was never in that queue.
    pub const NOTICE: u64 = u64::MAX;
}

impl Message<'_> {
    /// The room that it takes in a batch.
    pub fn stored_size(&self) -> u64 {
        let origin = self.origin.map_or(0, |origin| ORIGIN_HEADER + origin.host.len());
        (ENTRY_HEADER + origin + self.label.len() + self.bytes.len()) as u64
    }

    /// Appends its entry. Only the first 255 bytes of the label and of the host are kept.
    #[inline(always)]
    pub fn write_entry(&self, out: &mut Vec<u8>) {
        let (label, flag) = (short(self.label), if self.origin.is_some() { HAS_ORIGIN } else { 0 });
        let [a, b, c, d] = (self.bytes.len() as u32).to_le_bytes();
        out.extend_from_slice(&[a, b, c, d, self.kind as u8 | flag, label.len() as u8]);
        if let Some(Origin { host, sequence }) = self.origin {
            out.extend_from_slice(&self.received.to_le_bytes());
            out.extend_from_slice(&sequence.to_le_bytes());
            out.push(short(host).len() as u8);
            out.extend_from_slice(short(host));
        }
        out.extend_from_slice(label);
        out.extend_from_slice(self.bytes);
    }
}

#[inline]
fn short(text: &[u8]) -> &[u8] {
    &text[..text.len().min(usize::from(u8::MAX))]
}

/// A batch being filled. Sources keep one and reuse its memory.
#[derive(Debug, Default, Clone)]
pub struct Batch {
    buffer: Vec<u8>,
    count: u32,
    received: i64,
    /// How many of its messages were cut to the size limit.
    pub cut: u32,
}

impl Batch {
    /// Adds a message. Only the first 255 bytes of `label` are kept.
    #[inline]
    pub fn push(&mut self, kind: Kind, label: &[u8], bytes: &[u8]) {
        self.push_message(&Message { kind, label, bytes, received: 0, origin: None });
    }

    /// Adds a message. Only one with an origin keeps its own receive time.
    #[inline(always)]
    pub fn push_message(&mut self, message: &Message<'_>) {
        if self.count == 0 {
            self.received = now();
            self.buffer.resize(HEADROOM, 0);
        }
        message.write_entry(&mut self.buffer);
        self.count += 1;
    }

    /// Adds a frame, counting it if it was cut.
    #[inline]
    pub fn push_frame(&mut self, kind: Kind, label: &[u8], frame: Frame<'_>) {
        self.push(kind, label, frame.bytes);
        self.cut += u32::from(frame.cut);
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether it is time to hand this batch on even though the source has more.
    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FULL
    }

    /// When its first message was pushed, which stands for all of them.
    pub fn received(&self) -> i64 {
        self.received
    }

    pub fn set_received(&mut self, unix_nanos: i64) {
        self.received = unix_nanos;
    }

    pub fn entries(&self) -> &[u8] {
        self.buffer.get(HEADROOM..).unwrap_or_default()
    }

    /// `header`, then the entries.
    pub fn behind(&mut self, header: [u8; HEADROOM]) -> &[u8] {
        if let Some(headroom) = self.buffer.first_chunk_mut() {
            *headroom = header;
        }
        &self.buffer
    }

    pub fn messages(&self) -> Messages<'_> {
        Messages { entries: self.entries(), received: self.received }
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        (self.count, self.cut) = (0, 0);
    }
}

/// The messages in a run of entries. Ends early at an entry that is not well formed.
#[derive(Debug, Clone)]
pub struct Messages<'a> {
    pub entries: &'a [u8],
    pub received: i64,
}

impl<'a> Iterator for Messages<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        let (&[a, b, c, d, kind, label_length], rest) = self.entries.split_first_chunk::<ENTRY_HEADER>()?;
        let (received, origin, rest) =
            if kind & HAS_ORIGIN == 0 { (self.received, None, rest) } else { split_origin(rest)? };
        let (label, rest) = rest.split_at_checked(usize::from(label_length))?;
        let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
        let kind = Kind::from_byte(kind & !HAS_ORIGIN)?;
        self.entries = rest;
        Some(Message { kind, label, bytes, received, origin })
    }
}

fn split_origin(bytes: &[u8]) -> Option<(i64, Option<Origin<'_>>, &[u8])> {
    let (received, rest) = bytes.split_first_chunk()?;
    let (sequence, rest) = rest.split_first_chunk()?;
    let (host_length, rest) = rest.split_first()?;
    let (host, rest) = rest.split_at_checked(usize::from(*host_length))?;
    Some((
        i64::from_le_bytes(*received),
        Some(Origin { host, sequence: u64::from_le_bytes(*sequence) }),
        rest,
    ))
}

/// The wall clock in Unix nanoseconds.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}
