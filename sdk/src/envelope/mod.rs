//! One model for the envelopes of every stream.
//!
//! An [`Envelope`] keeps the protobuf bytes that the platform sent and decodes a part when it is asked
//! for. Whichever stream it came from, it can be read in two shapes:
//!
//! | Shape | Methods |
//! |---|---|
//! | V2, the platform's own | [`source_id`](Envelope::source_id), [`instance_id`](Envelope::instance_id), [`tags`](Envelope::tags), [`payload`](Envelope::payload) |
//! | V1, as noaa shows it | [`origin`](Envelope::origin) to [`ip`](Envelope::ip), [`v1_tags`](Envelope::v1_tags), [`v1_events`](Envelope::v1_events) |
//!
//! The conversions are the platform's, so a nozzle sees the same values after it changes stream.

mod as_v1;
mod as_v2;
mod layout;
mod payload;
#[cfg(feature = "serde")]
mod serialize;
mod text;
pub mod v1;
pub(crate) mod wire;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

pub(crate) use layout::Layout;
pub use payload::{Counter, Event, Gauge, Log, LogStream, Metric, Payload, Timer};
pub use text::Text;
pub use uuid::Uuid;

/// Which protobuf schema an envelope's bytes follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// `events.Envelope`, from the WebSocket streams.
    V1,
    /// `loggregator.v2.Envelope`, from the RLP, and from the gateway once its JSON is transcoded.
    V2,
}

impl Encoding {
    pub(crate) fn tag_field(self) -> u64 {
        match self {
            Self::V1 => 17,
            Self::V2 => 9,
        }
    }
}

/// Which [`Payload`] an envelope has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// V1's `LogMessage` and `Error`.
    Log,
    /// V1's `CounterEvent`.
    Counter,
    /// V1's `ValueMetric` and `ContainerMetric`.
    Gauge,
    /// V1's `HttpStartStop`.
    Timer,
    /// Only V2 carries these.
    Event,
    /// No payload, or one of a type that this SDK does not know.
    Empty,
}

impl Kind {
    /// The name in lower case, as V2 spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Timer => "timer",
            Self::Event => "event",
            Self::Empty => "empty",
        }
    }
}

/// The bytes are not an envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a {0:?} envelope: the protobuf is cut short or damaged")]
pub struct DecodeError(pub(crate) Encoding);

/// One log line, metric or event, with what is known of its source.
///
/// ```
/// use nozzle_sdk::{Encoding, Envelope, Payload};
///
/// let envelope = Envelope::parse(Encoding::V2, b"\x12\x04shop\x22\x07\x0a\x05hello")?;
/// assert_eq!(envelope.source_id(), "shop");
/// assert!(matches!(envelope.payload(), Payload::Log(log) if log.message == "hello"));
/// # Ok::<(), nozzle_sdk::envelope::DecodeError>(())
/// ```
#[derive(Clone)]
pub struct Envelope<'a> {
    bytes: Cow<'a, [u8]>,
    layout: Layout,
    derived: OnceLock<as_v2::Derived>,
}

impl<'a> Envelope<'a> {
    /// A view of `bytes`. It checks the framing, and copies and allocates nothing.
    #[inline]
    pub fn parse(encoding: Encoding, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Ok(Self::with_layout(Layout::read(encoding, bytes)?, bytes))
    }

    #[inline]
    pub(crate) fn with_layout(layout: Layout, bytes: &'a [u8]) -> Self {
        Self { bytes: Cow::Borrowed(bytes), layout, derived: OnceLock::new() }
    }

    /// An envelope with its own copy of the bytes, to keep or to send to another task.
    #[inline]
    pub fn into_owned(self) -> Envelope<'static> {
        Envelope { bytes: Cow::Owned(self.bytes.into_owned()), layout: self.layout, derived: self.derived }
    }

    /// The schema of [`as_bytes`](Self::as_bytes).
    #[inline]
    pub fn encoding(&self) -> Encoding {
        self.layout.encoding
    }

    /// The protobuf bytes, which [`parse`](Self::parse) takes back.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The type of the payload, without decoding it.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.layout.kind
    }

    /// Nanoseconds since the Unix epoch; 0 if the sender set none.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.layout.timestamp
    }

    /// The value of one of the [`tags`](Self::tags).
    pub fn tag(&self, key: &str) -> Option<Text<'_>> {
        self.tags().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The app's name, from the tags. An empty one counts as missing.
    pub fn app_name(&self) -> Option<Text<'_>> {
        self.filled_tag("app_name")
    }

    /// The name of the app's space, from the tags.
    pub fn space_name(&self) -> Option<Text<'_>> {
        self.filled_tag("space_name")
    }

    /// The name of the app's organization, from the tags.
    pub fn organization_name(&self) -> Option<Text<'_>> {
        self.filled_tag("organization_name")
    }

    fn filled_tag(&self, key: &str) -> Option<Text<'_>> {
        self.sent_tag(key).filter(|value| !value.is_empty())
    }

    /// The entries of the envelope's own tag map, and V2's deprecated ones.
    #[inline]
    pub(crate) fn sent_tags(&self) -> impl Iterator<Item = (Text<'_>, Text<'_>)> {
        let deprecated = if self.layout.has_deprecated_tags { self.derived().as_slice() } else { &[] };
        let (mut first, mut second) =
            (wire::fields(self.layout.tags.of(&self.bytes)), wire::fields(deprecated));
        let field = self.encoding().tag_field();
        std::iter::from_fn(move || {
            let (key, value) = wire::pair(first.next_bytes(field).or_else(|| second.next_bytes(field))?)?;
            Some((Text(key), Text(value)))
        })
    }

    pub(crate) fn sent_tag(&self, key: &str) -> Option<Text<'_>> {
        self.sent_tags().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    #[inline]
    fn string(&self, index: usize) -> Text<'_> {
        Text(self.layout.strings[index].of(&self.bytes))
    }

    #[inline]
    fn payload_bytes(&self) -> &[u8] {
        self.layout.payload.of(&self.bytes)
    }
}

impl fmt::Debug for Envelope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Envelope")
            .field("timestamp", &self.timestamp())
            .field("source_id", &self.source_id())
            .field("instance_id", &self.instance_id())
            .field("payload", &self.payload())
            .field("tags", &fmt::from_fn(|f| f.debug_map().entries(self.tags()).finish()))
            .finish()
    }
}

/// The GUID in `text`, if it is written as the platform writes them.
pub(crate) fn guid(text: Text<'_>) -> Option<Uuid> {
    (text.len() == uuid::fmt::Hyphenated::LENGTH).then(|| Uuid::try_parse_ascii(&text).ok())?
}
