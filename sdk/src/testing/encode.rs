//! Writes envelopes as the platform does: V1 or V2 protobuf, or the gateway's JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::envelope::v1::{self, METHODS, PEER_TYPES};
use crate::envelope::wire::Put;
use crate::envelope::{LogStream, Metric, Uuid};
use crate::{Encoding, Envelope, Payload, Text};

fn message(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

/// The V1 envelopes that Doppler makes of `envelope`.
pub(super) fn v1(envelope: &Envelope<'_>) -> Vec<Vec<u8>> {
    if envelope.encoding() == Encoding::V1 {
        return vec![envelope.as_bytes().to_vec()];
    }
    let encode = |event: v1::Event<'_>| {
        message(|out| {
            let event_type = event.event_type() as u64;
            out.put_bytes(1, &envelope.origin());
            out.put_varint(2, event_type);
            out.put_varint(6, envelope.timestamp() as u64);
            out.put_bytes(event_type + 3, &message(|out| put_v1_event(out, &event)));
            for (field, text) in
                (13..).zip([envelope.deployment(), envelope.job(), envelope.index(), envelope.ip()])
            {
                out.put_bytes(field, &text);
            }
            envelope.v1_tags().for_each(|(key, value)| out.put_pair(17, &key, &value));
        })
    };
    envelope.v1_events().map(encode).collect()
}

fn put_v1_event(out: &mut Vec<u8>, event: &v1::Event<'_>) {
    match event {
        v1::Event::LogMessage(log) => {
            out.put_bytes(1, &log.message);
            out.put_varint(2, if log.message_type == LogStream::Out { 1 } else { 2 });
            out.put_varint(3, log.timestamp as u64);
            out.put_bytes(4, &log.app_id);
            out.put_bytes(5, &log.source_type);
            out.put_bytes(6, &log.source_instance);
        }
        v1::Event::ValueMetric(metric) => {
            out.put_bytes(1, &metric.name);
            out.put_double(2, metric.value);
            out.put_bytes(3, &metric.unit);
        }
        v1::Event::CounterEvent(counter) => {
            put_string_and_numbers(out, counter.name, &[counter.delta, counter.total])
        }
        v1::Event::Error(error) => {
            put_string_and_numbers(out, error.source, &[error.code as u64]);
            out.put_bytes(3, &error.message);
        }
        v1::Event::ContainerMetric(metric) => {
            put_string_and_numbers(out, metric.application_id, &[metric.instance_index as u64]);
            out.put_double(3, metric.cpu_percentage);
            out.put_varint(4, metric.memory_bytes);
            out.put_varint(5, metric.disk_bytes);
            out.put_varint(6, metric.memory_bytes_quota.unwrap_or(0));
            out.put_varint(7, metric.disk_bytes_quota.unwrap_or(0));
        }
        v1::Event::HttpStartStop(http) => {
            let number =
                |names: &[&str], name: Text<'_>| names.iter().position(|known| name == *known).unwrap_or(0);
            out.put_varint(1, http.start_timestamp as u64);
            out.put_varint(2, http.stop_timestamp as u64);
            put_uuid(out, 3, http.request_id);
            out.put_varint(4, number(PEER_TYPES, http.peer_type) as u64);
            out.put_varint(5, number(METHODS, http.method) as u64);
            out.put_bytes(6, &http.uri);
            out.put_bytes(7, &http.remote_address);
            out.put_bytes(8, &http.user_agent);
            out.put_varint(9, http.status_code as u64);
            out.put_varint(10, http.content_length as u64);
            put_uuid(out, 12, http.application_id);
            out.put_varint(13, http.instance_index.unwrap_or(0) as u64);
            out.put_bytes(14, &http.instance_id);
            http.forwarded.iter().for_each(|address| out.put_bytes(15, &address));
        }
    }
}

fn put_uuid(out: &mut Vec<u8>, field: u64, id: Option<Uuid>) {
    let Some((low, high)) = id.map(|id| id.as_u64_pair()) else { return };
    let halves = message(|out| {
        out.put_varint(1, low.swap_bytes());
        out.put_varint(2, high.swap_bytes());
    });
    out.put_bytes(field, &halves);
}

fn put_string_and_numbers(out: &mut Vec<u8>, text: Text<'_>, numbers: &[u64]) {
    out.put_bytes(1, &text);
    (2..).zip(numbers).for_each(|(field, &number)| out.put_varint(field, number));
}

/// The payload as a field of a V2 envelope.
pub(super) fn v2_payload(payload: Payload<'_>) -> Vec<u8> {
    let simple = |field, text, numbers: &[u64]| {
        message(|out| out.put_bytes(field, &message(|out| put_string_and_numbers(out, text, numbers))))
    };
    match payload {
        Payload::Log(log) => simple(4, log.message, &[(log.stream == LogStream::Err).into()]),
        Payload::Counter(counter) => simple(5, counter.name, &[counter.delta, counter.total]),
        Payload::Gauge(gauge) => v2_gauge(gauge.metrics()),
        Payload::Timer(timer) => simple(7, timer.name, &[timer.start as u64, timer.stop as u64]),
        Payload::Event(event) => message(|out| out.put_pair(10, &event.title, &event.body)),
        Payload::Empty => Vec::new(),
    }
}

pub(super) fn v2_gauge<'a>(metrics: impl Iterator<Item = Metric<'a>>) -> Vec<u8> {
    let mut entries = Vec::new();
    for metric in metrics {
        let measurement = message(|out| {
            out.put_bytes(1, &metric.unit);
            out.put_double(2, metric.value);
        });
        entries.put_pair(1, &metric.name, &measurement);
    }
    message(|out| out.put_bytes(6, &entries))
}

pub(super) fn json(envelope: &Envelope<'_>) -> String {
    let double = |number: f64| match number {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        number if number.is_nan() => json!("NaN"),
        number => json!(number),
    };
    let mut object = json!({
        "timestamp": envelope.timestamp().to_string(),
        "source_id": envelope.source_id().to_string(),
        "instance_id": envelope.instance_id().to_string(),
        "deprecated_tags": {},
        "tags": envelope.tags().map(|(key, value)| (key.to_string(), json!(value.to_string()))).collect::<Map<_, _>>(),
    });
    let payload: Value = match envelope.payload() {
        Payload::Log(log) => {
            json!({"payload": BASE64_STANDARD.encode(log.message), "type": log.stream.as_str()})
        }
        Payload::Counter(counter) => {
            json!({"name": counter.name.to_string(), "delta": counter.delta.to_string(), "total": counter.total.to_string()})
        }
        Payload::Gauge(gauge) => {
            let entry = |metric: Metric<'_>| {
                (
                    metric.name.to_string(),
                    json!({"unit": metric.unit.to_string(), "value": double(metric.value)}),
                )
            };
            json!({"metrics": gauge.metrics().map(entry).collect::<Map<_, _>>()})
        }
        Payload::Timer(timer) => {
            json!({"name": timer.name.to_string(), "start": timer.start.to_string(), "stop": timer.stop.to_string()})
        }
        Payload::Event(event) => json!({"title": event.title.to_string(), "body": event.body.to_string()}),
        Payload::Empty => return object.to_string(),
    };
    object[envelope.kind().as_str()] = payload;
    object.to_string()
}
