use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use super::encode;
use crate::envelope::wire::Put;
use crate::envelope::{Counter, DecodeError, Event, Log, LogStream, Metric, Timer};
use crate::{Encoding, Envelope, Payload};

/// A made-up envelope, for either encoding. It has the current time and no tags until it is given some.
///
/// ```
/// use nozzle_sdk::testing::Sample;
///
/// let sample = Sample::log("shop", "out of stock").tag("origin", "rep").instance("0");
/// assert_eq!(sample.v1().origin(), "rep");
/// assert_eq!(sample.v2().source_id(), "shop");
/// ```
#[derive(Clone, Debug)]
pub struct Sample {
    timestamp: i64,
    source_id: String,
    instance_id: String,
    tags: BTreeMap<Vec<u8>, Vec<u8>>,
    payload: Vec<u8>,
}

impl Sample {
    fn new(source_id: &str, payload: Vec<u8>) -> Self {
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
        Self {
            timestamp,
            source_id: source_id.into(),
            instance_id: String::new(),
            tags: BTreeMap::new(),
            payload,
        }
    }

    fn of(source_id: &str, payload: Payload<'_>) -> Self {
        Self::new(source_id, encode::v2_payload(payload))
    }

    /// A line on standard output.
    pub fn log(source_id: &str, message: impl AsRef<[u8]>) -> Self {
        Self::of(source_id, Payload::Log(Log { message: message.as_ref().into(), stream: LogStream::Out }))
    }

    /// A line on standard error.
    pub fn error_log(source_id: &str, message: impl AsRef<[u8]>) -> Self {
        Self::of(source_id, Payload::Log(Log { message: message.as_ref().into(), stream: LogStream::Err }))
    }

    /// A counter.
    pub fn counter(source_id: &str, name: &str, delta: u64, total: u64) -> Self {
        Self::of(source_id, Payload::Counter(Counter { name: name.into(), delta, total }))
    }

    /// A gauge of measurements, each a name, a value and a unit.
    pub fn gauge(source_id: &str, metrics: &[(&str, f64, &str)]) -> Self {
        let metrics =
            metrics.iter().map(|&(name, value, unit)| Metric { name: name.into(), value, unit: unit.into() });
        Self::new(source_id, encode::v2_gauge(metrics))
    }

    /// A timer. Tags such as `request_id`, `method` and `uri` make it an HTTP request.
    pub fn timer(source_id: &str, name: &str, start: i64, stop: i64) -> Self {
        Self::of(source_id, Payload::Timer(Timer { name: name.into(), start, stop }))
    }

    /// An event, which only V2 streams carry.
    pub fn event(source_id: &str, title: &str, body: &str) -> Self {
        Self::of(source_id, Payload::Event(Event { title: title.into(), body: body.into() }))
    }

    /// Sets a tag. In V1, `origin`, `deployment`, `job`, `index`, `ip` and `source_type` become fields.
    pub fn tag(mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.tags.insert(key.as_ref().into(), value.as_ref().into());
        self
    }

    /// Sets the instance id.
    pub fn instance(mut self, instance_id: &str) -> Self {
        self.instance_id = instance_id.into();
        self
    }

    /// Sets the time, in nanoseconds since the Unix epoch.
    pub fn timestamp(mut self, timestamp: i64) -> Self {
        self.timestamp = timestamp;
        self
    }

    /// The envelope as a V2 stream carries it.
    pub fn v2(&self) -> Envelope<'static> {
        let mut out = Vec::new();
        out.put_varint(1, self.timestamp as u64);
        out.put_bytes(2, self.source_id.as_bytes());
        out.put_raw(&self.payload);
        out.put_bytes(8, self.instance_id.as_bytes());
        self.tags.iter().for_each(|(key, value)| out.put_pair(9, key, value));
        owned(Encoding::V2, &out)
    }

    /// The envelope as the V1 Firehose carries it; of a gauge that V1 splits, the first.
    ///
    /// # Panics
    ///
    /// If V1 cannot express it: an event, or a gauge without measurements.
    pub fn v1(&self) -> Envelope<'static> {
        owned(Encoding::V1, encode::v1(&self.v2()).first().expect("V1 has no envelope for this sample"))
    }
}

impl From<Sample> for Envelope<'static> {
    fn from(sample: Sample) -> Self {
        sample.v2()
    }
}

fn owned(encoding: Encoding, bytes: &[u8]) -> Envelope<'static> {
    Envelope::parse(encoding, bytes).expect("the kit writes whole envelopes").into_owned()
}

/// The envelopes of a capture: records of a 4-byte big-endian length, then that many bytes of protobuf.
pub fn read_capture(encoding: Encoding, mut capture: &[u8]) -> Result<Vec<Envelope<'static>>, DecodeError> {
    let mut envelopes = Vec::new();
    while !capture.is_empty() {
        let record = capture
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
        let (bytes, rest) = record.ok_or(DecodeError(encoding))?;
        envelopes.push(Envelope::parse(encoding, bytes)?.into_owned());
        capture = rest;
    }
    Ok(envelopes)
}
