//! Our own JSON: one object for each message, with all of its tags.

use std::collections::BTreeMap;

use nozzle_sdk::{Envelope, Payload};
use smallvec::SmallVec;

use super::{
    FormatSettings, Style,
    clock::{self, Clock},
    escape, number,
    output::{Layout, Output},
};
use crate::{
    batch::Message,
    decode,
    wire::syslog::{
        Facility, Severity,
        structured_data::{self, Part},
    },
};

/// An extra field with one of these names is written as `fields.NAME`.
#[rustfmt::skip]
const OWN_FIELDS: [&str; 23] = [
    "time", "event_type", "severity", "facility", "host", "app", "procid", "msgid", "structured_data", "source_id",
    "instance_id", "origin", "stream", "message", "name", "total", "delta", "start", "stop", "metrics", "title",
    "body", "tags",
];

pub struct Json {
    hostname: Vec<u8>,
    omit_tags: bool,
    /// The extra fields and the closing brace.
    ending: Vec<u8>,
    clock: Clock,
}

impl Json {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        let mut ending = Vec::new();
        for (name, value) in extra_fields(settings, &OWN_FIELDS) {
            ending.push(b',');
            key(&mut ending, name.as_bytes());
            string(&mut ending, value.as_bytes());
        }
        ending.push(b'}');
        Self { hostname: hostname.into(), omit_tags: settings.omit_metadata, ending, clock }
    }
}

/// The extra fields by name, moved out of the way of `reserved`. Of two with one name the last counts.
pub fn extra_fields<'a>(settings: &'a FormatSettings, reserved: &[&str]) -> BTreeMap<String, &'a str> {
    let free =
        |name: &String| if reserved.contains(&&**name) { format!("fields.{name}") } else { name.clone() };
    settings.extra_fields.iter().map(|(name, value)| (free(name), &**value)).collect()
}

impl Style for Json {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        output.line(|out| {
            out.extend_from_slice(br#"{"time":""#);
            self.clock.write_rfc3339(out, &syslog, message);
            out.extend_from_slice(br#"","event_type":"LogMessage""#);
            field(out, "severity", Severity::of(syslog.priority).name().as_bytes());
            field(out, "facility", Facility::of(syslog.priority).name().as_bytes());
            field(out, "host", if syslog.host.is_empty() { &self.hostname } else { syslog.host });
            field(out, "app", syslog.app);
            field(out, "procid", syslog.procid);
            field(out, "msgid", syslog.msgid);
            let layout = text_field(out, "message", syslog.text);
            if !syslog.data.is_empty() {
                name(out, "structured_data");
                write_structured_data(out, syslog.data);
            }
            out.extend_from_slice(&self.ending);
            layout
        });
    }

    fn envelope(&mut self, envelope: &Envelope, message: &Message, mut output: Output) {
        output.line(|out| {
            out.extend_from_slice(br#"{"time":""#);
            clock::write_utc(out, decode::time(envelope, message), 9);
            out.extend_from_slice(b"Z\"");
            let payload = envelope.payload();
            field(out, "event_type", event_type(envelope, &payload).as_bytes());
            field(out, "origin", &envelope.origin());
            field(out, "source_id", &envelope.source_id());
            field(out, "instance_id", &envelope.instance_id());
            let layout = write_payload(out, &payload);
            if !self.omit_tags {
                name(out, "tags");
                object(out, envelope.tags(), |out, (name, value)| {
                    key(out, &name);
                    string(out, &value);
                });
            }
            out.extend_from_slice(&self.ending);
            layout
        });
    }
}

#[inline]
pub fn event_type(envelope: &Envelope, payload: &Payload) -> &'static str {
    let event = matches!(payload, Payload::Event(_)).then_some("Event");
    event.or_else(|| Some(envelope.v1_type()?.as_str())).unwrap_or_default()
}

fn write_payload(out: &mut Vec<u8>, payload: &Payload) -> Layout {
    match payload {
        Payload::Log(log) => {
            field(out, "severity", Severity::of(decode::priority(payload)).name().as_bytes());
            field(out, "stream", log.stream.as_str().as_bytes());
            return text_field(out, "message", &log.message);
        }
        Payload::Event(event) => {
            field(out, "title", &event.title);
            return text_field(out, "body", &event.body);
        }
        Payload::Counter(counter) => {
            field(out, "name", &counter.name);
            integer_field(out, "total", counter.total);
            integer_field(out, "delta", counter.delta);
        }
        Payload::Timer(timer) => {
            field(out, "name", &timer.name);
            integer_field(out, "start", timer.start);
            integer_field(out, "stop", timer.stop);
        }
        Payload::Gauge(gauge) => {
            name(out, "metrics");
            object(out, gauge.metrics(), |out, metric| {
                key(out, &metric.name);
                out.extend_from_slice(br#"{"value":"#);
                number::json_float(out, metric.value);
                field(out, "unit", &metric.unit);
                out.push(b'}');
            });
        }
        Payload::Empty => {}
    }
    Layout::text(out, |_| ())
}

/// `{"id":{"name":"value"}}`. RFC 5424 lets a name repeat; its values then form an array.
fn write_structured_data(out: &mut Vec<u8>, data: &[u8]) {
    // An element's id is also entered without a name, so that one with no parameters shows.
    let mut params = SmallVec::<(&[u8], &[u8], &[u8]), 32>::new();
    let mut element = &data[..0];
    structured_data::read(data, |part| match part {
        Part::Open(id) => {
            element = id;
            params.push((id, &id[..0], &id[..0]));
        }
        Part::Param(name, value) => params.push((element, name, value)),
        Part::Close => {}
    });
    params.sort_by_key(|(id, name, _)| (*id, *name));
    object(out, params.chunk_by(|a, b| a.0 == b.0), |out, element| {
        key(out, element[0].0);
        let named = element.chunk_by(|a, b| a.1 == b.1).filter(|same| !same[0].1.is_empty());
        object(out, named, |out, same| {
            let write_value = |out: &mut Vec<u8>, (_, _, value): &(_, _, &[u8])| {
                out.push(b'"');
                structured_data::unescape(value, |piece| escape::json(out, piece));
                out.push(b'"');
            };
            key(out, same[0].1);
            match same {
                [one] => write_value(out, one),
                _ => list(out, *b"[]", same.iter(), write_value),
            }
        });
    });
}

#[inline]
fn object<T>(out: &mut Vec<u8>, members: impl Iterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
    list(out, *b"{}", members, write);
}

#[inline]
pub fn list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.push(open);
    items.for_each(|item| {
        write(out, item);
        out.push(b',');
    });
    out.pop_if(|last| *last == b',');
    out.push(close);
}

/// Starts a further field, whose name needs no escaping.
#[inline(always)]
pub fn name(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
}

/// Left out if `value` is empty.
#[inline(always)]
pub fn field(out: &mut Vec<u8>, field: &str, value: &[u8]) {
    if !value.is_empty() {
        name(out, field);
        string(out, value);
    }
}

pub fn integer_field(out: &mut Vec<u8>, field: &str, value: impl itoa::Integer) {
    name(out, field);
    number::integer(out, value);
}

/// The field that a line over the size limit is split at.
#[inline]
pub fn text_field(out: &mut Vec<u8>, field: &str, text: &[u8]) -> Layout {
    name(out, field);
    out.push(b'"');
    let layout = Layout::text(out, |out| escape::json(out, text));
    out.push(b'"');
    layout
}

#[inline]
pub fn key(out: &mut Vec<u8>, key: &[u8]) {
    string(out, key);
    out.push(b':');
}

#[inline]
pub fn string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    escape::json(out, text);
    out.push(b'"');
}
