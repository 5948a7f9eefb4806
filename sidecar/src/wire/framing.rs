//! Messages on a byte stream (RFC 6587): octet counting, or a trailing LF.

use memchr::{memchr, memchr2, memchr3};

use super::{
    partial::{Frame, Partial},
    text,
};

const MOST_DIGITS: usize = 9;

/// Appends `line` and an LF. Each byte in it at which some receiver would start a new message (LF, CR, and NUL for
/// syslog-ng) is written as rsyslog writes it.
#[inline]
pub fn write_lf(out: &mut Vec<u8>, line: &[u8]) {
    let mut rest = without_line_end(line);
    while let Some(at) = memchr3(b'\n', b'\r', 0, rest) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(&text::octal(rest[at]));
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'\n');
}

#[inline]
pub fn write_counted(out: &mut Vec<u8>, line: &[u8]) {
    // RFC 6587 has no frame of length 0.
    let line = if line.is_empty() { b"\n" } else { line };
    out.extend_from_slice(itoa::Buffer::new().format(line.len()).as_bytes());
    out.push(b' ');
    out.extend_from_slice(line);
}

/// A datagram without the NUL or line end that some senders add.
pub fn trim_datagram(bytes: &[u8]) -> &[u8] {
    without_line_end(bytes.strip_suffix(b"\0").unwrap_or(bytes))
}

#[inline]
fn without_line_end(bytes: &[u8]) -> &[u8] {
    bytes.strip_suffix(b"\n").map_or(bytes, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Between,
    /// The digits so far are held; they may turn out to be a count or the start of a line.
    Digits,
    AfterDigitsAndSpace,
    Counted {
        left: usize,
    },
    Line,
}

/// Whether NUL ends a message, as it does for glibc and Python.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Nul {
    Unknown,
    /// Still unknown, but the last message ended in LF.
    AfterLf,
    Ends,
    /// The sender frames with LF, so a NUL is text and cannot forge a second message.
    IsText,
}

/// Splits one stream into messages, choosing the framing for each. Empty lines are skipped.
#[derive(Debug)]
pub struct Deframer {
    state: State,
    held: Partial,
    nul: Nul,
    takes_counts: bool,
    /// Until a sender has counted once, only digits followed by ` <` are a count: `200 OK` is a line.
    has_counted: bool,
}

impl Deframer {
    pub fn syslog(limit: usize) -> Self {
        let held = Partial::new(limit.max(MOST_DIGITS + 1));
        Self { state: State::Between, held, nul: Nul::Unknown, takes_counts: true, has_counted: false }
    }

    /// For text in which only LF or CRLF ends a message.
    pub fn lines(limit: usize) -> Self {
        Self { nul: Nul::IsText, takes_counts: false, ..Self::syslog(limit) }
    }

