//! Any envelope in V1's shape: V1 as it was sent, V2 as Doppler converts it.

use super::payload::{CONTAINER_METRICS, next_metric};
use super::v1::{
    self, ContainerMetric, EventType, Forwarded, HttpStartStop, LogMessage, METHODS, PEER_TYPES,
};
use super::wire::{self, Fields};
use super::{Encoding, Envelope, Gauge, Kind, Payload, Text, Timer, guid};

/// The tags of V2 that are the envelope's own fields in V1, in the order of [`Layout::strings`](super::Layout).
pub(super) const ENVELOPE_FIELDS: [&str; 5] = ["origin", "deployment", "job", "index", "ip"];
pub(super) const TYPE_TAG: &str = "__v1_type";
pub(super) const HTTP_FIELDS: [&str; 10] = [
    "request_id",
    "peer_type",
    "method",
    "uri",
    "remote_address",
    "user_agent",
    "status_code",
    "content_length",
    "routing_instance_id",
    "forwarded",
];

/// The tags of V2 that are fields of the payload in V1.
pub(super) fn payload_fields(event_type: Option<EventType>) -> &'static [&'static str] {
    match event_type {
        Some(EventType::LogMessage) => &["source_type"],
        Some(EventType::Error) => &["source", "code"],
        Some(EventType::HttpStartStop) => &HTTP_FIELDS,
        _ => &[],
    }
}

/// Whether V1 has a field for this tag of V2.
#[inline]
pub(super) fn is_field(key: Text<'_>, payload_fields: &[&str]) -> bool {
    key == TYPE_TAG || ENVELOPE_FIELDS.iter().chain(payload_fields).any(|field| key == *field)
}

