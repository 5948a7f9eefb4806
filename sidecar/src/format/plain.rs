//! The formats with no place for structured data: `rfc3164` and `raw`.

use nozzle_sdk::{Envelope, Payload};

use super::{
    FormatSettings, Style, agent,
    clock::{Clock, second_of},
    escape::{self, header_field},
    notice::text_with_params,
    number,
    output::{Layout, Output},
    rfc5424,
};
use crate::{
    batch::{Kind, Message},
    decode::{self, App},
    wire::syslog::{MAX_APP, MAX_HOST, MAX_PROCID},
};

pub struct Rfc3164 {
    hostname: Vec<u8>,
    envelope_hostname: Vec<u8>,
    clock: Clock,
}

impl Rfc3164 {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        let drain = &settings.drain_hostname;
        let envelope_hostname = if drain.is_empty() { hostname } else { drain }.into();
        Self { hostname: hostname.into(), envelope_hostname, clock }
    }

    fn write_start(&mut self, out: &mut Vec<u8>, priority: u8, nanos: i64) {
        number::priority(out, priority);
        self.clock.local(second_of(nanos)).write_rfc3164(out);
        out.push(b' ');
    }
}

impl Style for Rfc3164 {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        let nanos = self.clock.nanos(&syslog, message);
        output.line(|out| {
            self.write_start(out, syslog.priority, nanos);
            header_field(out, if syslog.host.is_empty() { &self.hostname } else { syslog.host }, MAX_HOST);
            write_tag(out, syslog.app, |out| {
                if !syslog.procid.is_empty() {
                    header_field(out, syslog.procid, MAX_PROCID);
                }
            });
            Layout::text(out, |out| out.extend_from_slice(&text_with_params(&syslog)))
        });
    }

    fn envelope(&mut self, envelope: &Envelope, message: &Message, mut output: Output) {
        let (payload, app) = (envelope.payload(), App::from_tags(envelope.tags()));
        if matches!(payload, Payload::Empty) {
            return;
        }
        output.line(|out| {
            self.write_start(out, decode::priority(&payload), decode::time(envelope, message));
            agent::write_hostname(out, &app, &self.envelope_hostname);
            write_tag(out, &envelope.source_id(), |out| agent::write_procid(out, envelope, &app));
            Layout::text(out, |out| describe(out, envelope, escape::verbatim))
        });
    }
}

/// Writes ` app[pid]: `. Bytes that would end either part early are left out of it.
fn write_tag(out: &mut Vec<u8>, app: &[u8], write_pid: impl FnOnce(&mut Vec<u8>)) {
    out.push(b' ');
    let start = out.len();
    header_field(out, app, MAX_APP);
    out[start..].iter_mut().filter(|byte| b"[:".contains(byte)).for_each(|byte| *byte = b'_');
    out.push(b'[');
    let start = out.len();
    write_pid(out);
    out.extract_if(start.., |byte| b"[]".contains(byte)).for_each(drop);
    if out.len() == start {
        out.pop();
    } else {
        out.push(b']');
    }
    out.extend_from_slice(b": ");
}

pub struct Raw;

impl Raw {
    /// An empty line is written as its LF, since a frame cannot be empty.
    fn line(mut output: Output, write: impl FnOnce(&mut Vec<u8>) -> Layout) {
        output.line(|out| {
            let start = out.len();
            let layout = write(out);
            if out.len() == start {
                out.push(b'\n');
            }
            layout
        });
    }
}

impl Style for Raw {
    fn component(&mut self, message: &Message, output: Output) {
        Self::line(output, |out| match message.kind {
            Kind::Syslog => rfc5424::pass(out, &decode::syslog(message), message),
            _ => Layout::text(out, |out| out.extend_from_slice(message.bytes)),
        });
    }

    fn envelope(&mut self, envelope: &Envelope, _: &Message, output: Output) {
        if envelope.kind() != nozzle_sdk::Kind::Empty {
            Self::line(output, |out| Layout::text(out, |out| describe(out, envelope, escape::verbatim)));
        }
    }
}

/// A log's text, or any other payload in a few words. `write` takes whatever comes from the envelope.
pub fn describe(out: &mut Vec<u8>, envelope: &Envelope, write: impl Fn(&mut Vec<u8>, &[u8])) {
    let word = |out: &mut Vec<u8>, word: &[u8]| {
        if !word.is_empty() {
            out.push(b' ');
            write(out, word);
        }
    };
    match envelope.payload() {
        Payload::Log(log) => write(out, log.message.strip_suffix(b"\n").unwrap_or(&log.message)),
        Payload::Counter(counter) => {
            write(out, &counter.name);
            out.extend_from_slice(b" total=");
            number::integer(out, counter.total);
            out.extend_from_slice(b" delta=");
            number::integer(out, counter.delta);
        }
        Payload::Gauge(gauge) => {
            for (index, metric) in gauge.metrics().enumerate() {
                out.extend_from_slice(if index == 0 { b"" } else { b", " });
                write(out, &metric.name);
                out.push(b'=');
                number::float(out, metric.value);
                word(out, &metric.unit);
            }
        }
        Payload::Timer(timer) => {
            write(out, &timer.name);
            for key in ["method", "uri", "status_code"] {
                word(out, &envelope.tag(key).unwrap_or_default());
            }
            out.push(b' ');
            number::float(out, (timer.stop.saturating_sub(timer.start) / 1000) as f64 / 1000.0);
            out.extend_from_slice(b" ms");
        }
        Payload::Event(event) => {
            write(out, &event.title);
            out.push(b':');
            word(out, &event.body);
        }
        Payload::Empty => {}
    }
}
