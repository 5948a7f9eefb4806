//! How filters and formats read a stored message: as a component's syslog, or as an envelope.

use nozzle_sdk::{
    Encoding, Envelope, Payload, Text,
    envelope::{Log, LogStream},
};

use crate::{
    batch::{Kind, Message},
    wire::syslog::Syslog,
};

/// user.info and user.err, the only priorities that the platform gives to lines and envelopes.
const INFO: u8 = 14;
const ERROR: u8 = 11;

/// `None` for a message that is not an envelope.
#[inline]
pub fn encoding(message: &Message) -> Option<Encoding> {
    match message.kind {
        Kind::Syslog | Kind::Line => None,
        Kind::EnvelopeV1 => Some(Encoding::V1),
        Kind::EnvelopeV2 => Some(Encoding::V2),
    }
}

/// The fields of a message that is not an envelope, completed from its label and origin. No host means this machine.
#[inline]
pub fn syslog<'a>(message: &Message<'a>) -> Syslog<'a> {
    let collector = message.origin.map_or(&[][..], |origin| origin.host);
    if message.kind == Kind::Line {
        return Syslog {
            priority: INFO,
            host: collector,
            app: message.label,
            text: message.bytes,
            ..Syslog::default()
        };
    }
    let mut syslog = Syslog::parse(message.bytes);
    if syslog.host.is_empty() {
        syslog.host = if message.label.is_empty() { collector } else { message.label };
    }
    syslog
}

pub fn priority(payload: &Payload) -> u8 {
    if matches!(payload, Payload::Log(Log { stream: LogStream::Err, .. })) { ERROR } else { INFO }
}

/// When it happened, or else when we got it, in Unix nanoseconds.
pub fn time(envelope: &Envelope, message: &Message) -> i64 {
    if envelope.timestamp() == 0 { message.received } else { envelope.timestamp() }
}

/// The tags that say which app an envelope is about, found in one pass.
#[derive(Debug, Default)]
pub struct App<'a> {
    pub name: Option<Text<'a>>,
    pub space: Option<Text<'a>>,
    pub space_id: Option<Text<'a>>,
    pub org: Option<Text<'a>>,
    pub org_id: Option<Text<'a>>,
    pub source_type: Option<Text<'a>>,
}

impl<'a> App<'a> {
    #[inline]
    pub fn from_tags(tags: impl Iterator<Item = (Text<'a>, Text<'a>)>) -> Self {
        let mut app = Self::default();
        tags.for_each(|(key, value)| match key.as_bytes() {
            b"app_name" => app.name = Some(value),
            b"space_name" => app.space = Some(value),
            b"space_id" => app.space_id = Some(value),
            b"organization_name" => app.org = Some(value),
            b"organization_id" => app.org_id = Some(value),
            b"source_type" => app.source_type = Some(value),
            _ => {}
        });
        app
    }

    /// Org, space and app, if any of them is known.
    pub fn path(&self) -> Option<[Text<'a>; 3]> {
        let path = [self.org, self.space, self.name];
        path.iter().any(Option::is_some).then(|| path.map(Option::unwrap_or_default))
    }
}
