//! firehose-to-syslog's lines: a header that fits neither RFC, then Go's JSON with its keys in order.

use nozzle_sdk::{
    Envelope, Text,
    envelope::{
        LogStream, Uuid,
        v1::{Event, Forwarded, LogMessage},
    },
};

use super::{
    Format, FormatSettings, Style,
    clock::{Clock, Local, second_of},
    escape::{go_json, header_field},
    json::{extra_fields, list},
    notice::text_with_params,
    number,
    output::{Layout, Output},
};
use crate::{
    batch::Message,
    decode::{self, App},
    wire::syslog::{MAX_HOST, Severity},
};

pub struct FirehoseToSyslog {
    cee: bool,
    hostname: Vec<u8>,
    /// The header from the host on.
    sender: Vec<u8>,
    /// Names in order, each with its `"name":"value",`.
    extras: Vec<(String, Vec<u8>)>,
    clock: Clock,
}

/// What an event says beside its payload.
#[derive(Default)]
struct Context<'a> {
    cf_origin: &'a str,
    level: &'a str,
    origin: Text<'a>,
    deployment: Text<'a>,
    job: Text<'a>,
    index: Text<'a>,
    ip: Text<'a>,
    app: App<'a>,
}

impl FirehoseToSyslog {
    pub fn new(settings: &FormatSettings, hostname: &str, clock: Clock) -> Self {
        let cee = settings.format == Format::FirehoseToSyslogCee;
        let mut sender = b" ".to_vec();
        header_field(&mut sender, hostname.as_bytes(), MAX_HOST);
        sender
            .extend(format!(" doppler[{}]: {}", std::process::id(), if cee { "@cee: " } else { "" }).bytes());
        let extras = extra_fields(settings, &["level", "msg", "time"]).into_iter().map(|(name, value)| {
            let mut member = Vec::new();
            for (text, after) in [(&*name, b':'), (value, b',')] {
                Text::from(text).write(&mut member);
                member.push(after);
            }
            (name, member)
        });
        Self { cee, hostname: hostname.into(), sender, extras: extras.collect(), clock }
    }

    fn write(&self, out: &mut Vec<u8>, time: &Local, context: &Context, event: &Event) -> Layout {
        if self.cee {
            out.extend_from_slice(b"<6>");
            time.write_rfc3164(out);
        } else {
            out.extend_from_slice(b"<6> ");
            time.write_short_rfc3339(out);
        }
        out.extend_from_slice(&self.sender);
        out.push(b'{');
        let layout = write_fields(&mut Object { out, extras: &self.extras }, time, context, event);
        out.pop();
        out.extend_from_slice(b"}\n");
        layout
    }
}

impl Style for FirehoseToSyslog {
    fn component(&mut self, message: &Message, mut output: Output) {
        let syslog = decode::syslog(message);
        let (severity, text) = (Severity::of(syslog.priority), text_with_params(&syslog));
        let event = Event::LogMessage(LogMessage {
            message: text[..].into(),
            message_type: if severity.number() <= 3 { LogStream::Err } else { LogStream::Out },
            timestamp: self.clock.nanos(&syslog, message),
            source_type: syslog.app.into(),
            source_instance: syslog.procid.into(),
            ..LogMessage::default()
        });
        let context = Context {
            cf_origin: "syslog",
            level: severity.name(),
            origin: syslog.app.into(),
            ip: if syslog.host.is_empty() { &self.hostname } else { syslog.host }.into(),
            ..Context::default()
        };
        let time = *self.clock.local(second_of(message.received));
        output.line(|out| self.write(out, &time, &context, &event));
    }

    fn envelope(&mut self, envelope: &Envelope, message: &Message, mut output: Output) {
        let context = Context {
            cf_origin: "firehose",
            level: "info",
            origin: envelope.origin(),
            deployment: envelope.deployment(),
            job: envelope.job(),
            index: envelope.index(),
            ip: envelope.ip(),
            app: App::from_tags(envelope.v1_tags()),
        };
        let time = *self.clock.local(second_of(message.received));
        envelope.v1_events().for_each(|event| output.line(|out| self.write(out, &time, &context, &event)));
    }
}

