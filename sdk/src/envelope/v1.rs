//! Events in V1's shape, as noaa and the dropsonde protocol name them.
//!
//! [`Envelope::v1_events`](super::Envelope::v1_events) gives these for an envelope of any stream.

use std::fmt;

use super::wire::{self, Value};
use super::{Kind, LogStream, Text, Uuid};

/// The type of a V1 event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs, reason = "each is described on its struct")]
pub enum EventType {
    HttpStartStop = 4,
    LogMessage,
    ValueMetric,
    CounterEvent,
    Error,
    ContainerMetric,
}

impl EventType {
    /// Every type, in the order of their numbers.
    pub const ALL: [Self; 6] = [
        Self::HttpStartStop,
        Self::LogMessage,
        Self::ValueMetric,
        Self::CounterEvent,
        Self::Error,
        Self::ContainerMetric,
    ];

    /// The name, such as `LogMessage`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::HttpStartStop => "HttpStartStop",
            Self::LogMessage => "LogMessage",
            Self::ValueMetric => "ValueMetric",
            Self::CounterEvent => "CounterEvent",
            Self::Error => "Error",
            Self::ContainerMetric => "ContainerMetric",
        }
    }

    /// What this type is in V2's shape.
    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::HttpStartStop => Kind::Timer,
            Self::LogMessage | Self::Error => Kind::Log,
            Self::ValueMetric | Self::ContainerMetric => Kind::Gauge,
            Self::CounterEvent => Kind::Counter,
        }
    }

    #[inline]
    pub(super) fn from_number(number: u64) -> Option<Self> {
        Self::ALL.get(usize::try_from(number.checked_sub(Self::HttpStartStop as u64)?).ok()?).copied()
    }
}

/// The payload of a V1 envelope.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs, reason = "each is described on its struct")]
pub enum Event<'a> {
    HttpStartStop(HttpStartStop<'a>),
    LogMessage(LogMessage<'a>),
    ValueMetric(ValueMetric<'a>),
    CounterEvent(CounterEvent<'a>),
    Error(Error<'a>),
    ContainerMetric(ContainerMetric<'a>),
}

/// A log line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct LogMessage<'a> {
    /// Any bytes, line breaks included.
    pub message: Text<'a>,
    /// Where it was written.
    pub message_type: LogStream,
    /// Nanoseconds since the Unix epoch.
    pub timestamp: i64,
    /// An app's GUID, or a component's name.
    pub app_id: Text<'a>,
    /// Such as `APP/PROC/WEB` or `RTR`.
    pub source_type: Text<'a>,
    /// The instance's index.
    pub source_instance: Text<'a>,
}

/// One measurement.
pub type ValueMetric<'a> = super::Metric<'a>;

/// A count that only grows.
pub type CounterEvent<'a> = super::Counter<'a>;

/// An error in a component.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Error<'a> {
    /// The part that failed.
    pub source: Text<'a>,
    /// Its meaning is up to the source.
    pub code: i32,
    /// What went wrong.
    pub message: Text<'a>,
}

/// What one app instance uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ContainerMetric<'a> {
    /// The app's GUID.
    pub application_id: Text<'a>,
    /// The instance's index.
    pub instance_index: i32,
    /// 100 is one core.
    #[cfg_attr(feature = "serde", serde(serialize_with = "super::serialize::double"))]
    pub cpu_percentage: f64,
    /// Memory in use.
    pub memory_bytes: u64,
    /// Disk in use.
    pub disk_bytes: u64,
    /// The memory limit.
    pub memory_bytes_quota: Option<u64>,
    /// The disk limit.
    pub disk_bytes_quota: Option<u64>,
}

/// One HTTP request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct HttpStartStop<'a> {
    /// Nanoseconds since the Unix epoch.
    pub start_timestamp: i64,
    /// Nanoseconds since the Unix epoch.
    pub stop_timestamp: i64,
    /// The same on the client's and the server's event.
    pub request_id: Option<Uuid>,
    /// `Client` or `Server`; `0` if the platform knew neither.
    pub peer_type: Text<'a>,
    /// Such as `GET`; `0` if V1 has no number for the method.
    pub method: Text<'a>,
    /// The request's URI.
    pub uri: Text<'a>,
    /// The peer's address.
    pub remote_address: Text<'a>,
    /// The `User-Agent` header.
    pub user_agent: Text<'a>,
    /// The response's status.
    pub status_code: i32,
    /// The response's length in bytes.
    pub content_length: i64,
    /// The app that answered.
    pub application_id: Option<Uuid>,
    /// The index of the instance that answered.
    pub instance_index: Option<i32>,
    /// The id of the instance that answered.
    pub instance_id: Text<'a>,
    /// The `X-Forwarded-For` addresses.
    pub forwarded: Forwarded<'a>,
}

/// The `X-Forwarded-For` addresses of a request.
#[derive(Clone, Copy, Default)]
pub struct Forwarded<'a> {
    /// A V1 payload, which repeats the field.
    pub(super) fields: &'a [u8],
    /// A V2 tag, which has one address a line.
    pub(super) lines: Option<&'a [u8]>,
}

