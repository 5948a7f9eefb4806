//! Turns a stored message into the lines that a destination expects.
//!
//! Each format is a [`Style`] that writes whole lines into an [`Output`], which splits those over the size limit.

mod agent;
mod clock;
mod escape;
mod firehose_to_syslog;
mod json;
mod lines;
mod notice;
mod number;
mod output;
mod plain;
mod rfc5424;
mod rsyslog;
mod settings;
mod solr;
mod text;

use jiff::tz::TimeZone;
pub use nozzle_sdk::envelope::DecodeError as Undecodable;
use nozzle_sdk::{Encoding, Envelope, Kind};

use self::{clock::Clock, output::Output};
pub use self::{
    lines::Lines,
    notice::notice,
    settings::{Format, FormatSettings, Instance},
};
use crate::{batch::Message, decode};

trait Style: Send {
    /// Writes syslog, or a line from a file.
    fn component(&mut self, message: &Message, output: Output);
    fn envelope(&mut self, envelope: &Envelope, message: &Message, output: Output);
}

pub struct Formatter {
    style: Box<dyn Style>,
    limit: usize,
}

impl Formatter {
    /// `hostname` is given to the messages of this machine that bring none.
    pub fn new(settings: &FormatSettings, hostname: &str) -> Self {
        Self::in_zone(settings, hostname, TimeZone::system())
    }

    fn in_zone(settings: &FormatSettings, hostname: &str, zone: TimeZone) -> Self {
        let clock = Clock::new(zone);
        let style: Box<dyn Style> = match settings.format {
            Format::Rfc5424 => Box::new(rfc5424::Rfc5424::new(settings, hostname, clock)),
            Format::Rfc3164 => Box::new(plain::Rfc3164::new(settings, hostname, clock)),
            Format::Raw => Box::new(plain::Raw),
            Format::Json => Box::new(json::Json::new(settings, hostname, clock)),
            Format::SyslogRelease | Format::JobIndex => {
                Box::new(rsyslog::Rsyslog::new(settings, hostname, clock))
            }
            Format::FirehoseToSyslog | Format::FirehoseToSyslogCee => {
                Box::new(firehose_to_syslog::FirehoseToSyslog::new(settings, hostname, clock))
            }
            Format::Solr => Box::new(solr::Solr::new(settings, clock)),
            Format::Text => Box::new(text::Human::new(settings, hostname, clock)),
        };
        let limit = settings.max_line_size.unwrap_or(usize::MAX).max(FormatSettings::MIN_LINE_SIZE);
        Self { style, limit }
    }

    /// Appends the message's lines, unframed: none if the format has no way to show it, several for a gauge or for
    /// text over the size limit. A line may hold LFs, and ends in one where the tool that it imitates writes one.
    #[inline]
    pub fn format(&mut self, message: &Message, lines: &mut Lines) -> Result<(), Undecodable> {
        let output = Output::new(lines, self.limit);
        match decode::encoding(message) {
            None => self.style.component(message, output),
            Some(encoding) => return format_envelope(&mut *self.style, encoding, message, output),
        }
        Ok(())
    }
}

fn format_envelope(
    style: &mut dyn Style,
    encoding: Encoding,
    message: &Message,
    output: Output,
) -> Result<(), Undecodable> {
    let envelope = Envelope::parse(encoding, message.bytes)?;
    if envelope.kind() == Kind::Empty
        && let Some(declared) = envelope.v1_type()
    {
        // The platform's tools read a missing V1 payload as one with nothing set. Its field is its type plus 3.
        let completed = [message.bytes, &[(declared as u8 + 3) << 3 | 2, 0]].concat();
        style.envelope(&Envelope::parse(encoding, &completed)?, message, output);
    } else {
        style.envelope(&envelope, message, output);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
