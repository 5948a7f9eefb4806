//! Reads and writes `[id name="value"]`.

use crate::wire::{scan::Stops, text::split_non_ascii};

const NAME: Stops = Stops::new(b'!', b'~', b"=]\"");
const VALUE: Stops = Stops::new(0, 0x7F, b"\"\\]");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part<'a> {
    /// The id that opens an element.
    Open(&'a [u8]),
    /// A name, and a value that still has its escapes.
    Param(&'a [u8], &'a [u8]),
    Close,
}

/// The length of the whole elements that `bytes` starts with, and whether their values keep RFC 5424's rules.
#[inline]
pub fn measure(bytes: &[u8]) -> (usize, bool) {
    let (mut rest, mut valid) = (bytes, true);
    while let Some(after) = read_element(rest, &mut valid, &mut |_| ()) {
        rest = after;
    }
    (bytes.len() - rest.len(), valid)
}

/// Visits the parts of `data`, which [`measure`] has found to be whole elements.
pub fn read<'a>(mut data: &'a [u8], mut visit: impl FnMut(Part<'a>)) {
    while let Some(rest) = read_element(data, &mut true, &mut visit) {
        data = rest;
    }
}

#[inline(always)]
fn read_element<'a>(bytes: &'a [u8], valid: &mut bool, visit: &mut impl FnMut(Part<'a>)) -> Option<&'a [u8]> {
    let (id, mut rest) = split_name(bytes.strip_prefix(b"[")?)?;
    visit(Part::Open(id));
    let mut values_valid = true;
    while let [b' ', param @ ..] = rest {
        let (name, after) = split_name(param)?;
        let (value, after) = split_value(after.strip_prefix(b"=\"")?, &mut values_valid)?;
        visit(Part::Param(name, value));
        rest = after;
    }
    let rest = rest.strip_prefix(b"]")?;
    visit(Part::Close);
    *valid &= values_valid;
    Some(rest)
}

#[inline(always)]
fn split_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(NAME.split(bytes)).filter(|(name, _)| !name.is_empty())
}

/// The value, and what follows its closing quote.
#[inline(always)]
fn split_value<'a>(bytes: &'a [u8], valid: &mut bool) -> Option<(&'a [u8], &'a [u8])> {
    let mut rest = bytes;
    loop {
        rest = match VALUE.split(rest).1 {
            [] => return None,
            [b'"', rest @ ..] => return Some((&bytes[..bytes.len() - rest.len() - 1], rest)),
            [b'\\', b'"' | b'\\' | b']', rest @ ..] | [b'\\', rest @ ..] => rest,
            [b']', rest @ ..] => {
                *valid = false;
                rest
            }
            rest => {
                let (run, rest) = split_non_ascii(rest);
                *valid &= str::from_utf8(run).is_ok();
                rest
            }
        };
    }
}

/// Visits the text that a value stands for, in pieces that never end inside a character. A backslash that escapes
/// nothing is an ordinary character.
pub fn unescape(mut value: &[u8], mut visit: impl FnMut(&[u8])) {
    while let Some(at) = memchr::memchr(b'\\', value) {
        visit(&value[..at]);
        let kept = at + usize::from(matches!(value.get(at + 1), Some(b'"' | b'\\' | b']')));
        visit(&value[kept..=kept]);
        value = &value[kept + 1..];
    }
    visit(value);
}

/// Appends ` name="value"`, whatever bytes the two hold.
#[inline]
pub fn write_param(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.push(b' ');
    NAME.copy(out, if name.is_empty() { b"_" } else { name }, |out, _| {
        out.push(b'_');
        1
    });
    out.extend_from_slice(b"=\"");
    write_value(out, value);
    out.push(b'"');
}

#[inline]
fn write_value(out: &mut Vec<u8>, value: &[u8]) {
    VALUE.copy(out, value, |out, rest| {
        if rest[0].is_ascii() {
            out.extend_from_slice(&[b'\\', rest[0]]);
            return 1;
        }
        let (run, _) = split_non_ascii(rest);
        for chunk in run.utf8_chunks() {
            out.extend_from_slice(chunk.valid().as_bytes());
            chunk.invalid().iter().for_each(|_| out.extend_from_slice("\u{fffd}".as_bytes()));
        }
        run.len()
    });
}

/// Appends `data` with its values mended to keep RFC 5424's rules.
pub fn write_mended(out: &mut Vec<u8>, data: &[u8]) {
    read(data, |part| match part {
        Part::Open(id) => {
            out.push(b'[');
            out.extend_from_slice(id);
        }
        Part::Param(name, value) => {
            out.push(b' ');
            out.extend_from_slice(name);
            out.extend_from_slice(b"=\"");
            unescape(value, |piece| write_value(out, piece));
            out.push(b'"');
        }
        Part::Close => out.push(b']'),
    });
}
