//! Any envelope in V2's shape: V2 as it was sent, V1 as the platform's agent converts it.

use smallvec::SmallVec;

use super::as_v1::{ENVELOPE_FIELDS, HTTP_FIELDS, TYPE_TAG, is_field, payload_fields};
use super::payload::GaugeSource;
use super::v1::{self, EventType};
use super::wire::{self, Put, Value};
use super::{Encoding, Envelope, Gauge, Kind, Log, LogStream, Payload, Text, Timer, Uuid};

/// The strings of V2's shape that are not in the envelope's bytes, such as a UUID or a number as text.
/// They are written on first use, as protobuf fields, and fit inline unless they are unusually long.
pub(super) type Derived = SmallVec<u8, 160>;

const SOURCE_ID: u64 = 1;
const INSTANCE_ID: u64 = 2;
const REQUEST_ID: u64 = 3;
const CODE: u64 = 4;
const CONTENT_LENGTH: u64 = 5;
const FORWARDED: u64 = 6;

impl Envelope<'_> {
    /// The payload in V2's shape.
    #[inline]
    pub fn payload(&self) -> Payload<'_> {
        if self.encoding() == Encoding::V2 {
            return Payload::decode_v2(self.kind(), self.payload_bytes());
        }
        if self.layout.event_type == Some(EventType::LogMessage)
            && let Some(log) = leading_log(self.payload_bytes())
        {
            return Payload::Log(log);
        }
        match self.sent_event() {
            Some(v1::Event::LogMessage(log)) => {
                Payload::Log(Log { message: log.message, stream: log.message_type })
            }
            Some(v1::Event::Error(error)) => {
                Payload::Log(Log { message: error.message, stream: LogStream::Out })
            }
            Some(v1::Event::CounterEvent(counter)) => Payload::Counter(counter),
            Some(v1::Event::ValueMetric(metric)) => Payload::Gauge(Gauge(GaugeSource::Value(metric))),
            Some(v1::Event::ContainerMetric(metric)) => Payload::Gauge(Gauge::of_container(&metric)),
            Some(v1::Event::HttpStartStop(http)) => Payload::Timer(Timer {
                name: "http".into(),
                start: http.start_timestamp,
                stop: http.stop_timestamp,
            }),
            None => Payload::Empty,
        }
    }

    /// The app's GUID, or the name of the component that the envelope is about.
    pub fn source_id(&self) -> Text<'_> {
        if self.encoding() == Encoding::V2 {
            return self.string(0);
        }
        let app_id = match self.layout.event_type {
            Some(EventType::LogMessage) => self.payload_string(4),
            Some(EventType::ContainerMetric) => self.payload_string(1),
            Some(EventType::HttpStartStop) => return self.derived_text(SOURCE_ID),
            _ => Text::default(),
        };
        if !app_id.is_empty() {
            return app_id;
        }
        self.sent_tag("source_id").unwrap_or_else(|| self.derived_text(SOURCE_ID))
    }

    /// Which instance of the source; often empty for components.
    pub fn instance_id(&self) -> Text<'_> {
        match (self.encoding(), self.layout.event_type) {
            (Encoding::V2, _) => self.string(1),
            (_, Some(EventType::LogMessage)) => self.payload_string(6),
            (_, Some(EventType::ContainerMetric | EventType::HttpStartStop)) => {
                self.derived_text(INSTANCE_ID)
            }
            (_, Some(EventType::CounterEvent | EventType::ValueMetric)) => {
                self.sent_tag("instance_id").unwrap_or_default()
            }
            _ => Text::default(),
        }
    }

    /// Every tag in V2's shape, as key and value, in no fixed order.
    ///
    /// For a V1 envelope these include the fields that V2 keeps as tags: `origin`, `deployment`, `job`,
    /// `index`, `ip`, `__v1_type`, a log's `source_type`, and the details of a request or an error.
    #[inline]
    pub fn tags(&self) -> impl Iterator<Item = (Text<'_>, Text<'_>)> {
        let converts = self.encoding() == Encoding::V1;
        let event_type = self.layout.event_type;
        let moved = payload_fields(event_type.filter(|_| self.kind() != Kind::Empty));
        let stays = move |key: Text<'_>| {
            let is_instance = event_type == Some(EventType::CounterEvent) && key == "instance_id";
            !(is_instance || key == "source_id" || is_field(key, moved))
        };
        let of_envelope = ENVELOPE_FIELDS[..if converts { ENVELOPE_FIELDS.len() } else { 0 }]
            .iter()
            .enumerate()
            .map(|(index, &key)| (key, self.string(index)))
            .chain(event_type.map(|event_type| (TYPE_TAG, event_type.as_str().into())));
        let mut values = None;
        let of_payload = moved.iter().enumerate().map(move |(index, &key)| {
            (key, values.get_or_insert_with(|| self.payload_field_values())[index])
        });
        self.sent_tags()
            .filter(move |&(key, _)| !converts || stays(key))
            .chain(of_envelope.chain(of_payload).map(|(key, value)| (key.into(), value)))
    }

    /// In the order of [`payload_fields`].
    fn payload_field_values(&self) -> [Text<'_>; HTTP_FIELDS.len()] {
        let mut values = [Text::default(); HTTP_FIELDS.len()];
        match self.sent_event() {
            Some(v1::Event::LogMessage(log)) => values[0] = log.source_type,
            Some(v1::Event::Error(error)) => (values[0], values[1]) = (error.source, self.derived_text(CODE)),
            Some(v1::Event::HttpStartStop(http)) => {
                values = [
                    self.derived_text(REQUEST_ID),
                    http.peer_type,
                    http.method,
                    http.uri,
                    http.remote_address,
                    http.user_agent,
                    self.derived_text(CODE),
                    self.derived_text(CONTENT_LENGTH),
                    http.instance_id,
                    self.derived_text(FORWARDED),
                ];
            }
            _ => {}
        }
        values
    }

    fn payload_string(&self, field: u64) -> Text<'_> {
        Text(wire::fields(self.payload_bytes()).next_bytes(field).unwrap_or_default())
    }

    fn derived_text(&self, field: u64) -> Text<'_> {
        Text(wire::fields(self.derived()).next_bytes(field).unwrap_or_default())
    }

    pub(super) fn derived(&self) -> &Derived {
        self.derived.get_or_init(|| match self.encoding() {
            Encoding::V1 => self.derive_from_v1(),
            Encoding::V2 => self.deprecated_tags_as_text(),
        })
    }

    fn derive_from_v1(&self) -> Derived {
        let mut out = Derived::new();
        let event = self.sent_event();
        match event {
            Some(v1::Event::HttpStartStop(http)) => {
                put_integer(&mut out, INSTANCE_ID, http.instance_index.unwrap_or(0));
                put_uuid(&mut out, REQUEST_ID, http.request_id.unwrap_or_default());
                put_integer(&mut out, CODE, http.status_code);
                put_integer(&mut out, CONTENT_LENGTH, http.content_length);
                let addresses: SmallVec<Text<'_>, 8> = http.forwarded.iter().collect();
                put_joined(&mut out, FORWARDED, &addresses, b'\n');
                if let Some(app_id) = http.application_id.filter(|id| !id.is_nil()) {
                    put_uuid(&mut out, SOURCE_ID, app_id);
                    return out;
                }
            }
            Some(v1::Event::ContainerMetric(metric)) => {
                put_integer(&mut out, INSTANCE_ID, metric.instance_index)
            }
            Some(v1::Event::Error(error)) => put_integer(&mut out, CODE, error.code),
            _ => {}
        }
        match self.sent_tag("source_id") {
            Some(source_id) => out.put_bytes(SOURCE_ID, &source_id),
            None => put_joined(&mut out, SOURCE_ID, &[self.deployment(), self.job()], b'/'),
        }
        out
    }

    /// The deprecated tags that no preferred tag overrides, as entries of the preferred map.
    fn deprecated_tags_as_text(&self) -> Derived {
        let entries = |field| {
            let mut fields = wire::fields(&self.bytes);
            std::iter::from_fn(move || wire::pair(fields.next_bytes(field)?))
        };
        let field = Encoding::V2.tag_field();
        let preferred: std::collections::HashSet<_> = entries(field).map(|(key, _)| key).collect();
        let mut out = Derived::new();
        for (key, value) in entries(3).filter(|(key, _)| !preferred.contains(key)) {
            match wire::fields(value).last() {
                Some((1, Value::Bytes(text))) => out.put_pair(field, key, text),
                Some((2, Value::Varint(number))) => {
                    out.put_pair(field, key, (number as i64).to_string().as_bytes())
                }
                Some((3, Value::Double(number))) => out.put_pair(field, key, number.to_string().as_bytes()),
                _ => {}
            }
        }
        out
    }
}

/// A `LogMessage` starts with the two fields that V2's log has, so the rest need not be read.
#[inline]
fn leading_log(payload: &[u8]) -> Option<Log<'_>> {
    let mut fields = wire::fields(payload);
    let ((1, Value::Bytes(message)), (2, Value::Varint(number))) = (fields.next()?, fields.next()?) else {
        return None;
    };
    Some(Log { message: Text(message), stream: if number == 2 { LogStream::Err } else { LogStream::Out } })
}

fn put_integer(out: &mut Derived, field: u64, number: impl itoa::Integer) {
    out.put_bytes(field, itoa::Buffer::new().format(number).as_bytes());
}

fn put_uuid(out: &mut Derived, field: u64, id: Uuid) {
    out.put_bytes(field, id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
}

fn put_joined(out: &mut Derived, field: u64, parts: &[Text<'_>], separator: u8) {
    out.put_header(field, parts.iter().map(|part| part.len() + 1).sum::<usize>().saturating_sub(1));
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        out.put_raw(part);
    }
}
