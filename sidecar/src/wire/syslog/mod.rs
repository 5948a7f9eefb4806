//! Splits a syslog message into its fields, whichever dialect its sender speaks.
//!
//! Parsing never fails and copies nothing: what is not recognised as a header is text.

mod priority;
mod rfc3164;
mod rfc5424;
pub mod structured_data;
mod time;

pub use priority::{Facility, Severity};
pub use rfc5424::{MAX_APP, MAX_HOST, MAX_MSGID, MAX_PROCID, without_false_bom};
pub use time::{MONTHS, Time, WallClock};

use super::scan::Stops;

/// Stops at the first byte that a header field cannot hold.
pub const FIELD: Stops = Stops::new(b'!', b'~', b"");

/// user.notice, which RFC 3164 gives to a message without a PRI.
const DEFAULT_PRIORITY: u8 = 13;

/// A field that is absent or `-` is empty.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Syslog<'a> {
    pub dialect: Dialect,
    pub priority: u8,
    pub time: Time<'a>,
    pub host: &'a [u8],
    pub app: &'a [u8],
    pub procid: &'a [u8],
    pub msgid: &'a [u8],
    /// The structured-data elements as they were sent.
    pub data: &'a [u8],
    /// The end of the message, less its terminator.
    pub text: &'a [u8],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Valid, except that structured-data names may exceed 32 bytes, as Cloud Foundry's and Loggly's do.
    Rfc5424,
    /// Meant as RFC 5424, but some field breaks its rules.
    LooseRfc5424,
    /// RFC 3164, or any part of it. `spaced` says that a space came before the text, which rsyslog counts as text.
    Rfc3164 { spaced: bool },
    /// All text.
    #[default]
    Headerless,
}

impl<'a> Syslog<'a> {
    #[inline]
    pub fn parse(message: &'a [u8]) -> Self {
        let message = without_terminator(message);
        let Some((priority, rest)) = split_priority(message) else {
            return rfc3164::parse_dated(DEFAULT_PRIORITY, message).unwrap_or(Self {
                priority: DEFAULT_PRIORITY,
                text: message,
                ..Self::default()
            });
        };
        rfc5424::parse(priority, rest).unwrap_or_else(|| rfc3164::parse(priority, rest))
    }
}

/// Senders end a message with LF, NUL or both, even in a datagram.
#[inline]
pub fn without_terminator(message: &[u8]) -> &[u8] {
    let message = message.strip_suffix(b"\0").unwrap_or(message);
    message.strip_suffix(b"\n").unwrap_or(message)
}

#[inline]
fn split_priority(message: &[u8]) -> Option<(u8, &[u8])> {
    let (digits, rest) = match message {
        [b'<', _, b'>', rest @ ..] => (&message[1..2], rest),
        [b'<', _, _, b'>', rest @ ..] => (&message[1..3], rest),
        [b'<', _, _, _, b'>', rest @ ..] => (&message[1..4], rest),
        _ => return None,
    };
    number(digits).filter(|priority| *priority < 192).map(|priority| (priority as u8, rest))
}

/// The value of up to four decimal digits.
#[inline(always)]
fn number(digits: &[u8]) -> Option<u16> {
    digits
        .iter()
        .try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + u16::from(digit - b'0')))
}

/// What comes before the first space, and the rest from that space on.
fn split_word(bytes: &[u8]) -> (&[u8], &[u8]) {
    const SPACE: Stops = Stops::new(0, u8::MAX, b" ");
    SPACE.split(bytes)
}

#[inline]
fn skip_space(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b" ").unwrap_or(bytes)
}

#[cfg(test)]
mod tests;
