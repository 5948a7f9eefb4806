//! Formatted lines in one reused buffer, before a transport frames them.

#[derive(Debug, Default)]
pub struct Lines {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Holds a line while it is being split.
    spare: Vec<u8>,
}

impl Lines {
    /// Adds the line that `write` appends to the buffer.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// Takes the last line out and lets `replace` add others in its place.
    pub(super) fn replace_last(&mut self, replace: impl FnOnce(&[u8], &mut Self)) {
        self.ends.pop();
        let start = self.ends.last().copied().unwrap_or(0);
        let mut line = std::mem::take(&mut self.spare);
        line.clear();
        line.extend_from_slice(&self.bytes[start..]);
        self.bytes.truncate(start);
        replace(&line, self);
        self.spare = line;
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The size of all lines together.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}
