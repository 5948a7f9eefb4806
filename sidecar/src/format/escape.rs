//! Writes bytes from outside so that they stay what they are in a header, a JSON string or a terminal.

use crate::wire::{scan::Stops, syslog::FIELD, text::split_non_ascii};

/// Appends the first `limit` bytes of `field` that a syslog header can hold, or `-` if there are none.
#[inline]
pub fn header_field(out: &mut Vec<u8>, field: &[u8], limit: usize) {
    let start = out.len();
    FIELD.copy(out, field, |_, _| 1);
    out.truncate(start + limit);
    if out.len() == start {
        out.push(b'-');
    }
}

pub fn verbatim(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(text);
}

/// Writes control bytes as rsyslog does: `#012` for LF.
#[inline]
pub fn octal(out: &mut Vec<u8>, text: &[u8]) {
    const CONTROL: Stops = Stops::new(b' ', u8::MAX, b"");
    CONTROL.copy(out, text, |out, rest| {
        out.extend_from_slice(&crate::wire::text::octal(rest[0]));
        1
    });
}

/// The inside of a JSON string that is also safe to print.
#[inline]
pub fn json(out: &mut Vec<u8>, text: &[u8]) {
    const SPECIAL: Stops = Stops::new(b' ', b'~', b"\"\\");
    SPECIAL.copy(out, text, |out, rest| json_special(out, rest, moves_the_cursor));
}

/// The inside of a JSON string as Go writes it.
#[inline]
pub fn go_json(out: &mut Vec<u8>, text: &[u8]) {
    const SPECIAL: Stops = Stops::new(b' ', 0x7F, b"\"\\<>&");
    SPECIAL.copy(out, text, |out, rest| json_special(out, rest, |c| matches!(c, '\u{2028}' | '\u{2029}')));
}

#[inline]
fn json_special(out: &mut Vec<u8>, rest: &[u8], needs_escape: impl Fn(char) -> bool) -> usize {
    match rest[0] {
        byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        0x08 => out.extend_from_slice(b"\\b"),
        0x0C => out.extend_from_slice(b"\\f"),
        byte @ ..0x80 => unicode(out, byte.into()),
        _ => return non_ascii(out, rest, needs_escape, |out, _| unicode(out, char::REPLACEMENT_CHARACTER)),
    }
    1
}

/// Spells out whatever a terminal would obey. Tabs stay.
pub fn terminal(out: &mut Vec<u8>, text: &[u8]) {
    const SPECIAL: Stops = Stops::new(b' ', b'~', b"");
    let spell = |out: &mut Vec<u8>, byte: u8| out.extend(byte.escape_ascii());
    SPECIAL.copy(out, text, |out, rest| {
        match rest[0] {
            b'\t' => out.push(b'\t'),
            byte @ ..0x80 => spell(out, byte),
            _ => return non_ascii(out, rest, moves_the_cursor, spell),
        }
        1
    });
}

/// C1 controls, line separators, and the marks that reverse the direction of what follows them.
fn moves_the_cursor(character: char) -> bool {
    matches!(character, '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes the bytes above 127 that `rest` starts with, and says how many they are.
fn non_ascii(
    out: &mut Vec<u8>,
    rest: &[u8],
    needs_escape: impl Fn(char) -> bool,
    invalid: impl Fn(&mut Vec<u8>, u8),
) -> usize {
    let (run, _) = split_non_ascii(rest);
    for chunk in run.utf8_chunks() {
        let (valid, mut start) = (chunk.valid(), 0);
        for (at, character) in valid.char_indices().filter(|(_, character)| needs_escape(*character)) {
            out.extend_from_slice(&valid.as_bytes()[start..at]);
            unicode(out, character);
            start = at + character.len_utf8();
        }
        out.extend_from_slice(&valid.as_bytes()[start..]);
        chunk.invalid().iter().for_each(|byte| invalid(out, *byte));
    }
    run.len()
}

/// `\u001b`, for a character below U+10000.
fn unicode(out: &mut Vec<u8>, character: char) {
    let [a, b, c, d] = [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[character as usize >> shift & 15]);
    out.extend_from_slice(&[b'\\', b'u', a, b, c, d]);
}
