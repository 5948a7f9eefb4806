//! Collects lines, and splits those that are over a destination's size limit.

use std::ops::Range;

use super::Lines;
use crate::wire::scan::Stops;

/// A control byte counts as its `#012` form: LF framing writes that, and rsyslog does before it checks its limit.
const CONTROL_SIZE: usize = 4;
/// rsyslog stops writing those escapes, and drops the rest, this far short of its limit.
const SLACK: usize = 4;
/// Text must get this share of a line, which bounds how much splitting can multiply a message.
const LEAST_TEXT_SHARE: usize = 8;

/// Where the parts of a line lie in the buffer that it was written to.
pub struct Layout {
    /// The message's own structured data starts here, and runs up to the text.
    pub data: Option<usize>,
    pub text: Range<usize>,
}

impl Layout {
    /// The layout of a line whose text is what `write` appends.
    #[inline]
    pub fn text(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let start = out.len();
        write(out);
        Self { data: None, text: start..out.len() }
    }
}

pub struct Output<'a> {
    lines: &'a mut Lines,
    limit: usize,
}

impl<'a> Output<'a> {
    pub fn new(lines: &'a mut Lines, limit: usize) -> Self {
        Self { lines, limit }
    }

    #[inline]
    pub fn line(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Layout) {
        let start = self.lines.size();
        let mut too_long = None;
        self.lines.push_with(|out| {
            let layout = write(out);
            let line = &out[start..];
            if line.len() >= self.limit / CONTROL_SIZE && !fits(line, self.limit) {
                too_long = Some(layout);
            }
        });
        if let Some(Layout { data, text }) = too_long {
            let layout =
                Layout { data: data.map(|at| at - start), text: text.start - start..text.end - start };
            self.lines.replace_last(|line, lines| split(line, layout, self.limit, lines));
        }
    }
}

/// Repeats what comes before and after the text around each piece of it.
#[cold]
fn split(line: &[u8], Layout { data, text }: Layout, limit: usize, lines: &mut Lines) {
    let tail = &line[text.end..];
    let whole_header = (&line[..text.start], &b""[..], &line[text.clone()]);
    // Structured data that leaves no room travels as text.
    let short_header = data.map(|at| {
        let nil: &[u8] = if line[..at].ends_with(b"]") { b" " } else { b"- " };
        (&line[..at], nil, &line[at..text.end])
    });
    for (head, nil, mut text) in [whole_header].into_iter().chain(short_header) {
        let room = limit.saturating_sub(size(head) + nil.len() + size(tail) + SLACK);
        if room >= limit / LEAST_TEXT_SHARE && !text.is_empty() {
            while !text.is_empty() {
                let (piece, rest) = split_piece(text, room);
                lines.push_with(|out| {
                    [head, nil, piece, tail].iter().for_each(|part| out.extend_from_slice(part))
                });
                text = rest;
            }
            return;
        }
    }
    lines.push_with(|out| out.extend_from_slice(line));
}

fn fits(line: &[u8], limit: usize) -> bool {
    let size = size(line);
    size + if size > line.len() { SLACK } else { 0 } <= limit
}

/// The size of `bytes` at the receiver.
fn size(bytes: &[u8]) -> usize {
    // Sums that fit a byte are what the compiler vectorises best.
    let controls = |chunk: &[u8]| usize::from(chunk.iter().map(|&byte| u8::from(byte < b' ')).sum::<u8>());
    bytes.len() + (CONTROL_SIZE - 1) * bytes.chunks(128).map(controls).sum::<usize>()
}

/// LFs at the end of a piece go to the next one, since a receiver takes a final LF for the end of the line.
fn split_piece(text: &[u8], room: usize) -> (&[u8], &[u8]) {
    let mut end = fitting(text, room);
    // In RFC 5424, text that starts with a BOM must be UTF-8.
    if text.starts_with("\u{feff}".as_bytes()) {
        end = str::from_utf8(&text[..end]).map_or_else(|error| error.valid_up_to(), str::len);
    }
    let before_breaks = text[..end].iter().rposition(|byte| *byte != b'\n').filter(|_| end < text.len());
    text.split_at(before_breaks.map_or(end, |last| last + 1))
}

/// How much of `text` fits in `room`, without cutting a character or an escape in two.
fn fitting(text: &[u8], mut room: usize) -> usize {
    const SPECIAL: Stops = Stops::new(b' ', 0x7F, b"\\#");
    let mut end = 0;
    loop {
        let plain = SPECIAL.split(&text[end..text.len().min(end + room)]).0.len();
        (end, room) = (end + plain, room - plain);
        let (length, size) = match &text[end..] {
            [] => return end,
            [..b' ', ..] => (1, CONTROL_SIZE),
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => {
                (6, 6)
            }
            [b'\\', b'x', a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => (4, 4),
            [b'\\', b' '..=b'~', ..] | [0xC0..0xE0, 0x80..0xC0, ..] => (2, 2),
            [0xE0..0xF0, 0x80..0xC0, 0x80..0xC0, ..] => (3, 3),
            [0xF0..=0xF4, 0x80..0xC0, 0x80..0xC0, 0x80..0xC0, ..]
            | [b'#', b'0', b'0'..=b'3', b'0'..=b'7', ..] => (4, 4),
            _ => (1, 1),
        };
        if size > room {
            return end;
        }
        (end, room) = (end + length, room - size);
    }
}
