//! Reads messages from the queue, filters and formats them.

use std::{io, ops::Range};

use crate::{
    batch::{Message, Origin},
    filter::{self, Filter},
    format::Lines,
    ledger::Reason,
    output::{encoder::Encoder, link::Connector},
    queue::{Class, Cursor, Item},
    settings::{Destination, Share},
};

/// A parcel ends at this many bytes, read or written.
const FULL: usize = 256 * 1024;

/// A run of one log's messages, made ready to send.
#[derive(Debug)]
pub struct Parcel {
    pub class: Class,
    /// The sequence number after the run.
    pub end: u64,
    /// The sequence number behind each line. Messages with none were filtered.
    pub owners: Vec<u64>,
    /// Set if the run has no lines because it is gone.
    pub lost: Option<Reason>,
    /// The run's size in the queue.
    pub stored: u64,
    /// When its last message came, in Unix nanoseconds.
    pub received: i64,
}

impl Parcel {
    pub fn empty(class: Class, end: u64) -> Self {
        Self { class, end, owners: Vec::new(), lost: None, stored: 0, received: 0 }
    }

    pub fn is_full(&self, lines: &Lines) -> bool {
        lines.size().max(self.stored as usize) >= FULL
    }
}

pub struct Packer {
    filter: Filter,
    share: Option<Share>,
    /// One for each endpoint.
    encoders: Vec<Encoder>,
    pub endpoint: usize,
    /// The lines of the last parcel.
    pub lines: Lines,
}

impl Packer {
    pub fn new(destination: &Destination, connectors: &[Connector], hostname: &str) -> Self {
        let endpoints = destination.endpoints.iter().zip(connectors);
        let encoders =
            endpoints.map(|(endpoint, connector)| Encoder::new(endpoint, connector.longest_line(), hostname));
        let (filter, share) = (Filter::new(&destination.filter), destination.share);
        Self { filter, share, encoders: encoders.collect(), endpoint: 0, lines: Lines::default() }
    }

    /// Packs from the start of `range`, up to `limit` messages that have lines.
    pub fn pack(
        &mut self,
        cursor: &mut Cursor,
        class: Class,
        range: Range<u64>,
        limit: usize,
    ) -> io::Result<Parcel> {
        self.lines.clear();
        let (end, is_for_others) = cursor.stretch(class, range.clone());
        if is_for_others {
            return Ok(Parcel::empty(class, end));
        }
        let range = range.start..end;
        let (mut parcel, mut packed) = (Parcel::empty(class, range.start), 0);
        loop {
            let is_first = parcel.end == range.start;
            let lost =
                |to: u64, reason| Parcel { lost: Some(reason), ..Parcel::empty(class, to.min(range.end)) };
            let messages = match cursor.read(class, parcel.end)? {
                Item::Messages(messages) => messages,
                Item::Lost { to, reason } if is_first => return Ok(lost(to, reason)),
                Item::Lost { .. } | Item::End => return Ok(parcel),
            };
            let before = parcel.end;
            parcel.received = messages.received;
            for message in messages {
                if self.takes(&message) {
                    if self.encoders[self.endpoint]
                        .encode(&message, class, parcel.end, &mut self.lines)
                        .is_err()
                    {
                        return Ok(if parcel.end == range.start {
                            lost(parcel.end + 1, Reason::Undecodable)
                        } else {
                            parcel
                        });
                    }
                    packed += usize::from(self.lines.len() > parcel.owners.len());
                    parcel.owners.resize(self.lines.len(), parcel.end);
                }
                parcel.end += 1;
                parcel.stored += message.stored_size();
                if parcel.end == range.end || packed == limit || parcel.is_full(&self.lines) {
                    return Ok(parcel);
                }
            }
            if parcel.end == before {
                // The record has fewer messages than its header says.
                return Ok(if is_first { lost(before + 1, Reason::Damaged) } else { parcel });
            }
        }
    }

    /// Formats one of the sidecar's own lines, which no filter applies to.
    pub fn pack_notice(&mut self, notice: &Message<'_>) {
        self.lines.clear();
        // Only envelopes can fail.
        let _ = self.encoders[self.endpoint].encode(notice, Class::Durable, Origin::NOTICE, &mut self.lines);
    }

    #[inline]
    fn takes(&self, message: &Message<'_>) -> bool {
        let is_ours = |Share { index, of }| filter::source_hash(message) % u64::from(of) == u64::from(index);
        let is_a_collectors_notice =
            || message.origin.is_some_and(|origin| origin.sequence == Origin::NOTICE);
        self.share.is_none_or(is_ours) && (self.filter.keeps(message) || is_a_collectors_notice())
    }
}
