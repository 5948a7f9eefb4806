//! `<PRI>1 TIMESTAMP HOSTNAME APP-NAME PROCID MSGID STRUCTURED-DATA MSG`

use super::{Dialect, FIELD, Syslog, Time, skip_space, split_word, structured_data};

pub const MAX_HOST: usize = 255;
pub const MAX_APP: usize = 48;
pub const MAX_PROCID: usize = 128;
pub const MAX_MSGID: usize = 32;

/// Parses what follows the PRI, unless it is not meant as RFC 5424.
#[inline(always)]
pub(super) fn parse(priority: u8, rest: &[u8]) -> Option<Syslog<'_>> {
    let rest = rest.strip_prefix(b"1 ")?;
    let (time, valid, rest) = match (Time::split_iso(rest), rest) {
        (Some((time, valid, [b' ', rest @ ..])), _) => (time, valid, rest),
        (_, [b'-', b' ', rest @ ..]) => (Time::Missing, true, rest),
        (_, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', ..]) => {
            (Time::Missing, false, skip_space(split_word(rest).1))
        }
        _ => return None,
    };
    let mut header = Header { rest, valid };
    let (host, app) = (header.field(MAX_HOST), header.field(MAX_APP));
    let (procid, msgid) = (header.field(MAX_PROCID), header.field(MAX_MSGID));
    let (data, text) = header.data_and_text();
    let valid = header.valid && without_false_bom(text).len() == text.len();
    let dialect = if valid { Dialect::Rfc5424 } else { Dialect::LooseRfc5424 };
    Some(Syslog { dialect, priority, time, host, app, procid, msgid, data, text })
}

/// A byte order mark promises UTF-8, so it goes if the text breaks that promise.
#[inline]
pub fn without_false_bom(text: &[u8]) -> &[u8] {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let mut rest = text;
    if text.starts_with(BOM) && str::from_utf8(text).is_err() {
        while let Some(after) = rest.strip_prefix(BOM) {
            rest = after;
        }
    }
    rest
}

struct Header<'a> {
    rest: &'a [u8],
    valid: bool,
}

impl<'a> Header<'a> {
    #[inline(always)]
    fn field(&mut self, limit: usize) -> &'a [u8] {
        if let [b'-', b' ', rest @ ..] = self.rest {
            self.rest = rest;
            return &[];
        }
        let (field, rest) = match FIELD.split(self.rest) {
            (field, [b' ', rest @ ..]) if (1..=limit).contains(&field.len()) => (field, rest),
            _ => {
                self.valid = false;
                let (field, rest) = split_word(self.rest);
                (if field == b"-" { &[] } else { field }, skip_space(rest))
            }
        };
        self.rest = rest;
        field
    }

    #[inline(always)]
    fn data_and_text(&mut self) -> (&'a [u8], &'a [u8]) {
        let (data, rest) = match self.rest {
            [b'-', rest @ ..] if matches!(rest, [] | [b' ', ..]) => (&[][..], rest),
            all => {
                let (length, valid) = structured_data::measure(all);
                let (data, rest) = all.split_at(length);
                self.valid &= valid && length > 0 && matches!(rest, [] | [b' ', ..]);
                (data, rest)
            }
        };
        (data, skip_space(rest))
    }
}
