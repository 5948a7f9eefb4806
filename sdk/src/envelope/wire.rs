//! The protobuf wire format: just enough to walk and to write fields.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Varint(u64),
    Double(f64),
    Bytes(&'a [u8]),
    /// No Loggregator message has such a field, but a later one may.
    Fixed32,
}

/// The fields of one message. It stops at damage, which then stays in `rest`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields<'a> {
    pub rest: &'a [u8],
}

#[inline]
pub(crate) fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (u64, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, rest) = varint(self.rest)?;
        let (value, rest) = match key & 7 {
            2 => {
                let (length, rest) = varint(rest)?;
                let (bytes, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
                (Value::Bytes(bytes), rest)
            }
            0 => varint(rest).map(|(number, rest)| (Value::Varint(number), rest))?,
            wire_type => fixed(wire_type, rest)?,
        };
        self.rest = rest;
        Some((key >> 3, value))
    }
}

impl<'a> Fields<'a> {
    /// Passes a run of short, whole map entries whose field has this encoded key. Tags are most of an
    /// envelope's fields, and they come in one run.
    #[inline(always)]
    pub fn skip_short_pairs<const N: usize>(&mut self, key: [u8; N]) {
        while let Some(&[length @ ..0x80, ref rest @ ..]) = self.rest.strip_prefix(&key)
            && let Some((entry, rest)) = rest.split_at_checked(length.into())
            && short_pair(entry).is_some()
        {
            self.rest = rest;
        }
    }

    /// The next length-delimited field with this number.
    #[inline]
    pub fn next_bytes(&mut self, wanted: u64) -> Option<&'a [u8]> {
        loop {
            if let (number, Value::Bytes(bytes)) = self.next()?
                && number == wanted
            {
                return Some(bytes);
            }
        }
    }
}

/// Apart from the two common types, so that those are told by a branch and not by a jump table.
#[inline(never)]
fn fixed(wire_type: u64, bytes: &[u8]) -> Option<(Value<'_>, &[u8])> {
    match wire_type {
        1 => bytes.split_first_chunk().map(|(bits, rest)| (Value::Double(f64::from_le_bytes(*bits)), rest)),
        5 => Some((Value::Fixed32, bytes.get(4..)?)),
        _ => None,
    }
}

#[inline(always)]
fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    match *bytes {
        [low @ ..0x80, ref rest @ ..] => Some((low.into(), rest)),
        [low, high @ ..0x80, ref rest @ ..] => Some((u64::from(low & 0x7f) | u64::from(high) << 7, rest)),
        _ => long_varint(bytes),
    }
}

#[inline]
fn long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut number = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((number, &bytes[index + 1..]));
        }
    }
    None
}

#[inline]
pub(crate) fn is_whole(message: &[u8]) -> bool {
    let mut fields = fields(message);
    while fields.next().is_some() {}
    fields.rest.is_empty()
}

/// Fields 1 and 2 of a message, such as a map's key and value; `None` if it is damaged.
#[inline(always)]
pub(crate) fn pair(message: &[u8]) -> Option<(&[u8], &[u8])> {
    short_pair(message).or_else(|| unusual_pair(message))
}

/// Nearly every tag is a short key, then a short value.
#[inline(always)]
fn short_pair(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, key_length @ ..0x80, ref rest @ ..] = *message else { return None };
    let (key, &[0x12, length @ ..0x80, ref value @ ..]) = rest.split_at_checked(key_length.into())? else {
        return None;
    };
    (value.len() == usize::from(length)).then_some((key, value))
}

fn unusual_pair(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut pair: (&[u8], &[u8]) = (&[], &[]);
    let mut fields = fields(message);
    for field in &mut fields {
        match field {
            (1, Value::Bytes(bytes)) => pair.0 = bytes,
            (2, Value::Bytes(bytes)) => pair.1 = bytes,
            _ => {}
        }
    }
    fields.rest.is_empty().then_some(pair)
}

/// Appends fields to a buffer.
#[allow(dead_code, reason = "which writers are used depends on the features")]
pub(crate) trait Put {
    fn put_raw(&mut self, bytes: &[u8]);

    #[inline]
    fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.put_raw(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.put_raw(&[number as u8]);
    }

    #[inline]
    fn put_varint(&mut self, field: u64, number: u64) {
        self.put_number(field << 3);
        self.put_number(number);
    }

    #[inline]
    fn put_double(&mut self, field: u64, number: f64) {
        self.put_number(field << 3 | 1);
        self.put_raw(&number.to_le_bytes());
    }

    /// Opens a length-delimited field; the caller writes exactly `length` bytes next.
    #[inline]
    fn put_header(&mut self, field: u64, length: usize) {
        self.put_number(field << 3 | 2);
        self.put_number(length as u64);
    }

    #[inline]
    fn put_bytes(&mut self, field: u64, bytes: &[u8]) {
        self.put_header(field, bytes.len());
        self.put_raw(bytes);
    }

    #[inline]
    fn put_pair(&mut self, field: u64, key: &[u8], value: &[u8]) {
        let size = |bytes: &[u8]| 2 + (bytes.len() | 1).ilog2() as usize / 7 + bytes.len();
        self.put_header(field, size(key) + size(value));
        self.put_bytes(1, key);
        self.put_bytes(2, value);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl<const N: usize> Put for smallvec::SmallVec<u8, N> {
    #[inline]
    fn put_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice_copy(bytes);
    }
}
