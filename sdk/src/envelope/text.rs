use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

/// A string as the platform sent it: nearly always UTF-8, but nothing promises that.
///
/// It dereferences to its bytes and compares with `str`. Printing or serializing it replaces what is
/// not UTF-8 with U+FFFD.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<'a>(pub(crate) &'a [u8]);

impl<'a> Text<'a> {
    /// The bytes, unchecked.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The string, if it is UTF-8.
    #[inline]
    pub fn to_str(self) -> Option<&'a str> {
        str::from_utf8(self.0).ok()
    }

    /// The string, with U+FFFD for what is not UTF-8.
    #[inline]
    pub fn to_string_lossy(self) -> Cow<'a, str> {
        // `from_utf8` has a fast path for ASCII that `from_utf8_lossy` lacks.
        self.to_str().map_or_else(|| String::from_utf8_lossy(self.0), Cow::Borrowed)
    }

    pub(crate) fn parse<T: std::str::FromStr>(self) -> Option<T> {
        self.to_str()?.parse().ok()
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl PartialEq<&str> for Text<'_> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_string_lossy())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string_lossy(), f)
    }
}