impl<'a> Forwarded<'a> {
    /// The addresses, in order. The platform writes "none" as one empty address.
    pub fn iter(&self) -> impl Iterator<Item = Text<'a>> + use<'a> {
        let mut fields = wire::fields(self.fields);
        let lines = self.lines.into_iter().flat_map(|lines| lines.split(|&byte| byte == b'\n'));
        std::iter::from_fn(move || fields.next_bytes(15)).chain(lines).map(Text)
    }
}

impl PartialEq for Forwarded<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Forwarded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Enum names by number. The platform sends 0 for a name that it does not know, and prints that as `0`.
pub(crate) const PEER_TYPES: &[&str] = &["0", "Client", "Server"];
#[rustfmt::skip]
pub(crate) const METHODS: &[&str] = &[
    "0", "GET", "POST", "PUT", "DELETE", "HEAD", "ACL", "BASELINE_CONTROL", "BIND", "CHECKIN", "CHECKOUT",
    "CONNECT", "COPY", "DEBUG", "LABEL", "LINK", "LOCK", "MERGE", "MKACTIVITY", "MKCALENDAR", "MKCOL",
    "MKREDIRECTREF", "MKWORKSPACE", "MOVE", "OPTIONS", "ORDERPATCH", "PATCH", "PRI", "PROPFIND", "PROPPATCH",
    "REBIND", "REPORT", "SEARCH", "SHOWMETHOD", "SPACEJUMP", "TEXTSEARCH", "TRACE", "TRACK", "UNBIND",
    "UNCHECKOUT", "UNLINK", "UNLOCK", "UPDATE", "UPDATEREDIRECTREF", "VERSION_CONTROL",
];

fn enum_name(names: &[&'static str], number: u64) -> Text<'static> {
    usize::try_from(number).ok().and_then(|index| names.get(index)).copied().unwrap_or(names[0]).into()
}

impl Event<'_> {
    /// Which variant this is.
    #[inline]
    pub fn event_type(&self) -> EventType {
        match self {
            Self::HttpStartStop(_) => EventType::HttpStartStop,
            Self::LogMessage(_) => EventType::LogMessage,
            Self::ValueMetric(_) => EventType::ValueMetric,
            Self::CounterEvent(_) => EventType::CounterEvent,
            Self::Error(_) => EventType::Error,
            Self::ContainerMetric(_) => EventType::ContainerMetric,
        }
    }
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub(super) fn decode(event_type: EventType, bytes: &'a [u8]) -> Self {
        match event_type {
            EventType::HttpStartStop => Self::HttpStartStop(http_start_stop(bytes)),
            EventType::LogMessage => Self::LogMessage(log_message(bytes)),
            EventType::ValueMetric => Self::ValueMetric(value_metric(bytes)),
            EventType::CounterEvent => Self::CounterEvent(counter_event(bytes)),
            EventType::Error => Self::Error(error(bytes)),
            EventType::ContainerMetric => Self::ContainerMetric(container_metric(bytes)),
        }
    }
}

fn log_message(bytes: &[u8]) -> LogMessage<'_> {
    let mut log = LogMessage::default();
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Bytes(text)) => log.message = Text(text),
            (2, Value::Varint(2)) => log.message_type = LogStream::Err,
            (3, Value::Varint(number)) => log.timestamp = number as i64,
            (4, Value::Bytes(text)) => log.app_id = Text(text),
            (5, Value::Bytes(text)) => log.source_type = Text(text),
            (6, Value::Bytes(text)) => log.source_instance = Text(text),
            _ => {}
        }
    }
    log
}

