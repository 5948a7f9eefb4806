//! The two lines that Cloud Foundry has had rsyslog write for component logs.

use nozzle_sdk::Envelope;

use super::{
    Format, FormatSettings, Instance, Style,
    agent::Agent,
    clock::Clock,
    escape::{self, header_field},
    notice::text_with_params,
    number,
    output::{Layout, Output},
    rfc5424::write_ids,
};
use crate::{
    batch::{Kind, Message},
    decode,
    wire::syslog::{Dialect, MAX_APP, MAX_HOST, Syslog, structured_data::write_param, without_false_bom},
};

/// The PROCID that syslog-release's file tailer writes.
const TAILER: &[u8] = b"rs2";

pub struct Rsyslog {
    is_job_index: bool,
    /// With the space before it.
    address: Vec<u8>,
    /// `[instance@47450 ...]` or ` [job=... index=...] `
    instance: Vec<u8>,
    clock: Clock,
    /// Envelopes do not come from this instance, and their aggregator knows them in the agent's form.
    agent: Agent,
}

impl Rsyslog {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        let is_job_index = settings.format == Format::JobIndex;
        let instance = if is_job_index {
            job_index(&settings.instance)
        } else {
            [instance_element(&settings.instance), settings.added_data()].concat()
        };
        let mut address = b" ".to_vec();
        let given = &settings.instance.address;
        header_field(&mut address, if given.is_empty() { hostname } else { given }.as_bytes(), MAX_HOST);
        Self { is_job_index, address, instance, clock, agent: Agent::new(settings) }
    }

    fn write(&mut self, out: &mut Vec<u8>, syslog: &Syslog, message: &Message) -> Layout {
        let text = text_with_params(syslog);
        let spaced = syslog.dialect == Dialect::Rfc3164 { spaced: true };
        number::priority(out, syslog.priority);
        if !self.is_job_index {
            out.extend_from_slice(b"1 ");
        }
        self.clock.write_rfc3339(out, syslog, message);
        if let Some(origin) = message.origin {
            out.push(b' ');
            header_field(out, origin.host, MAX_HOST);
        } else {
            out.extend_from_slice(&self.address);
        }
        if self.is_job_index {
            out.push(b' ');
            header_field(out, program_name(syslog.app), MAX_APP);
        } else {
            let is_tag = matches!(syslog.dialect, Dialect::Rfc3164 { .. });
            let app = if is_tag { program_name(syslog.app) } else { syslog.app };
            write_ids(
                out,
                app,
                if message.kind == Kind::Line { TAILER } else { syslog.procid },
                syslog.msgid,
            );
        }
        out.extend_from_slice(&self.instance);
        let mut text = &text[..];
        if spaced {
            out.push(b' ');
        } else if !self.is_job_index && !text.is_empty() {
            out.push(b' ');
            text = text.strip_prefix(b" ").unwrap_or(text);
        }
        Layout::text(out, |out| escape::octal(out, without_false_bom(text)))
    }
}

impl Style for Rsyslog {
    fn component(&mut self, message: &Message, mut output: Output) {
        output.line(|out| self.write(out, &decode::syslog(message), message));
    }

    fn envelope(&mut self, envelope: &Envelope, _: &Message, output: Output) {
        self.agent.write(envelope, output);
    }
}

/// rsyslog ends the name at a slash. That leaves nothing of an absolute path, which we keep whole.
fn program_name(app: &[u8]) -> &[u8] {
    match app.iter().position(|byte| *byte == b'/') {
        Some(end @ 1..) => &app[..end],
        _ => app,
    }
}

fn instance_element(instance: &Instance) -> Vec<u8> {
    let Instance { director, environment, deployment, group, az, id, .. } = instance;
    let mut element = b"[instance@47450".to_vec();
    write_param(&mut element, b"director", director.as_bytes());
    if !environment.is_empty() {
        write_param(&mut element, b"environment", environment.as_bytes());
    }
    for (name, value) in [("deployment", deployment), ("group", group), ("az", az), ("id", id)] {
        write_param(&mut element, name.as_bytes(), value.as_bytes());
    }
    element.push(b']');
    element
}

fn job_index(Instance { group, index, .. }: &Instance) -> Vec<u8> {
    let index = if index.is_empty() { "0" } else { index };
    let mut text = Vec::new();
    escape::octal(&mut text, format!(" [job={group} index={index}] ").as_bytes());
    text
}
