//! WebSocket messages out of a byte stream, read in place.
//!
//! The one form of frame that the Firehose sends is recognised directly, and tungstenite parses any other.
//! Its parser alone took a ninth of the CPU that an envelope costs, and its message loop takes more.

use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::{End, MAX_MESSAGE, too_large};
use crate::error::printable;

const BUFFER_SIZE: usize = 128 << 10;
const MAX_CONTROL_PAYLOAD: usize = 125;

#[derive(Debug, PartialEq)]
pub(super) enum Message<'a> {
    Data(&'a [u8]),
    Ping(&'a [u8]),
}

pub(super) struct Frames {
    buffer: Vec<u8>,
    filled: usize,
    /// The start of a message that is in several frames.
    fragments: Option<Vec<u8>>,
}

impl Frames {
    pub fn new() -> Self {
        Self { buffer: vec![0; BUFFER_SIZE], filled: 0, fragments: None }
    }

    /// Where to read to; never empty.
    pub fn space(&mut self) -> &mut [u8] {
        if self.filled == self.buffer.len() {
            self.buffer.resize(2 * self.filled, 0);
        }
        &mut self.buffer[self.filled..]
    }

    /// Takes the `count` bytes that were read into [`space`](Self::space).
    #[inline]
    pub fn advance(&mut self, count: usize, mut deliver: impl FnMut(Message<'_>)) -> Result<(), End> {
        self.filled += count;
        let mut rest = &self.buffer[..self.filled];
        loop {
            if let Some((payload, after)) = plain_message(rest).filter(|_| self.fragments.is_none()) {
                deliver(Message::Data(payload));
                rest = after;
                continue;
            }
            let mut cursor = Cursor::new(rest);
            let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(|_| broken())? else {
                break;
            };
            if header.mask.is_some() || header.rsv1 || header.rsv2 || header.rsv3 {
                return Err(broken());
            }
            if length > (MAX_MESSAGE - self.fragments.as_ref().map_or(0, Vec::len)) as u64 {
                return Err(too_large());
            }
            let Some((payload, after)) = rest[cursor.position() as usize..].split_at_checked(length as usize)
            else {
                break;
            };
            rest = after;
            match (header.opcode, &mut self.fragments) {
                (OpCode::Data(Data::Binary | Data::Text), None) if header.is_final => {
                    deliver(Message::Data(payload))
                }
                (OpCode::Data(Data::Binary | Data::Text), None) => self.fragments = Some(payload.to_vec()),
                (OpCode::Data(Data::Continue), Some(message)) => {
                    message.extend_from_slice(payload);
                    if header.is_final {
                        deliver(Message::Data(message));
                        self.fragments = None;
                    }
                }
                (OpCode::Control(Control::Ping), _) if payload.len() <= MAX_CONTROL_PAYLOAD => {
                    deliver(Message::Ping(payload))
                }
                (OpCode::Control(Control::Pong), _) => {}
                (OpCode::Control(Control::Close), _) => return Err(closed(payload)),
                _ => return Err(broken()),
            }
        }
        let consumed = self.filled - rest.len();
        if consumed > 0 {
            self.buffer.copy_within(consumed..self.filled, 0);
            self.filled -= consumed;
            if self.buffer.len() > BUFFER_SIZE && self.filled < BUFFER_SIZE {
                self.buffer.truncate(BUFFER_SIZE);
                self.buffer.shrink_to_fit();
            }
        }
        Ok(())
    }
}

/// The payload of a whole, final, unmasked binary frame of under 64 KiB, and what follows it.
#[inline]
fn plain_message(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match *bytes {
        [0x82, 126, high, low, ref rest @ ..] => {
            rest.split_at_checked(u16::from_be_bytes([high, low]).into())
        }
        [0x82, length @ ..126, ref rest @ ..] => rest.split_at_checked(length.into()),
        _ => None,
    }
}

fn broken() -> End {
    End::Broken("the server broke the WebSocket protocol".into())
}

fn closed(payload: &[u8]) -> End {
    const NO_CODE: u16 = 1005;
    let (code, reason) = payload
        .split_first_chunk()
        .map_or((NO_CODE, &[][..]), |(code, reason)| (u16::from_be_bytes(*code), reason));
    End::Closed { code, reason: if reason.is_empty() { "no reason given".into() } else { printable(reason) } }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tungstenite::protocol::frame::Frame;

    use super::*;

    fn read(bytes: &[u8], step: usize) -> (Vec<Vec<u8>>, Result<(), End>) {
        let (mut frames, mut messages, mut rest) = (Frames::new(), Vec::new(), bytes);
        while !rest.is_empty() {
            let count = std::io::Read::read(&mut &rest[..step.min(rest.len())], frames.space()).unwrap();
            rest = &rest[count..];
            let outcome = frames.advance(count, |message| {
                if let Message::Data(data) = message {
                    messages.push(data.to_vec());
                }
            });
            if outcome.is_err() {
                return (messages, outcome);
            }
        }
        (messages, Ok(()))
    }

    #[test]
    fn a_huge_length_is_refused_at_its_header() {
        assert_eq!(read(b"\x82\x7f\x7f\xff\xff\xff\xff\xff\xff\xff", 10).1, Err(too_large()));
    }

    #[test]
    fn a_close_comes_after_the_data_before_it_and_its_reason_is_made_printable() {
        let closed = End::Closed { code: 1008, reason: "a [b".into() };
        assert_eq!(read(b"\x82\x01x\x88\x06\x03\xf0a\x1b[b", 99), (vec![b"x".to_vec()], Err(closed)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn messages_survive_any_fragments_and_reads(
            lengths in prop::collection::vec(prop::collection::vec(prop_oneof![0..300usize, 65_000..140_000usize], 1..3), 0..6),
            step in prop_oneof![1..10usize, 1000..300_000usize],
        ) {
            let (mut bytes, mut messages) = (Vec::new(), Vec::new());
            for fragments in lengths {
                let fragments: Vec<_> = fragments.iter().map(|&length| vec![length as u8; length % (step * 500)]).collect();
                for (index, fragment) in fragments.iter().enumerate() {
                    let opcode = OpCode::Data(if index == 0 { Data::Binary } else { Data::Continue });
                    Frame::message(fragment.clone(), opcode, index + 1 == fragments.len()).format(&mut bytes).unwrap();
                    Frame::ping(vec![1]).format(&mut bytes).unwrap();
                }
                messages.push(fragments.concat());
            }
            prop_assert_eq!(read(&bytes, step), (messages, Ok(())));
        }

        #[test]
        fn any_bytes_read_the_same_in_any_steps(bytes: Vec<u8>) {
            prop_assert_eq!(read(&bytes, 1), read(&bytes, 1000));
        }
    }
}