fn value_metric(bytes: &[u8]) -> ValueMetric<'_> {
    let mut metric = ValueMetric::default();
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Bytes(text)) => metric.name = Text(text),
            (2, Value::Double(number)) => metric.value = number,
            (3, Value::Bytes(text)) => metric.unit = Text(text),
            _ => {}
        }
    }
    metric
}

fn counter_event(bytes: &[u8]) -> CounterEvent<'_> {
    let mut counter = CounterEvent::default();
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Bytes(text)) => counter.name = Text(text),
            (2, Value::Varint(number)) => counter.delta = number,
            (3, Value::Varint(number)) => counter.total = number,
            _ => {}
        }
    }
    counter
}

fn error(bytes: &[u8]) -> Error<'_> {
    let mut error = Error::default();
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Bytes(text)) => error.source = Text(text),
            (2, Value::Varint(number)) => error.code = number as i32,
            (3, Value::Bytes(text)) => error.message = Text(text),
            _ => {}
        }
    }
    error
}

fn container_metric(bytes: &[u8]) -> ContainerMetric<'_> {
    let mut metric = ContainerMetric::default();
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Bytes(text)) => metric.application_id = Text(text),
            (2, Value::Varint(number)) => metric.instance_index = number as i32,
            (3, Value::Double(number)) => metric.cpu_percentage = number,
            (4, Value::Varint(number)) => metric.memory_bytes = number,
            (5, Value::Varint(number)) => metric.disk_bytes = number,
            (6, Value::Varint(number)) => metric.memory_bytes_quota = Some(number),
            (7, Value::Varint(number)) => metric.disk_bytes_quota = Some(number),
            _ => {}
        }
    }
    metric
}

fn http_start_stop(bytes: &[u8]) -> HttpStartStop<'_> {
    let mut http = HttpStartStop {
        peer_type: enum_name(PEER_TYPES, 0),
        method: enum_name(METHODS, 0),
        forwarded: Forwarded { fields: bytes, lines: None },
        ..HttpStartStop::default()
    };
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Varint(number)) => http.start_timestamp = number as i64,
            (2, Value::Varint(number)) => http.stop_timestamp = number as i64,
            (3, Value::Bytes(id)) => http.request_id = Some(uuid(id)),
            (4, Value::Varint(number)) => http.peer_type = enum_name(PEER_TYPES, number),
            (5, Value::Varint(number)) => http.method = enum_name(METHODS, number),
            (6, Value::Bytes(text)) => http.uri = Text(text),
            (7, Value::Bytes(text)) => http.remote_address = Text(text),
            (8, Value::Bytes(text)) => http.user_agent = Text(text),
            (9, Value::Varint(number)) => http.status_code = number as i32,
            (10, Value::Varint(number)) => http.content_length = number as i64,
            (12, Value::Bytes(id)) => http.application_id = Some(uuid(id)),
            (13, Value::Varint(number)) => http.instance_index = Some(number as i32),
            (14, Value::Bytes(text)) => http.instance_id = Text(text),
            _ => {}
        }
    }
    http
}

/// The 16 bytes are `low`, then `high`, each little-endian.
fn uuid(bytes: &[u8]) -> Uuid {
    let (mut low, mut high) = (0, 0);
    for field in wire::fields(bytes) {
        match field {
            (1, Value::Varint(number)) => low = number,
            (2, Value::Varint(number)) => high = number,
            _ => {}
        }
    }
    Uuid::from_u64_pair(low.swap_bytes(), high.swap_bytes())
}
