//! Payloads in V2's shape.

use std::fmt;

use super::v1::{ContainerMetric, ValueMetric};
use super::wire::{self, Fields, Value};
use super::{Kind, Text};

/// What an envelope carries.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum Payload<'a> {
    /// A log line.
    Log(Log<'a>),
    /// A count that only grows.
    Counter(Counter<'a>),
    /// One or more measurements.
    Gauge(Gauge<'a>),
    /// A span of time, usually an HTTP request; the details are in the tags.
    Timer(Timer<'a>),
    /// Something that happened.
    Event(Event<'a>),
    /// No payload, or one of a type that this SDK does not know.
    Empty,
}

/// A log line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Log<'a> {
    /// Any bytes, line breaks included.
    pub message: Text<'a>,
    /// Where it was written.
    pub stream: LogStream,
}

/// Where a log line was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "UPPERCASE"))]
pub enum LogStream {
    /// Standard output.
    #[default]
    Out,
    /// Standard error.
    Err,
}

impl LogStream {
    /// `OUT` or `ERR`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Out => "OUT",
            Self::Err => "ERR",
        }
    }
}

/// A count that only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Counter<'a> {
    /// What is counted.
    pub name: Text<'a>,
    /// The growth since the last envelope.
    pub delta: u64,
    /// The sum so far.
    pub total: u64,
}

/// One or more measurements, taken together.
#[derive(Clone, Copy)]
pub struct Gauge<'a>(pub(super) GaugeSource<'a>);

#[derive(Clone, Copy)]
pub(super) enum GaugeSource<'a> {
    V2(&'a [u8]),
    Value(ValueMetric<'a>),
    Container([f64; 5]),
}

/// One measurement of a [`Gauge`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Metric<'a> {
    /// What is measured.
    pub name: Text<'a>,
    /// May be NaN or infinite.
    #[cfg_attr(feature = "serde", serde(serialize_with = "super::serialize::double"))]
    pub value: f64,
    /// Free text, such as `bytes`.
    pub unit: Text<'a>,
}

/// A span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Timer<'a> {
    /// `http` for a request.
    pub name: Text<'a>,
    /// Nanoseconds since the Unix epoch.
    pub start: i64,
    /// Nanoseconds since the Unix epoch.
    pub stop: i64,
}

/// Something that happened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Event<'a> {
    /// One line.
    pub title: Text<'a>,
    /// The details.
    pub body: Text<'a>,
}

/// The names and units of a container's five measurements.
pub(super) const CONTAINER_METRICS: [(&str, &str); 5] = [
    ("cpu", "percentage"),
    ("memory", "bytes"),
    ("disk", "bytes"),
    ("memory_quota", "bytes"),
    ("disk_quota", "bytes"),
];

impl<'a> Gauge<'a> {
    pub(super) fn of_container(metric: &ContainerMetric<'_>) -> Self {
        Self(GaugeSource::Container([
            metric.cpu_percentage,
            metric.memory_bytes as f64,
            metric.disk_bytes as f64,
            metric.memory_bytes_quota.unwrap_or(0) as f64,
            metric.disk_bytes_quota.unwrap_or(0) as f64,
        ]))
    }

    /// The measurements, in no fixed order.
    #[inline]
    pub fn metrics(&self) -> impl Iterator<Item = Metric<'a>> + use<'a> {
        let source = self.0;
        let mut entries =
            if let GaugeSource::V2(bytes) = source { wire::fields(bytes) } else { Fields::default() };
        (0..).map_while(move |index| match source {
            GaugeSource::V2(_) => next_metric(&mut entries),
            GaugeSource::Value(metric) => (index == 0).then_some(metric),
            GaugeSource::Container(values) => CONTAINER_METRICS.get(index).map(|&(name, unit)| Metric {
                name: name.into(),
                value: values[index],
                unit: unit.into(),
            }),
        })
    }

    /// The measurement with this name.
    pub fn get(&self, name: &str) -> Option<Metric<'a>> {
        self.metrics().find(|metric| metric.name == name)
    }
}

impl fmt::Debug for Gauge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.metrics()).finish()
    }
}

pub(super) fn next_metric<'a>(entries: &mut Fields<'a>) -> Option<Metric<'a>> {
    let (name, measurement) = wire::pair(entries.next_bytes(1)?)?;
    let mut metric = Metric { name: Text(name), ..Metric::default() };
    for field in wire::fields(measurement) {
        match field {
            (1, Value::Bytes(unit)) => metric.unit = Text(unit),
            (2, Value::Double(value)) => metric.value = value,
            _ => {}
        }
    }
    Some(metric)
}

impl<'a> Payload<'a> {
    #[inline]
    pub(super) fn decode_v2(kind: Kind, bytes: &'a [u8]) -> Self {
        // A log, a counter and a timer are each a string, then up to two numbers.
        let string_and_numbers = || {
            let mut parts = (Text::default(), 0, 0);
            for field in wire::fields(bytes) {
                match field {
                    (1, Value::Bytes(text)) => parts.0 = Text(text),
                    (2, Value::Varint(number)) => parts.1 = number,
                    (3, Value::Varint(number)) => parts.2 = number,
                    _ => {}
                }
            }
            parts
        };
        match kind {
            Kind::Log => {
                let (message, stream, _) = string_and_numbers();
                Self::Log(Log { message, stream: if stream == 0 { LogStream::Out } else { LogStream::Err } })
            }
            Kind::Counter => {
                let (name, delta, total) = string_and_numbers();
                Self::Counter(Counter { name, delta, total })
            }
            Kind::Timer => {
                let (name, start, stop) = string_and_numbers();
                Self::Timer(Timer { name, start: start as i64, stop: stop as i64 })
            }
            Kind::Gauge => Self::Gauge(Gauge(GaugeSource::V2(bytes))),
            Kind::Event => {
                let (title, body) = wire::pair(bytes).unwrap_or_default();
                Self::Event(Event { title: Text(title), body: Text(body) })
            }
            Kind::Empty => Self::Empty,
        }
    }
}
