//! Helpers for bytes that are usually, but not always, UTF-8.

use super::scan::Stops;

/// A control byte as rsyslog writes it: `#012` for LF.
pub fn octal(byte: u8) -> [u8; 4] {
    [b'#', b'0', b'0' + (byte >> 3), b'0' + (byte & 7)]
}

/// The longest start of `text` that fits in `limit` bytes without splitting a character.
pub fn cut(text: &[u8], limit: usize) -> &[u8] {
    if text.len() <= limit {
        return text;
    }
    let continues = |at: &usize| text[*at] & 0xC0 == 0x80;
    let end = (limit.saturating_sub(3)..=limit).rev().find(|at| !continues(at)).unwrap_or(limit);
    &text[..end]
}

/// The bytes above 127 that `text` starts with, and the rest. No character spans the two.
pub fn split_non_ascii(text: &[u8]) -> (&[u8], &[u8]) {
    const ASCII: Stops = Stops::new(0x80, u8::MAX, b"");
    ASCII.split(text)
}

/// `text` with its control characters written out, so that it stays one line and cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { out.extend(c.escape_default()) } else { out.push(c) });
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_between_characters() {
        assert_eq!(cut("aé".as_bytes(), 2), b"a");
        assert_eq!(cut("aé".as_bytes(), 3), "aé".as_bytes());
        assert_eq!(cut("a🙂b".as_bytes(), 4), b"a");
        assert_eq!(cut(&[0x80; 9], 6), [0x80; 6]);
    }
}
