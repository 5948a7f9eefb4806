//! The default format: valid RFC 5424 passes as it is, and anything else is rewritten as RFC 5424.

use nozzle_sdk::Envelope;

use super::{
    FormatSettings, Style,
    agent::Agent,
    clock::Clock,
    escape::header_field,
    number,
    output::{Layout, Output},
};
use crate::{
    batch::Message,
    decode,
    wire::syslog::{
        Dialect, MAX_APP, MAX_HOST, MAX_MSGID, MAX_PROCID, Syslog, structured_data, without_false_bom,
        without_terminator,
    },
};

pub struct Rfc5424 {
    hostname: Vec<u8>,
    added_data: Vec<u8>,
    clock: Clock,
    agent: Agent,
}

impl Rfc5424 {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        Self {
            hostname: hostname.into(),
            added_data: settings.added_data(),
            clock,
            agent: Agent::new(settings),
        }
    }

    fn rewrite(&mut self, out: &mut Vec<u8>, syslog: &Syslog, message: &Message) -> Layout {
        number::priority(out, syslog.priority);
        out.extend_from_slice(b"1 ");
        self.clock.write_rfc3339(out, syslog, message);
        out.push(b' ');
        header_field(out, if syslog.host.is_empty() { &self.hostname } else { syslog.host }, MAX_HOST);
        write_ids(out, syslog.app, syslog.procid, syslog.msgid);
        out.extend_from_slice(&self.added_data);
        let data = (!syslog.data.is_empty()).then_some(out.len());
        structured_data::write_mended(out, syslog.data);
        if data.is_none() && self.added_data.is_empty() {
            out.push(b'-');
        }
        if !syslog.text.is_empty() {
            out.push(b' ');
        }
        Layout { data, ..Layout::text(out, |out| out.extend_from_slice(without_false_bom(syslog.text))) }
    }
}

impl Style for Rfc5424 {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        if syslog.dialect == Dialect::Rfc5424 && self.added_data.is_empty() {
            output.line(|out| pass(out, &syslog, message));
        } else {
            output.line(|out| self.rewrite(out, &syslog, message));
        }
    }

    fn envelope(&mut self, envelope: &Envelope, _: &Message, output: Output) {
        self.agent.write(envelope, output);
    }
}

/// Copies a syslog message as it came, less a final NUL.
#[inline]
pub fn pass(out: &mut Vec<u8>, syslog: &Syslog, message: &Message) -> Layout {
    let (start, end) = (out.len(), out.len() + without_terminator(message.bytes).len());
    out.extend_from_slice(message.bytes.strip_suffix(b"\0").unwrap_or(message.bytes));
    let data = syslog.data.first().and_then(|first| message.bytes.element_offset(first));
    Layout { data: data.map(|offset| start + offset), text: end - syslog.text.len()..end }
}

/// Writes APP-NAME, PROCID and MSGID, with a space before and after.
#[inline]
pub fn write_ids(out: &mut Vec<u8>, app: &[u8], procid: &[u8], msgid: &[u8]) {
    for (field, limit) in [(app, MAX_APP), (procid, MAX_PROCID), (msgid, MAX_MSGID)] {
        out.push(b' ');
        header_field(out, field, limit);
    }
    out.push(b' ');
}
