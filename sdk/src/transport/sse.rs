//! Server-sent events out of a byte stream.

use super::{End, MAX_MESSAGE, too_large};

#[derive(Default)]
pub(super) struct Events {
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    name: Vec<u8>,
    /// The event's data lines so far, each with its line feed.
    data: Vec<u8>,
}

impl Events {
    /// Calls `deliver` with the name and the data of each event that `bytes` completes.
    pub fn feed(&mut self, mut bytes: &[u8], mut deliver: impl FnMut(&[u8], &[u8])) -> Result<(), End> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() {
                self.line(&bytes[..end], &mut deliver);
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, &mut deliver);
                line.clear();
                self.partial = line;
            }
            bytes = &bytes[end + 1..];
        }
        self.partial.extend_from_slice(bytes);
        // Base64 and JSON make a batch up to twice as large as its protobuf.
        if self.partial.len() + self.data.len() > 2 * MAX_MESSAGE { Err(too_large()) } else { Ok(()) }
    }

    fn line(&mut self, line: &[u8], deliver: &mut impl FnMut(&[u8], &[u8])) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let field =
            |name: &[u8]| line.strip_prefix(name).map(|value| value.strip_prefix(b" ").unwrap_or(value));
        if let Some(data) = field(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(name) = field(b"event:") {
            name.clone_into(&mut self.name);
        } else if line.is_empty() {
            if let Some(data) = self.data.strip_suffix(b"\n") {
                deliver(&self.name, data);
            }
            self.name.clear();
            self.data.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_endless_line_is_refused() {
        let (mut events, piece) = (Events::default(), vec![b'x'; MAX_MESSAGE]);
        let outcomes = [(); 3].map(|()| events.feed(&piece, |_, _| panic!("no event has ended")));
        assert_eq!(outcomes, [Ok(()), Ok(()), Err(too_large())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn events_survive_any_reads(sent in prop::collection::vec(("[a-z]{0,3}", "[ -~]{0,40}"), 0..6), step in 1..50usize, crlf: bool) {
            let text: String = sent.iter().map(|(name, data)| format!("event: {name}\ndata: {data}\n\n")).collect();
            let text = if crlf { text.replace('\n', "\r\n") } else { text };
            let (mut events, mut got) = (Events::default(), Vec::new());
            let string = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
            for piece in text.as_bytes().chunks(step) {
                events.feed(piece, |name, data| got.push((string(name), string(data)))).unwrap();
            }
            prop_assert_eq!(got, sent);
        }
    }
}