/// Every field of every type, in the order of their names.
fn write_fields(object: &mut Object, time: &Local, context: &Context, event: &Event) -> Layout {
    let (mut log, mut http, mut metric, mut counter, mut error, mut container) = Default::default();
    match event {
        Event::LogMessage(event) => log = Some(event),
        Event::HttpStartStop(event) => http = Some(event),
        Event::ValueMetric(event) => metric = Some(event),
        Event::CounterEvent(event) => counter = Some(event),
        Event::Error(event) => error = Some(event),
        Event::ContainerMetric(event) => container = Some(event),
    }
    let app_id = log.map(|log| log.app_id).or(container.map(|container| container.application_id));
    let has_app =
        app_id.is_some_and(|id| !id.is_empty()) || http.is_some_and(|http| http.application_id.is_some());
    let of_app = |name: Option<_>| name.filter(|name: &Text| has_app && !name.is_empty());

    object.field("cf_app_id", app_id);
    object.field("cf_app_id", http.map(|http| http.application_id));
    object.field("cf_app_name", of_app(context.app.name));
    object.field("cf_org_id", of_app(context.app.org_id));
    object.field("cf_org_name", of_app(context.app.org));
    object.field("cf_origin", Some(context.cf_origin));
    object.field("cf_space_id", of_app(context.app.space_id));
    object.field("cf_space_name", of_app(context.app.space));
    object.field("code", error.map(|error| i64::from(error.code)));
    object.field("content_length", http.map(|http| http.content_length));
    object.field("cpu_percentage", container.map(|container| container.cpu_percentage));
    object.field("delta", counter.map(|counter| counter.delta));
    object.field("deployment", Some(context.deployment));
    object.field("disk_bytes", container.map(|container| container.disk_bytes));
    object.field("disk_bytes_quota", container.map(|container| container.disk_bytes_quota.unwrap_or(0)));
    object.field(
        "duration_ms",
        http.map(|http| http.stop_timestamp.wrapping_sub(http.start_timestamp) / 1_000_000),
    );
    object.field("event_type", Some(event.event_type().as_str()));
    object.field("forwarded", http.map(|http| http.forwarded));
    object.field("instance_id", http.map(|http| http.instance_id));
    let index = http.map(|http| http.instance_index.unwrap_or(0));
    object.field(
        "instance_index",
        index.or(container.map(|container| container.instance_index)).map(i64::from),
    );
    object.field("ip", Some(context.ip));
    object.field("job", Some(context.job));
    object.field("job_index", Some(context.index));
    object.field("level", Some(context.level));
    object.field("memory_bytes", container.map(|container| container.memory_bytes));
    object.field("memory_bytes_quota", container.map(|container| container.memory_bytes_quota.unwrap_or(0)));
    object.field("message_type", log.map(|log| log.message_type.as_str()));
    object.field("method", http.map(|http| http.method));
    let text = log.map(|log| log.message).or(error.map(|error| error.message)).unwrap_or_default();
    let layout = object.text_field("msg", &text);
    object.field("name", metric.map(|metric| metric.name).or(counter.map(|counter| counter.name)));
    object.field("origin", Some(context.origin));
    object.field("peer_type", http.map(|http| http.peer_type));
    object.field("remote_addr", http.map(|http| http.remote_address));
    object.field("request_id", http.map(|http| http.request_id));
    object.field("source", error.map(|error| error.source));
    object.field("source_instance", log.map(|log| log.source_instance));
    object.field("source_type", log.map(|log| log.source_type));
    object.field("start_timestamp", http.map(|http| http.start_timestamp));
    object.field("status_code", http.map(|http| i64::from(http.status_code)));
    object.field("stop_timestamp", http.map(|http| http.stop_timestamp));
    object.field("time", Some(time));
    object.field("timestamp", log.map(|log| log.timestamp));
    object.field("total", counter.map(|counter| counter.total));
    object.field("unit", metric.map(|metric| metric.unit));
    object.field("uri", http.map(|http| http.uri));
    object.field("user_agent", http.map(|http| http.user_agent));
    object.field("value", metric.map(|metric| metric.value));
    object.extras.iter().for_each(|(_, member)| object.out.extend_from_slice(member));
    layout
}

/// Writes members in order, each followed by a comma, and merges the extra fields in.
struct Object<'a> {
    out: &'a mut Vec<u8>,
    extras: &'a [(String, Vec<u8>)],
}

impl Object<'_> {
    #[inline(always)]
    fn field(&mut self, name: &str, value: Option<impl Value>) {
        if let Some(value) = value
            && self.start(name)
        {
            value.write(self.out);
            self.out.push(b',');
        }
    }

    fn text_field(&mut self, name: &str, text: &[u8]) -> Layout {
        self.start(name);
        self.out.push(b'"');
        let layout = Layout::text(self.out, |out| go_json(out, text));
        self.out.extend_from_slice(b"\",");
        layout
    }

    /// Writes `"name":`, unless an extra field takes the place of this one.
    #[inline(always)]
    fn start(&mut self, name: &str) -> bool {
        while let [(extra, member), rest @ ..] = self.extras
            && **extra <= *name
        {
            self.out.extend_from_slice(member);
            self.extras = rest;
            if extra == name {
                return false;
            }
        }
        self.out.push(b'"');
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        true
    }
}

trait Value {
    fn write(self, out: &mut Vec<u8>);
}

impl Value for Text<'_> {
    fn write(self, out: &mut Vec<u8>) {
        out.push(b'"');
        go_json(out, &self);
        out.push(b'"');
    }
}

impl Value for &str {
    fn write(self, out: &mut Vec<u8>) {
        Text::from(self).write(out);
    }
}

impl Value for i64 {
    fn write(self, out: &mut Vec<u8>) {
        number::integer(out, self);
    }
}

impl Value for u64 {
    fn write(self, out: &mut Vec<u8>) {
        number::integer(out, self);
    }
}

impl Value for f64 {
    fn write(self, out: &mut Vec<u8>) {
        number::json_float(out, self);
    }
}

impl Value for Option<Uuid> {
    fn write(self, out: &mut Vec<u8>) {
        let mut buffer = Uuid::encode_buffer();
        self.map_or("", |id| id.hyphenated().encode_lower(&mut buffer)).write(out);
    }
}

impl Value for Forwarded<'_> {
    fn write(self, out: &mut Vec<u8>) {
        match self.iter().next() {
            None => out.extend_from_slice(b"null"),
            Some(_) => list(out, *b"[]", self.iter(), |out, address| address.write(out)),
        }
    }
}

impl Value for &Local {
    fn write(self, out: &mut Vec<u8>) {
        out.push(b'"');
        self.write_short_rfc3339(out);
        out.push(b'"');
    }
}