impl Envelope<'_> {
    /// The component that sent the envelope, such as `rep`; empty if unknown.
    #[inline]
    pub fn origin(&self) -> Text<'_> {
        self.envelope_field(0)
    }

    /// The sender's BOSH deployment.
    #[inline]
    pub fn deployment(&self) -> Text<'_> {
        self.envelope_field(1)
    }

    /// The sender's BOSH instance group.
    #[inline]
    pub fn job(&self) -> Text<'_> {
        self.envelope_field(2)
    }

    /// The sender's BOSH instance id.
    #[inline]
    pub fn index(&self) -> Text<'_> {
        self.envelope_field(3)
    }

    /// The sender's address.
    #[inline]
    pub fn ip(&self) -> Text<'_> {
        self.envelope_field(4)
    }

    #[inline]
    fn envelope_field(&self, index: usize) -> Text<'_> {
        match self.encoding() {
            Encoding::V1 => self.string(index),
            Encoding::V2 => self.sent_tag(ENVELOPE_FIELDS[index]).unwrap_or_default(),
        }
    }

    /// The type of the [`v1_events`](Self::v1_events); `None` for what V1 cannot express.
    #[inline]
    pub fn v1_type(&self) -> Option<EventType> {
        match (self.encoding(), self.kind()) {
            (Encoding::V1, _) => self.layout.event_type,
            (_, Kind::Log) if self.is_error() => Some(EventType::Error),
            (_, Kind::Log) => Some(EventType::LogMessage),
            (_, Kind::Counter) => Some(EventType::CounterEvent),
            (_, Kind::Timer) => Some(EventType::HttpStartStop),
            (_, Kind::Gauge) => {
                Some(self.converted().map_or(EventType::ValueMetric, |event| event.event_type()))
            }
            (_, Kind::Event | Kind::Empty) => None,
        }
    }

    /// The payload in V1's shape.
    ///
    /// That is one event, except that a V2 gauge gives a `ValueMetric` for each measurement, and that a V2
    /// event or an envelope without payload gives none. Unlike Doppler, this keeps an empty log line and a
    /// timer without a request id.
    #[inline]
    pub fn v1_events(&self) -> impl Iterator<Item = v1::Event<'_>> {
        let mut single = match self.encoding() {
            Encoding::V1 => self.sent_event(),
            Encoding::V2 => self.converted(),
        };
        let split = single.is_none() && self.kind() == Kind::Gauge;
        let mut metrics = if split { wire::fields(self.payload_bytes()) } else { Fields::default() };
        std::iter::from_fn(move || {
            single.take().or_else(|| next_metric(&mut metrics).map(v1::Event::ValueMetric))
        })
    }

    /// The tags in V1's shape: without those that are fields there, and with `source_id`.
    #[inline]
    pub fn v1_tags(&self) -> impl Iterator<Item = (Text<'_>, Text<'_>)> {
        let converts = self.encoding() == Encoding::V2;
        let event_type = if converts { self.v1_type() } else { None };
        let moved = payload_fields(event_type);
        let tags_instance = matches!(event_type, Some(EventType::CounterEvent | EventType::ValueMetric));
        let added =
            [("source_id", 0, converts), ("instance_id", 1, tags_instance)].map(|(key, index, applies)| {
                Some((Text::from(key), self.string(index))).filter(|(_, value)| applies && !value.is_empty())
            });
        let replaced = move |key| added.iter().flatten().any(|(name, _)| *name == key);
        self.sent_tags()
            .filter(move |&(key, _)| !converts || !(is_field(key, moved) || replaced(key)))
            .chain(added.into_iter().flatten())
    }

    /// The payload of a V1 envelope.
    #[inline(always)]
    pub(super) fn sent_event(&self) -> Option<v1::Event<'_>> {
        let event_type = self.layout.event_type.filter(|_| self.kind() != Kind::Empty)?;
        Some(v1::Event::decode(event_type, self.payload_bytes()))
    }

    fn is_error(&self) -> bool {
        self.sent_tag(TYPE_TAG).is_some_and(|name| name == EventType::Error.as_str())
    }

    /// The one V1 event of a V2 envelope, if it has exactly one.
    fn converted(&self) -> Option<v1::Event<'_>> {
        let tag = |key| self.sent_tag(key).unwrap_or_default();
        Some(match self.payload() {
            Payload::Log(log) if self.is_error() => v1::Event::Error(v1::Error {
                source: tag("source"),
                code: tag("code").parse().unwrap_or(0),
                message: log.message,
            }),
            Payload::Log(log) => v1::Event::LogMessage(LogMessage {
                message: log.message,
                message_type: log.stream,
                timestamp: self.timestamp(),
                app_id: self.source_id(),
                source_type: tag("source_type"),
                source_instance: self.instance_id(),
            }),
            Payload::Counter(counter) => v1::Event::CounterEvent(counter),
            Payload::Gauge(gauge) => v1::Event::ContainerMetric(self.container_metric(gauge)?),
            Payload::Timer(timer) => v1::Event::HttpStartStop(self.http_start_stop(timer)),
            Payload::Event(_) | Payload::Empty => return None,
        })
    }

    fn container_metric(&self, gauge: Gauge<'_>) -> Option<ContainerMetric<'_>> {
        let mut values = [None; 5];
        let mut instance_index = None;
        for metric in gauge.metrics() {
            if let Some(index) = CONTAINER_METRICS.iter().position(|(name, _)| metric.name == *name) {
                values[index] = (!metric.unit.is_empty() || metric.value != 0.0).then_some(metric.value);
            } else if metric.name == "instance_index" {
                instance_index = Some(metric.value as i32);
            }
        }
        let [cpu, memory, disk, memory_quota, disk_quota] = values;
        Some(ContainerMetric {
            cpu_percentage: cpu?,
            memory_bytes: memory? as u64,
            disk_bytes: disk? as u64,
            memory_bytes_quota: Some(memory_quota? as u64),
            disk_bytes_quota: Some(disk_quota? as u64),
            application_id: self.source_id(),
            instance_index: instance_index.or_else(|| self.instance_id().parse()).unwrap_or(0),
        })
    }

    fn http_start_stop(&self, timer: Timer<'_>) -> HttpStartStop<'_> {
        let mut values = [Text::default(); HTTP_FIELDS.len()];
        for (key, value) in self.sent_tags() {
            if let Some(index) = HTTP_FIELDS.iter().position(|field| key == *field) {
                values[index] = value;
            }
        }
        let [
            request_id,
            peer_type,
            method,
            uri,
            remote_address,
            user_agent,
            status,
            length,
            instance_id,
            forwarded,
        ] = values;
        let known = |names: &[&'static str], name: Text<'_>| {
            Text::from(names.iter().copied().find(|known| name == *known).unwrap_or(names[0]))
        };
        HttpStartStop {
            start_timestamp: timer.start,
            stop_timestamp: timer.stop,
            request_id: guid(request_id),
            peer_type: known(PEER_TYPES, peer_type),
            method: known(METHODS, method),
            uri,
            remote_address,
            user_agent,
            status_code: status.parse().unwrap_or(0),
            content_length: length.parse().unwrap_or(0),
            application_id: guid(self.source_id()),
            instance_index: Some(self.instance_id().parse().unwrap_or(0)),
            instance_id,
            forwarded: Forwarded { fields: &[], lines: Some(forwarded.0) },
        }
    }
}
