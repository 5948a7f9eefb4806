//! One pass over an envelope that checks its framing and notes where its parts lie.

use super::v1::EventType;
use super::wire::{self, Value};
use super::{DecodeError, Encoding, Kind};

#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    #[inline]
    fn extend(&mut self, start: u32, end: u32) {
        *self = Self { start: if self.end == 0 { start } else { self.start }, end };
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub encoding: Encoding,
    pub kind: Kind,
    /// As a V1 envelope declares it.
    pub event_type: Option<EventType>,
    pub has_deprecated_tags: bool,
    pub timestamp: i64,
    /// V1: origin, deployment, job, index, ip. V2: source id, instance id.
    pub strings: [Span; 5],
    pub payload: Span,
    /// From the first tag to the last; other fields may lie between.
    pub tags: Span,
}

impl Layout {
    #[inline]
    pub fn read(encoding: Encoding, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut layout = Self {
            encoding,
            kind: Kind::Empty,
            event_type: None,
            has_deprecated_tags: false,
            timestamp: 0,
            strings: Default::default(),
            payload: Span::default(),
            tags: Span::default(),
        };
        let length = u32::try_from(bytes.len()).map_err(|_| DecodeError(encoding))?;
        let whole = match encoding {
            Encoding::V1 => layout.read_v1(bytes, length),
            Encoding::V2 => layout.read_v2(bytes, length),
        };
        if whole && wire::is_whole(layout.payload.of(bytes)) {
            Ok(layout)
        } else {
            Err(DecodeError(encoding))
        }
    }

    #[inline(always)]
    fn read_v1(&mut self, bytes: &[u8], length: u32) -> bool {
        let mut event_type = None;
        let mut payloads = [Span::default(); 6];
        let mut fields = wire::fields(bytes);
        let mut end = 0;
        while let Some(field) = fields.next() {
            let start = std::mem::replace(&mut end, length - fields.rest.len() as u32);
            let span = |content: &[u8]| Span { start: end - content.len() as u32, end };
            match field {
                (17, Value::Bytes(tag)) if wire::pair(tag).is_none() => return false,
                (17, Value::Bytes(_)) => {
                    fields.skip_short_pairs([0x8a, 0x01]);
                    end = length - fields.rest.len() as u32;
                    self.tags.extend(start, end);
                }
                (1, Value::Bytes(text)) => self.strings[0] = span(text),
                (number @ 13..=16, Value::Bytes(text)) => self.strings[number as usize - 12] = span(text),
                (number @ 7..=12, Value::Bytes(payload)) => payloads[number as usize - 7] = span(payload),
                (2, Value::Varint(number)) => event_type = Some(number),
                (6, Value::Varint(number)) => self.timestamp = number as i64,
                _ => {}
            }
        }
        self.event_type = event_type.and_then(EventType::from_number);
        if let Some(declared) = self.event_type {
            self.payload = payloads[declared as usize - EventType::HttpStartStop as usize];
            if self.payload.end != 0 {
                self.kind = declared.kind();
            }
        }
        fields.rest.is_empty() && event_type.is_some()
    }

    #[inline(always)]
    fn read_v2(&mut self, bytes: &[u8], length: u32) -> bool {
        let mut fields = wire::fields(bytes);
        let mut end = 0;
        while let Some(field) = fields.next() {
            let start = std::mem::replace(&mut end, length - fields.rest.len() as u32);
            let span = |content: &[u8]| Span { start: end - content.len() as u32, end };
            match field {
                (3 | 9, Value::Bytes(tag)) if wire::pair(tag).is_none() => return false,
                (9, Value::Bytes(_)) => {
                    fields.skip_short_pairs([0x4a]);
                    end = length - fields.rest.len() as u32;
                    self.tags.extend(start, end);
                }
                (3, Value::Bytes(_)) => self.has_deprecated_tags = true,
                (1, Value::Varint(number)) => self.timestamp = number as i64,
                (2, Value::Bytes(text)) => self.strings[0] = span(text),
                (8, Value::Bytes(text)) => self.strings[1] = span(text),
                (4, Value::Bytes(payload)) => (self.kind, self.payload) = (Kind::Log, span(payload)),
                (5, Value::Bytes(payload)) => (self.kind, self.payload) = (Kind::Counter, span(payload)),
                (6, Value::Bytes(payload)) => (self.kind, self.payload) = (Kind::Gauge, span(payload)),
                (7, Value::Bytes(payload)) => (self.kind, self.payload) = (Kind::Timer, span(payload)),
                (10, Value::Bytes(payload)) => (self.kind, self.payload) = (Kind::Event, span(payload)),
                _ => {}
            }
        }
        fields.rest.is_empty()
    }
}
