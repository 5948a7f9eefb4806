//! The timestamps that senders write.

use jiff::civil::{Date, DateTime};

use super::{number, skip_space};

pub const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];

/// A dot and the six digits that RFC 5424 allows.
const MAX_FRACTION: usize = 7;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Time<'a> {
    #[default]
    Missing,
    /// `clock` is like `2026-03-04T05:06:07.123456`, and `zone` is `Z`, `+01:00` or `+0100`.
    Zoned { clock: &'a [u8], zone: &'a [u8] },
    /// `fraction` is empty or starts with its dot.
    Unzoned { clock: WallClock, fraction: &'a [u8] },
}

/// What a clock on the sender's wall showed. The day may not exist in that month.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WallClock {
    pub year: Option<i16>,
    month: i8,
    day: i8,
    time: [i8; 3],
}

impl WallClock {
    pub fn in_year(self, year: i16) -> Option<DateTime> {
        let [hour, minute, second] = self.time;
        DateTime::new(year, self.month, self.day, hour, minute, second, 0).ok()
    }

    /// Reads `2026-03-04T05:06:07`.
    #[inline(always)]
    fn from_iso(text: &[u8; 19]) -> Option<Self> {
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T', time @ ..] = text else { return None };
        let (year, month, day) = (number(&text[..4])? as i16, number(&text[5..7])?, number(&text[8..10])?);
        Date::new(year, month as i8, day as i8).ok()?;
        Some(Self { year: Some(year), month: month as i8, day: day as i8, time: time_of_day(time)? })
    }
}

impl<'a> Time<'a> {
    /// Reads RFC 3339 and its near misses. Gives the time, whether RFC 5424 allows it as written, and the rest.
    #[inline(always)]
    pub(super) fn split_iso(bytes: &'a [u8]) -> Option<(Self, bool, &'a [u8])> {
        let (seconds, rest) = bytes.split_first_chunk()?;
        let clock = WallClock::from_iso(seconds)?;
        let (fraction, after) = split_fraction(rest);
        let exact = fraction.len() + after.len() == rest.len();
        let (zone, after) = after.split_at(match after {
            [b'Z', ..] => 1,
            [b'+' | b'-', a, b, b':', c, d, ..] if offset_minutes([*a, *b, *c, *d]).is_some() => 6,
            [b'+' | b'-', a, b, c, d, ..] if offset_minutes([*a, *b, *c, *d]).is_some() => 5,
            _ => return Some((Self::Unzoned { clock, fraction }, false, after)),
        });
        let clock = &bytes[..seconds.len() + fraction.len()];
        Some((Self::Zoned { clock, zone }, exact && zone.len() != 5, after))
    }

    /// Reads `Mar  4 05:06:07`, also with one space, a year after the day, or a fraction.
    pub(super) fn split_rfc3164(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (month, rest) = bytes.split_first_chunk::<3>()?;
        let month = MONTHS.iter().position(|name| *name == month)? as i8 + 1;
        let (day, rest) = match skip_space(rest.strip_prefix(b" ")?) {
            [a, b' ', rest @ ..] => (number(&[*a])?, rest),
            [a, b, b' ', rest @ ..] => (number(&[*a, *b])?, rest),
            _ => return None,
        };
        let (year, rest) = match rest {
            [a, b, c, d, b' ', rest @ ..] => (Some(number(&[*a, *b, *c, *d])? as i16), rest),
            _ => (None, rest),
        };
        let (time, rest) = rest.split_first_chunk()?;
        let clock = WallClock { year, month, day: day as i8, time: time_of_day(time)? };
        let (fraction, rest) = split_fraction(rest);
        (1..=31).contains(&day).then_some((Self::Unzoned { clock, fraction }, rest))
    }

    /// The Unix second of a time that names its zone.
    pub fn unix_second(self) -> Option<i64> {
        let Self::Zoned { clock, zone } = self else { return None };
        let clock = WallClock::from_iso(clock.first_chunk()?)?;
        let minutes = match *zone {
            [b'+', a, b, .., c, d] => offset_minutes([a, b, c, d])?,
            [b'-', a, b, .., c, d] => -offset_minutes([a, b, c, d])?,
            _ => 0,
        };
        let since_epoch =
            clock.in_year(clock.year?)?.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
        Some(since_epoch.as_secs() - minutes * 60)
    }
}

#[inline(always)]
fn time_of_day(text: &[u8; 8]) -> Option<[i8; 3]> {
    let [_, _, b':', _, _, b':', _, _] = text else { return None };
    let (hour, minute, second) = (number(&text[..2])?, number(&text[3..5])?, number(&text[6..])?);
    (hour < 24 && minute < 60 && second < 60).then_some([hour as i8, minute as i8, second as i8])
}

#[inline(always)]
fn offset_minutes(digits: [u8; 4]) -> Option<i64> {
    let (hours, minutes) = (number(&digits[..2])?, number(&digits[2..])?);
    (hours < 24 && minutes < 60).then_some(i64::from(hours * 60 + minutes))
}

/// The fraction cut to microseconds, and what follows all of its digits.
#[inline(always)]
fn split_fraction(bytes: &[u8]) -> (&[u8], &[u8]) {
    let [b'.', b'0'..=b'9', rest @ ..] = bytes else { return (&[], bytes) };
    let length = 2 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (&bytes[..length.min(MAX_FRACTION)], &bytes[length..])
}
