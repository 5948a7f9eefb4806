//! Writes times, and works out what a time without a year or a zone means.

use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{Offset, TimeZone},
};

use crate::{
    batch::{Kind, Message},
    wire::syslog::{MONTHS, Syslog, Time, WallClock},
};

const NANOS: i64 = 1_000_000_000;
const DAY: i64 = 24 * 3600;
/// A date without a year may be this far ahead of our clock; one further ahead is from last year.
const MOST_AHEAD: i64 = 31 * DAY;

/// Remembers its last answers, since the messages of a batch mostly share their second.
pub struct Clock {
    zone: TimeZone,
    last_local: Local,
    last_resolved: Option<((WallClock, i64), Option<i64>)>,
}

/// One second in this machine's zone.
#[derive(Clone, Copy)]
pub struct Local {
    second: i64,
    month: usize,
    clock: [u8; 19],
    offset: [u8; 6],
}

impl Clock {
    pub fn new(zone: TimeZone) -> Self {
        Self { last_local: Local::new(&zone, 0), zone, last_resolved: None }
    }

    #[inline]
    pub fn local(&mut self, second: i64) -> &Local {
        if self.last_local.second != second {
            self.last_local = Local::new(&self.zone, second);
        }
        &self.last_local
    }

    /// Writes a component's time as RFC 5424 wants it, keeping the sender's precision and offset.
    #[inline]
    pub fn write_rfc3339(&mut self, out: &mut Vec<u8>, syslog: &Syslog, message: &Message) {
        if let Time::Zoned { clock, zone } = syslog.time {
            out.extend_from_slice(clock);
            match *zone {
                [sign, a, b, .., c, d] => out.extend_from_slice(&[sign, a, b, b':', c, d]),
                _ => out.push(b'Z'),
            }
        } else if message.kind == Kind::Line {
            write_utc(out, message.received, 6);
            out.push(b'Z');
        } else if let Some((second, fraction)) = self.sent(syslog, message) {
            self.local(second).write_rfc3339(out, fraction);
        } else {
            self.local(second_of(message.received)).write_rfc3339(out, &fraction(message.received)[..7]);
        }
    }

    /// A component's time in Unix nanoseconds.
    pub fn nanos(&mut self, syslog: &Syslog, message: &Message) -> i64 {
        let sent = match syslog.time {
            Time::Zoned { clock, .. } => syslog.time.unix_second().map(|second| (second, &clock[19..])),
            _ => self.sent(syslog, message),
        };
        let nanos = sent.and_then(|(second, fraction)| {
            let digits = fraction.iter().skip(1).chain(&[b'0'; 9]).take(9);
            second
                .checked_mul(NANOS)?
                .checked_add(digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
        });
        nanos.unwrap_or(message.received)
    }

    /// The second and the fraction of a time that names no zone; `None` where the receive time is the better one.
    fn sent<'a>(&mut self, syslog: &Syslog<'a>, message: &Message) -> Option<(i64, &'a [u8])> {
        let Time::Unzoned { clock, fraction } = syslog.time else { return None };
        let now = second_of(message.received);
        let second = match self.last_resolved {
            Some((question, answer)) if question == (clock, now) => answer,
            _ => self.last_resolved.insert(((clock, now), resolve(&self.zone, clock, now))).1,
        }?;
        // A program on this machine that wrote "now", in whatever zone it has: we know that time to the microsecond.
        let age = now - second;
        let says_now = age.abs() <= DAY && (age + 1).rem_euclid(15 * 60) <= 3;
        let is_local =
            syslog.host.is_empty() || message.origin.is_some_and(|origin| origin.host == syslog.host);
        (!(says_now && is_local && fraction.is_empty())).then_some((second, fraction))
    }
}

fn resolve(zone: &TimeZone, clock: WallClock, now: i64) -> Option<i64> {
    let in_year = |year| {
        // When summer time ends, an hour happens twice.
        let time = zone.to_ambiguous_timestamp(clock.in_year(year)?);
        let readings = [time.earlier().ok()?.as_second(), time.later().ok()?.as_second()];
        readings.into_iter().min_by_key(|second| second.abs_diff(now))
    };
    if let Some(year) = clock.year {
        return in_year(year);
    }
    let latest = Offset::UTC.to_datetime(timestamp(now + MOST_AHEAD)).year();
    [latest, latest - 1].into_iter().filter_map(in_year).find(|second| *second <= now + MOST_AHEAD)
}

impl Local {
    fn new(zone: &TimeZone, second: i64) -> Self {
        let offset = zone.to_offset(timestamp(second));
        let time = offset.to_datetime(timestamp(second));
        let minutes = offset.seconds().unsigned_abs() / 60;
        let ([a, b], [c, d]) = (two_digits(minutes / 60), two_digits(minutes % 60));
        let offset = [if offset.is_negative() { b'-' } else { b'+' }, a, b, b':', c, d];
        Self { second, month: time.month() as usize - 1, clock: iso(time), offset }
    }

    /// `2026-03-04T05:06:07`, `fraction`, `+00:00`.
    #[inline]
    pub fn write_rfc3339(&self, out: &mut Vec<u8>, fraction: &[u8]) {
        out.extend_from_slice(&self.clock);
        out.extend_from_slice(fraction);
        out.extend_from_slice(&self.offset);
    }

    /// Whole seconds, with `Z` for UTC, as Go writes them.
    pub fn write_short_rfc3339(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.clock);
        out.extend_from_slice(if self.offset == *b"+00:00" { b"Z" } else { &self.offset });
    }

    /// `Mar  4 05:06:07`
    pub fn write_rfc3164(&self, out: &mut Vec<u8>) {
        let [.., tens, ones, _, _, _, _, _, _, _, _, _] = self.clock;
        out.extend_from_slice(MONTHS[self.month]);
        out.extend_from_slice(&[b' ', if tens == b'0' { b' ' } else { tens }, ones, b' ']);
        out.extend_from_slice(&self.clock[11..]);
    }
}

/// Writes `2026-03-04T05:06:07.12`: the fraction is cut to `digits` and loses its trailing zeros, as in Go.
pub fn write_utc(out: &mut Vec<u8>, nanos: i64, digits: usize) {
    out.extend_from_slice(&iso(Offset::UTC.to_datetime(timestamp(second_of(nanos)))));
    let fraction = fraction(nanos);
    let length = fraction[..=digits].iter().rposition(|digit| *digit > b'0').map_or(0, |at| at + 1);
    out.extend_from_slice(&fraction[..length]);
}

pub fn second_of(nanos: i64) -> i64 {
    nanos.div_euclid(NANOS)
}

/// A dot and nine digits.
pub fn fraction(nanos: i64) -> [u8; 10] {
    let nanos = nanos.rem_euclid(NANOS) as u32;
    let [[_, a], [b, c], [d, e], [f, g], [h, i]] =
        [100_000_000, 1_000_000, 10_000, 100, 1].map(|unit| two_digits(nanos / unit % 100));
    [b'.', a, b, c, d, e, f, g, h, i]
}

fn iso(time: DateTime) -> [u8; 19] {
    let year = u32::from(time.year().unsigned_abs());
    let mut text = *b"0000-00-00T00:00:00";
    text[..2].copy_from_slice(&two_digits(year / 100));
    text[2..4].copy_from_slice(&two_digits(year % 100));
    for (at, part) in
        [(5, time.month()), (8, time.day()), (11, time.hour()), (14, time.minute()), (17, time.second())]
    {
        text[at..at + 2].copy_from_slice(&two_digits(part as u32));
    }
    text
}

fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
