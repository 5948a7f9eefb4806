//! The `Serialize` implementations that cannot be derived.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::v1::Forwarded;
use super::{Envelope, Gauge, Payload, Text};

/// V2's shape: `timestamp`, `source_id`, `instance_id`, `tags`, and the payload under the name of its kind.
impl Serialize for Envelope<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Tags<'a>(&'a Envelope<'a>);
        impl Serialize for Tags<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.tags())
            }
        }

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("timestamp", &self.timestamp())?;
        map.serialize_entry("source_id", &self.source_id())?;
        map.serialize_entry("instance_id", &self.instance_id())?;
        map.serialize_entry("tags", &Tags(self))?;
        let kind = self.kind().as_str();
        match self.payload() {
            Payload::Log(log) => map.serialize_entry(kind, &log)?,
            Payload::Counter(counter) => map.serialize_entry(kind, &counter)?,
            Payload::Gauge(gauge) => map.serialize_entry(kind, &gauge)?,
            Payload::Timer(timer) => map.serialize_entry(kind, &timer)?,
            Payload::Event(event) => map.serialize_entry(kind, &event)?,
            Payload::Empty => {}
        }
        map.end()
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string_lossy())
    }
}

impl Serialize for Gauge<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.metrics())
    }
}

impl Serialize for Forwarded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// JSON has no NaN or infinity, so text formats get the strings that the gateway uses.
pub(super) fn double<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    match *number {
        number if number.is_finite() || !serializer.is_human_readable() => serializer.serialize_f64(number),
        f64::INFINITY => serializer.serialize_str("Infinity"),
        f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
        _ => serializer.serialize_str("NaN"),
    }
}
