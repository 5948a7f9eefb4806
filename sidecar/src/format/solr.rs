//! Documents for Solr: flat, with an id, and with the field suffixes that its default schema knows.

use std::io::Write;

use nozzle_sdk::{Envelope, Payload};

use super::{
    FormatSettings, Style,
    clock::{self, Clock},
    escape,
    json::{self, field, integer_field, name, text_field},
    number,
    output::{Layout, Output},
};
use crate::{
    batch::Message,
    decode::{self, App},
    wire::{
        syslog::{Facility, Severity},
        text::cut,
    },
};

/// Solr refuses a document with a string of over 32,766 bytes, and replacing an invalid byte triples it.
const LONGEST_STRING: usize = 5000;

/// An extra field with one of these names is written as `fields.NAME_s`.
#[rustfmt::skip]
const OWN_STRINGS: [&str; 17] = [
    "event_type", "severity", "facility", "host", "app", "procid", "msgid", "origin", "source_id", "instance_id",
    "org", "space", "source_type", "stream", "name", "unit", "title",
];

pub struct Solr {
    omit_tags: bool,
    /// The extra fields and the closing brace.
    ending: Vec<u8>,
    clock: Clock,
}

impl Solr {
    pub fn new(settings: &FormatSettings, clock: Clock) -> Self {
        let mut ending = Vec::new();
        for (name, value) in json::extra_fields(settings, &OWN_STRINGS) {
            ending.push(b',');
            json::key(&mut ending, format!("{name}_s").as_bytes());
            json::string(&mut ending, cut(value.as_bytes(), LONGEST_STRING));
        }
        ending.push(b'}');
        Self { omit_tags: settings.omit_metadata, ending, clock }
    }

    fn end(&self, out: &mut Vec<u8>) -> Layout {
        Layout::text(out, |out| out.extend_from_slice(&self.ending))
    }
}

impl Style for Solr {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        output.line(|out| {
            begin(out, message, 0, self.clock.nanos(&syslog, message));
            string(out, "event_type_s", b"LogMessage");
            string(out, "severity_s", Severity::of(syslog.priority).name().as_bytes());
            string(out, "facility_s", Facility::of(syslog.priority).name().as_bytes());
            string(out, "host_s", syslog.host);
            string(out, "app_s", syslog.app);
            string(out, "procid_s", syslog.procid);
            string(out, "msgid_s", syslog.msgid);
            field(out, "structured_data_t", syslog.data);
            text_field(out, "message_t", syslog.text);
            self.end(out)
        });
    }

    fn envelope(&mut self, envelope: &Envelope, message: &Message, mut output: Output) {
        let (payload, app, mut part) = (envelope.payload(), App::from_tags(envelope.tags()), 0);
        let mut document = |write_payload: &dyn Fn(&mut Vec<u8>)| {
            output.line(|out| {
                begin(out, message, part, decode::time(envelope, message));
                string(out, "event_type_s", json::event_type(envelope, &payload).as_bytes());
                string(out, "origin_s", &envelope.origin());
                string(out, "source_id_s", &envelope.source_id());
                string(out, "instance_id_s", &envelope.instance_id());
                write_payload(out);
                if !self.omit_tags {
                    write_tags(out, envelope, &app);
                }
                self.end(out)
            });
            part += 1;
        };
        match &payload {
            Payload::Log(log) => document(&|out| {
                string(out, "severity_s", Severity::of(decode::priority(&payload)).name().as_bytes());
                string(out, "stream_s", log.stream.as_str().as_bytes());
                text_field(out, "message_t", &log.message);
            }),
            Payload::Event(event) => document(&|out| {
                string(out, "title_s", &event.title);
                text_field(out, "message_t", &event.body);
            }),
            Payload::Counter(counter) => document(&|out| {
                string(out, "name_s", &counter.name);
                // Solr has no unsigned type that would hold them all.
                integer_field(out, "total_d", counter.total);
                integer_field(out, "delta_d", counter.delta);
            }),
            Payload::Timer(timer) => document(&|out| {
                string(out, "name_s", &timer.name);
                integer_field(out, "duration_l", timer.stop.saturating_sub(timer.start));
            }),
            // A field for each name would let apps grow the schema without bound.
            Payload::Gauge(gauge) => gauge.metrics().for_each(|metric| {
                document(&|out| {
                    string(out, "name_s", &metric.name);
                    string(out, "unit_s", &metric.unit);
                    name(out, "value_d");
                    number::json_float(out, metric.value);
                });
            }),
            Payload::Empty => document(&|_| ()),
        }
    }
}

/// The id is the same each time that the message is sent, by any route. Its sequence number sets it apart from equal
/// lines, its receive time from a number used again after a power cut, and its checksum from another collector's.
fn begin(out: &mut Vec<u8>, message: &Message, part: u32, time: i64) {
    let (sequence, checksum) =
        (message.origin.map_or(0, |origin| origin.sequence), crc32fast::hash(message.bytes));
    // Writing to a vector cannot fail.
    let _ =
        write!(out, r#"{{"id":"{:016x}-{sequence:x}-{checksum:08x}-{part}","time_dt":""#, message.received);
    clock::write_utc(out, time, 3);
    out.extend_from_slice(b"Z\"");
}

fn write_tags(out: &mut Vec<u8>, envelope: &Envelope, app: &App) {
    for (field, value) in
        [("org_s", app.org), ("space_s", app.space), ("app_s", app.name), ("source_type_s", app.source_type)]
    {
        string(out, field, &value.unwrap_or_default());
    }
    name(out, "tags_ss");
    json::list(out, *b"[]", envelope.tags(), |out, (key, value)| {
        out.push(b'"');
        escape::json(out, cut(&key, LONGEST_STRING));
        out.push(b'=');
        escape::json(out, cut(&value, LONGEST_STRING));
        out.push(b'"');
    });
}

#[inline]
fn string(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    field(out, name, cut(value, LONGEST_STRING));
}
