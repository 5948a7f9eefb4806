//! Envelopes as Cloud Foundry's syslog agent writes them. What it would refuse or write wrongly is mended.

use nozzle_sdk::{Envelope, Payload, Text};
use smallvec::SmallVec;

use super::{
    FormatSettings, clock,
    escape::header_field,
    number,
    output::{Layout, Output},
};
use crate::{
    decode::{self, App},
    wire::{
        scan::Stops,
        syslog::{FIELD, MAX_APP, MAX_HOST, MAX_PROCID, structured_data::write_param, without_false_bom},
    },
};

/// The longest label of a domain name.
const MAX_HOST_PART: usize = 63;

/// Each tag comes with the start of its key as a number, which settles most comparisons.
type Tags<'a> = SmallVec<(u64, Text<'a>, Text<'a>), 32>;

pub struct Agent {
    drain_hostname: Vec<u8>,
    added_data: Vec<u8>,
    omit_tags: bool,
    /// What the lines of one gauge share: the header, then the tags.
    shared: Vec<u8>,
}

impl Agent {
    pub fn new(settings: &FormatSettings) -> Self {
        Self {
            drain_hostname: settings.drain_hostname.clone().into(),
            added_data: settings.added_data(),
            omit_tags: settings.omit_metadata,
            shared: Vec::new(),
        }
    }

    pub fn write(&mut self, envelope: &Envelope, mut output: Output) {
        let payload = envelope.payload();
        let mut tags = Tags::new();
        let app = App::from_tags(envelope.tags().inspect(|&(key, value)| {
            if !self.omit_tags {
                tags.push((first_bytes(&key), key, value));
            }
        }));
        tags.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.cmp(&b.1)));

        let mut shared = std::mem::take(&mut self.shared);
        shared.clear();
        self.write_header(&mut shared, envelope, &payload, &app);
        let header_length = shared.len();
        if !tags.is_empty() {
            shared.extend_from_slice(b"[tags@47450");
            tags.iter().for_each(|(_, key, value)| write_param(&mut shared, key, value));
            shared.push(b']');
        }
        let (header, tags) = shared.split_at(header_length);

        let mut line = |element: &dyn Fn(&mut Vec<u8>), text: &[u8]| {
            output.line(|out| {
                out.extend_from_slice(header);
                let start = out.len();
                element(out);
                out.extend_from_slice(tags);
                let data = (out.len() > start).then_some(start);
                out.extend_from_slice(if data.is_none() && self.added_data.is_empty() {
                    b"- "
                } else {
                    b" "
                });
                let layout = Layout { data, ..Layout::text(out, |out| write_log_text(out, text)) };
                out.push(b'\n');
                layout
            });
        };
        match payload {
            Payload::Log(log) => line(&|_| (), &log.message),
            Payload::Counter(counter) => {
                let numbers = [("total", counter.total), ("delta", counter.delta)];
                line(&|out| write_numbers(out, b"[counter@47450", &counter.name, numbers), b"");
            }
            Payload::Timer(timer) => {
                let numbers = [("start", timer.start), ("stop", timer.stop)];
                line(&|out| write_numbers(out, b"[timer@47450", &timer.name, numbers), b"");
            }
            Payload::Gauge(gauge) => {
                gauge.metrics().for_each(|metric| line(&|out| write_gauge(out, &metric), b""));
            }
            Payload::Event(event) => line(&|out| write_event(out, &event), b""),
            Payload::Empty => {}
        }
        self.shared = shared;
    }

    fn write_header(&self, out: &mut Vec<u8>, envelope: &Envelope, payload: &Payload, app: &App) {
        number::priority(out, decode::priority(payload));
        out.extend_from_slice(b"1 ");
        clock::write_utc(out, envelope.timestamp(), 6);
        out.extend_from_slice(b"+00:00 ");
        write_hostname(out, app, &self.drain_hostname);
        out.push(b' ');
        header_field(out, &envelope.source_id(), MAX_APP);
        out.push(b' ');
        write_procid(out, envelope, app);
        out.extend_from_slice(b" - ");
        out.extend_from_slice(&self.added_data);
    }
}

