//! `<PRI>TIMESTAMP HOST TAG[PID]: TEXT`, of which real senders leave out any part.

use super::{Dialect, MAX_HOST, MAX_PROCID, Syslog, Time, skip_space, split_word};
use crate::wire::scan::Stops;

/// Quotes and braces end a name so that the start of a JSON text is not taken for one.
const NAME: Stops = Stops::new(b'!', b'~', b":[\"{");
const PID: Stops = Stops::new(b'!', b'~', b"]");

/// Parses what follows the PRI.
pub(super) fn parse(priority: u8, rest: &[u8]) -> Syslog<'_> {
    parse_dated(priority, skip_space(rest)).unwrap_or_else(|| {
        // With no timestamp to announce a header, only `name: ` is taken for one: `ERROR:root:x` is text.
        let tag = Tag::split(rest).filter(|tag| tag.colon && matches!(tag.rest, [] | [b' ', ..]));
        tag.unwrap_or(Tag::none(rest)).into_message(priority, Time::Missing, &[])
    })
}

/// Parses a message that starts with a timestamp.
pub(super) fn parse_dated(priority: u8, rest: &[u8]) -> Option<Syslog<'_>> {
    let (time, rest) =
        Time::split_rfc3164(rest).or_else(|| Time::split_iso(rest).map(|(time, _, rest)| (time, rest)))?;
    let rest = rest.strip_prefix(b" ")?;
    let (host, rest) = match split_word(rest) {
        (word, [b' ', rest @ ..]) if is_host(word) => (word, rest),
        _ => (&[][..], rest),
    };
    // rsyslog relays a tag without its colon, but only after a host.
    let tag = Tag::split(rest).filter(|tag| tag.colon || !tag.pid.is_empty() || !host.is_empty());
    Some(tag.unwrap_or(Tag::none(rest)).into_message(priority, time, host))
}

fn is_host(word: &[u8]) -> bool {
    let is_name = || word.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte));
    let is_ipv6 = || str::from_utf8(word).is_ok_and(|word| word.parse::<std::net::Ipv6Addr>().is_ok());
    word.len() <= MAX_HOST
        && word.last().is_some_and(|last| !b":]".contains(last))
        && (is_name() || is_ipv6())
}

struct Tag<'a> {
    name: &'a [u8],
    pid: &'a [u8],
    colon: bool,
    rest: &'a [u8],
}

impl<'a> Tag<'a> {
    fn none(rest: &'a [u8]) -> Self {
        Self { name: &[], pid: &[], colon: false, rest }
    }

    fn split(bytes: &'a [u8]) -> Option<Self> {
        let (name, rest) = NAME.split(bytes);
        let (pid, rest) = match rest.strip_prefix(b"[").map(|rest| PID.split(rest)) {
            Some((pid, rest)) => (pid, rest.strip_prefix(b"]")?),
            None => (&[][..], rest),
        };
        let (colon, rest) = match rest {
            [b':', rest @ ..] => (true, rest),
            [] | [b' ', ..] => (false, rest),
            _ => return None,
        };
        let fits = (1..=MAX_PROCID).contains(&name.len()) && pid.len() <= MAX_PROCID;
        fits.then_some(Self { name, pid, colon, rest })
    }

    fn into_message(self, priority: u8, time: Time<'a>, host: &'a [u8]) -> Syslog<'a> {
        let text = skip_space(self.rest);
        let dialect = Dialect::Rfc3164 { spaced: text.len() < self.rest.len() };
        Syslog { dialect, priority, time, host, app: self.name, procid: self.pid, text, ..Syslog::default() }
    }
}
