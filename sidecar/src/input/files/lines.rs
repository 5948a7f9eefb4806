//! Cuts a file's bytes into messages. It keeps no bytes: what it does not consume is simply read again.

use memchr::memchr;

use crate::{
    batch::{Batch, Kind},
    filter::Pattern,
    wire::text::cut,
};

const BOM: &[u8] = b"\xef\xbb\xbf";

/// What may still follow the bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sequel {
    Anything,
    /// The writer has paused, so a stack trace is complete, though a line may not be.
    RestOfLine,
    Nothing,
}

pub struct Splitter<'a> {
    pub label: &'a [u8],
    pub limit: usize,
    pub join: Option<&'a Pattern>,
}

struct Line<'a> {
    text: &'a [u8],
    /// With its line end.
    length: usize,
    /// Its end lies beyond the bytes.
    unfinished: bool,
}

impl Splitter<'_> {
    /// Returns how many bytes are dealt with. `skipping` says that they start, or stop, in the tail of a cut line.
    pub fn split(&self, bytes: &[u8], sequel: Sequel, skipping: &mut bool, batch: &mut Batch) -> usize {
        let (mut rest, mut joined) = (bytes, Vec::new());
        loop {
            if *skipping {
                let Some(end) = memchr(b'\n', rest) else { return bytes.len() };
                (rest, *skipping) = (&rest[end + 1..], false);
            }
            // A writer that keeps its position in a truncated file leaves a hole of zeros before its next line.
            rest = &rest[rest.iter().position(|&byte| byte != 0).unwrap_or(rest.len())..];
            let Some(first) = self.line(rest, sequel) else { break };
            let (text, length) = match self.join {
                Some(pattern) if first.text.len() < self.limit => {
                    let Some(length) = self.join(pattern, &first, rest, sequel, &mut joined) else { break };
                    (&joined[..], length)
                }
                _ => (first.text, first.length),
            };
            if !text.is_empty() {
                batch.cut += u32::from(text.len() > self.limit);
                batch.push(Kind::Line, self.label, cut(text, self.limit));
            }
            (rest, *skipping) = (&rest[length..], first.unfinished);
        }
        bytes.len() - rest.len()
    }

    /// The first line, unless more bytes could change what is sent for it.
    fn line<'b>(&self, bytes: &'b [u8], sequel: Sequel) -> Option<Line<'b>> {
        let end = memchr(b'\n', bytes);
        let text = &bytes[..end.unwrap_or(bytes.len())];
        let text = text.strip_prefix(BOM).unwrap_or(text);
        let trimmed = &text[..text.iter().rposition(|&byte| byte != b'\r').map_or(0, |last| last + 1)];
        // Progress bars can write returns without end.
        let unfinished = end.is_none() && (trimmed.len() > self.limit || text.len() > 2 * self.limit);
        let is_whole = end.is_some() || sequel == Sequel::Nothing && !bytes.is_empty();
        (is_whole || unfinished).then(|| Line {
            text: trimmed,
            length: end.map_or(bytes.len(), |end| end + 1),
            unfinished,
        })
    }

    /// Puts `first` and the lines that continue it into `joined`, and returns their length in `bytes`. A trace that
    /// would pass the limit goes on in another message.
    fn join(
        &self,
        pattern: &Pattern,
        first: &Line,
        bytes: &[u8],
        sequel: Sequel,
        joined: &mut Vec<u8>,
    ) -> Option<usize> {
        joined.clear();
        joined.extend_from_slice(first.text);
        let mut length = first.length;
        while !first.unfinished && length <= 2 * self.limit {
            match self.line(&bytes[length..], sequel) {
                Some(next)
                    if pattern.is_in(next.text)
                        && !next.unfinished
                        && joined.len() + next.text.len() < self.limit =>
                {
                    if !joined.is_empty() {
                        joined.push(b'\n');
                    }
                    joined.extend_from_slice(next.text);
                    length += next.length;
                }
                None if sequel == Sequel::Anything => return None,
                _ => break,
            }
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Feeds `bytes` in steps, as a file grows. Returns the messages and how many were cut.
    fn split(
        bytes: &[u8],
        step: usize,
        limit: usize,
        join: Option<&str>,
        last: Sequel,
    ) -> (Vec<Vec<u8>>, u32) {
        let join = join.map(|pattern| pattern.parse().unwrap());
        let splitter = Splitter { label: b"", limit, join: join.as_ref() };
        let (mut batch, mut offset, mut skipping) = (Batch::default(), 0, false);
        for end in (0..bytes.len()).step_by(step) {
            offset += splitter.split(&bytes[offset..end], Sequel::Anything, &mut skipping, &mut batch);
        }
        splitter.split(&bytes[offset..], last, &mut skipping, &mut batch);
        (batch.messages().map(|message| message.bytes.into()).collect(), batch.cut)
    }

    #[test]
    fn takes_lines_as_they_are_saved() {
        let bytes = b"\xef\xbb\xbfone\r\n\r\n\n\0\0tw\xffo\r\r\nthree";
        assert_eq!(split(bytes, 1, 99, None, Sequel::RestOfLine).0, [&b"one"[..], b"tw\xffo"]);
        assert_eq!(split(bytes, 1, 99, None, Sequel::Nothing).0, [&b"one"[..], b"tw\xffo", b"three"]);
    }

    #[test]
    fn cuts_a_long_line_between_characters_and_drops_its_tail() {
        let (lines, cut) = split("12345\r\n1234é and more\nnext\n".as_bytes(), 1, 5, None, Sequel::Anything);
        assert_eq!((lines, cut), (vec![b"12345".into(), b"1234".into(), b"next".into()], 1));
    }

    #[test]
    fn joins_a_stack_trace_up_to_the_limit() {
        let trace = b"boom\r\n at a\r\n at b\nnext\n at c\n";
        let lines = |limit, last| split(trace, 3, limit, Some(r"^\s"), last).0;
        assert_eq!(lines(99, Sequel::Anything), [b"boom\n at a\n at b"]);
        assert_eq!(lines(99, Sequel::RestOfLine), [&b"boom\n at a\n at b"[..], b"next\n at c"]);
        assert_eq!(lines(10, Sequel::RestOfLine), [&b"boom\n at a"[..], b" at b", b"next\n at c"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn how_the_bytes_arrive_makes_no_difference(text in "([ab é]|\n|\r\n){0,60}", step in 1..9usize, join: bool) {
            let split = |step| split(text.as_bytes(), step, 8, join.then_some("^ "), Sequel::Nothing);
            prop_assert_eq!(split(step), split(usize::MAX));
        }
    }
}