fn first_bytes(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(start) => u64::from_be_bytes(*start),
        None => key.iter().rev().fold(0, |number, &byte| number >> 8 | u64::from(byte) << 56),
    }
}

/// `org.space.app`, or `otherwise` if the envelope names none of them.
pub fn write_hostname(out: &mut Vec<u8>, app: &App, otherwise: &[u8]) {
    let Some(path) = app.path() else { return header_field(out, otherwise, MAX_HOST) };
    for name in path {
        write_dashed(out, &name, MAX_HOST_PART, |byte| byte.is_ascii_alphanumeric() || byte == b'-');
        out.push(b'.');
    }
    out.pop();
}

/// `[APP/PROC/WEB/0]` for a log, `[0]` for the rest.
pub fn write_procid(out: &mut Vec<u8>, envelope: &Envelope, app: &App) {
    let (start, instance) = (out.len(), envelope.instance_id());
    out.push(b'[');
    let mut closed_at = usize::MAX;
    if envelope.kind() == nozzle_sdk::Kind::Log {
        let limit = if instance.is_empty() { MAX_PROCID } else { MAX_PROCID - 3 };
        write_dashed(out, &app.source_type.unwrap_or_default(), limit, |byte| byte.is_ascii_graphic());
        out[start..].make_ascii_uppercase();
        if !instance.is_empty() {
            out.push(b'/');
            closed_at = start + MAX_PROCID - 1;
        }
    }
    FIELD.copy(out, &instance, |_, _| 1);
    out.truncate(closed_at);
    out.push(b']');
    out.truncate(start + MAX_PROCID);
}

/// Turns each run of white space into a dash, deletes what is not `allowed`, then trailing dashes, and cuts.
#[inline]
fn write_dashed(out: &mut Vec<u8>, name: &[u8], limit: usize, allowed: impl Fn(u8) -> bool) {
    let start = out.len();
    if name.iter().all(|byte| allowed(*byte)) {
        out.extend_from_slice(name);
    } else {
        for run in name.chunk_by(|a, b| a.is_ascii_whitespace() && b.is_ascii_whitespace()) {
            out.extend(if run[0].is_ascii_whitespace() {
                Some(b'-')
            } else {
                allowed(run[0]).then_some(run[0])
            });
        }
    }
    let length = out[start..].iter().rposition(|byte| *byte != b'-').map_or(0, |at| at + 1);
    out.truncate(start + length.min(limit));
}

/// Without NULs, and without the final LF that the line will get anyway.
fn write_log_text(out: &mut Vec<u8>, text: &[u8]) {
    const NUL: Stops = Stops::new(1, u8::MAX, b"");
    let start = out.len();
    NUL.copy(out, text, |_, _| 1);
    if out[start..].ends_with(b"\n") {
        out.pop();
    }
    let text_start = out.len() - without_false_bom(&out[start..]).len();
    if text_start > start {
        out.drain(start..text_start);
    }
}

fn write_numbers(out: &mut Vec<u8>, opening: &[u8], name: &[u8], numbers: [(&str, impl itoa::Integer); 2]) {
    out.extend_from_slice(opening);
    write_param(out, b"name", name);
    for (name, number) in numbers {
        write_param(out, name.as_bytes(), itoa::Buffer::new().format(number).as_bytes());
    }
    out.push(b']');
}

fn write_gauge(out: &mut Vec<u8>, metric: &nozzle_sdk::envelope::Metric) {
    out.extend_from_slice(b"[gauge@47450");
    write_param(out, b"name", &metric.name);
    out.extend_from_slice(b" value=\"");
    number::go_float(out, metric.value);
    out.push(b'"');
    write_param(out, b"unit", &metric.unit);
    out.push(b']');
}

fn write_event(out: &mut Vec<u8>, event: &nozzle_sdk::envelope::Event) {
    out.extend_from_slice(b"[event@47450");
    write_param(out, b"title", &event.title);
    write_param(out, b"body", &event.body);
    out.push(b']');
}
