//! One line for each message, for people: time, source, a label, text.

use nozzle_sdk::{Envelope, Payload, envelope::LogStream};

use super::{
    FormatSettings, Style, agent,
    clock::{self, Clock},
    escape::terminal,
    notice::text_with_params,
    output::{Layout, Output},
    plain::describe,
};
use crate::{
    batch::Message,
    decode::{self, App},
    wire::syslog::Severity,
};

const DIM: &str = "\x1b[2m";
const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const YELLOW: &str = "\x1b[33m";
const MAGENTA: &str = "\x1b[35m";
const CYAN: &str = "\x1b[36m";
const RESET: &str = "\x1b[0m";

pub struct Human {
    hostname: Vec<u8>,
    colour: bool,
    clock: Clock,
}

impl Human {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        Self { hostname: hostname.into(), colour: settings.colour, clock }
    }

    fn write_time(&mut self, out: &mut Vec<u8>, nanos: i64) {
        let time = self.clock.local(clock::second_of(nanos));
        column(out, self.colour, DIM, |out| time.write_rfc3339(out, &clock::fraction(nanos)[..4]));
    }
}

impl Style for Human {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        let (nanos, severity) = (self.clock.nanos(&syslog, message), Severity::of(syslog.priority));
        output.line(|out| {
            self.write_time(out, nanos);
            column(out, self.colour, CYAN, |out| {
                terminal(out, if syslog.host.is_empty() { &self.hostname } else { syslog.host });
                out.push(b' ');
                terminal(out, or_dash(syslog.app));
                if !syslog.procid.is_empty() {
                    out.push(b'[');
                    terminal(out, syslog.procid);
                    out.push(b']');
                }
            });
            let colour = [RED, RED, RED, RED, YELLOW, GREEN, GREEN, DIM][usize::from(severity.number())];
            label(out, self.colour, colour, severity.name());
            Layout::text(out, |out| terminal(out, &text_with_params(&syslog)))
        });
    }

    fn envelope(&mut self, envelope: &Envelope, message: &Message, mut output: Output) {
        let app = App::from_tags(envelope.tags());
        output.line(|out| {
            self.write_time(out, decode::time(envelope, message));
            column(out, self.colour, CYAN, |out| {
                for name in [app.org, app.space].into_iter().flatten().filter(|name| !name.is_empty()) {
                    terminal(out, &name);
                    out.push(b'/');
                }
                let name = app.name.filter(|name| !name.is_empty()).unwrap_or_else(|| envelope.source_id());
                terminal(out, or_dash(&name));
                out.push(b' ');
                agent::write_procid(out, envelope, &app);
            });
            match envelope.payload() {
                Payload::Log(log) if log.stream == LogStream::Err => label(out, self.colour, RED, "err"),
                Payload::Log(_) => label(out, self.colour, GREEN, "out"),
                _ => label(out, self.colour, MAGENTA, envelope.kind().as_str()),
            }
            Layout::text(out, |out| describe(out, envelope, terminal))
        });
    }
}

fn column(out: &mut Vec<u8>, painted: bool, colour: &str, write: impl FnOnce(&mut Vec<u8>)) {
    let (before, after) = if painted { (colour, RESET) } else { ("", "") };
    out.extend_from_slice(before.as_bytes());
    write(out);
    out.extend_from_slice(after.as_bytes());
    out.push(b' ');
}

fn label(out: &mut Vec<u8>, painted: bool, colour: &str, label: &str) {
    column(out, painted, colour, |out| out.extend(label.bytes().map(|byte| byte.to_ascii_uppercase())));
}

fn or_dash(name: &[u8]) -> &[u8] {
    if name.is_empty() { b"-" } else { name }
}