    pub fn feed(&mut self, mut input: &[u8], mut emit: impl FnMut(Frame<'_>)) {
        let limit = self.held.limit;
        while let Some(&next) = input.first() {
            match self.state {
                State::Between if self.takes_counts && matches!(next, b'1'..=b'9') => {
                    self.state = State::Digits
                }
                State::Between => {
                    if self.nul == Nul::AfterLf && next == b'<' {
                        self.nul = Nul::IsText;
                    }
                    self.state = State::Line;
                }
                State::Digits
                    if next == b' ' || next.is_ascii_digit() && self.held.bytes().len() < MOST_DIGITS =>
                {
                    self.held.extend(&[next]);
                    input = &input[1..];
                    if next == b' ' {
                        self.state = State::AfterDigitsAndSpace;
                    }
                }
                State::AfterDigitsAndSpace if self.has_counted || next == b'<' => {
                    let digits = self.held.bytes().iter().take_while(|byte| byte.is_ascii_digit());
                    self.state = State::Counted {
                        left: digits.fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0')),
                    };
                    self.has_counted = true;
                    self.held.clear();
                }
                State::Digits | State::AfterDigitsAndSpace => self.state = State::Line,
                State::Counted { left } => {
                    let Some((last, rest)) = input.split_at_checked(left) else {
                        self.state = State::Counted { left: left - input.len() };
                        return self.held.extend(input);
                    };
                    self.held.finish(last, |bytes| emit(Frame::within(bytes, limit)));
                    (self.state, input) = (State::Between, rest);
                }
                State::Line => {
                    let end =
                        if self.nul == Nul::IsText { memchr(b'\n', input) } else { memchr2(b'\n', 0, input) };
                    let Some(end) = end else { return self.held.extend(input) };
                    self.nul = match (self.nul, input[end]) {
                        (_, 0) => Nul::Ends,
                        (Nul::Unknown, _) => Nul::AfterLf,
                        (known, _) => known,
                    };
                    self.held.finish(&input[..end], |line| emit_line(line, limit, &mut emit));
                    (self.state, input) = (State::Between, &input[end + 1..]);
                }
            }
        }
    }

    /// Gives up what is held when the stream ends. A last line needs no LF if the sender `ended` the stream itself.
    pub fn finish(&mut self, ended: bool, mut emit: impl FnMut(Frame<'_>)) {
        let cut = !ended || matches!(self.state, State::Counted { .. });
        let (limit, mut emit) =
            (self.held.limit, |frame: Frame<'_>| emit(Frame { cut: cut || frame.cut, ..frame }));
        self.held.finish(&[], |line| emit_line(line, limit, &mut emit));
        self.state = State::Between;
    }
}

#[inline]
fn emit_line(line: &[u8], limit: usize, emit: &mut impl FnMut(Frame<'_>)) {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if !line.is_empty() {
        emit(Frame::within(line, limit));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn split(mut deframer: Deframer, input: &[u8], chunk: usize) -> Vec<(Vec<u8>, bool)> {
        let mut frames = Vec::new();
        let mut keep = |frame: Frame<'_>| frames.push((frame.bytes.to_vec(), frame.cut));
        input.chunks(chunk).for_each(|chunk| deframer.feed(chunk, &mut keep));
        deframer.finish(true, keep);
        frames
    }

    fn texts(input: &str) -> Vec<String> {
        let frames = split(Deframer::syslog(20), input.as_bytes(), 3).into_iter();
        frames.map(|(bytes, cut)| String::from_utf8(bytes).unwrap() + if cut { "…" } else { "" }).collect()
    }

    #[test]
    fn takes_both_framings_on_one_stream() {
        assert_eq!(texts("<1>a\r\n\n6 <1>b\nc<1>d"), ["<1>a", "<1>b\nc", "<1>d"]);
    }

    #[test]
    fn a_line_that_starts_with_digits_swallows_nothing() {
        assert_eq!(
            texts("2025-01-02 oops\n200 OK\n12345678901 <x\n<1>a\n"),
            ["2025-01-02 oops", "200 OK", "12345678901 <x", "<1>a"]
        );
    }

    #[test]
    fn nul_ends_a_message_unless_the_sender_frames_with_lf() {
        assert_eq!(texts("<1>a\0<1>b\n\0<1>c\0"), ["<1>a", "<1>b", "<1>c"]);
        assert_eq!(texts("<1>a\n<1>b\0<0>forged\n"), ["<1>a", "<1>b\0<0>forged"]);
    }

    #[test]
    fn the_tail_of_a_long_message_is_never_a_message() {
        let long = format!("<1>{}", "é".repeat(30));
        let cut = format!("<1>{}…", "é".repeat(8));
        assert_eq!(texts(&format!("{long}\n63 {long}<1>a\n")), [&cut, &cut, "<1>a"]);
        assert_eq!(texts("9 <1>a"), ["<1>a…"]);
    }

    #[test]
    fn writes_one_frame_for_a_stack_trace() {
        let (mut lf, mut counted) = (Vec::new(), Vec::new());
        write_lf(&mut lf, "<1>é\n at b\n".as_bytes());
        write_counted(&mut counted, "<1>é\n at b".as_bytes());
        assert_eq!(lf, "<1>é#012 at b\n".as_bytes());
        assert_eq!(counted, "11 <1>é\n at b".as_bytes());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_result_does_not_depend_on_how_bytes_arrive(input in "[0-9 <aé\n\r\0]{0,80}", chunk in 1..20usize) {
            let frames = |chunk| split(Deframer::syslog(12), input.as_bytes(), chunk);
            prop_assert_eq!(frames(chunk), frames(usize::MAX));
        }

        #[test]
        fn counted_frames_come_back_unchanged(lines in prop::collection::vec("<(?s:.){0,30}", 0..9), chunk in 1..50usize) {
            let mut stream = Vec::new();
            lines.iter().for_each(|line| write_counted(&mut stream, line.as_bytes()));
            let expected: Vec<_> = lines.into_iter().map(|line| (line.into_bytes(), false)).collect();
            prop_assert_eq!(split(Deframer::syslog(200), &stream, chunk), expected);
        }
    }
}
