//! What a destination's lines look like.

use std::{fmt, str::FromStr};

use anyhow::{Result, ensure};

use crate::{
    choice::{choose, name_of},
    wire::syslog::structured_data,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FormatSettings {
    pub format: Format,
    /// Fields of their own in JSON; an element `[fields@47450 ...]` in the formats that have structured data.
    pub extra_fields: Vec<(String, String)>,
    /// Added to each line of the formats that have structured data.
    pub structured_data: StructuredData,
    /// Leaves out an envelope's tags: a drain's `disable-metadata`.
    pub omit_metadata: bool,
    /// The HOSTNAME of envelopes that name no org, space or app. Empty means none.
    pub drain_hostname: String,
    /// A line longer than this becomes several, each with a header. At least [`Self::MIN_LINE_SIZE`].
    pub max_line_size: Option<usize>,
    /// For [`Format::SyslogRelease`] and [`Format::JobIndex`].
    pub instance: Instance,
    /// For [`Format::Text`].
    pub colour: bool,
}

impl FormatSettings {
    /// The size that RFC 5424 requires every receiver to accept.
    pub const MIN_LINE_SIZE: usize = 480;

    /// The elements that these settings add to every line.
    pub(super) fn added_data(&self) -> Vec<u8> {
        let mut data = self.structured_data.0.clone().into_bytes();
        if !self.extra_fields.is_empty() {
            data.extend_from_slice(b"[fields@47450");
            for (name, value) in &self.extra_fields {
                structured_data::write_param(&mut data, name.as_bytes(), value.as_bytes());
            }
            data.push(b']');
        }
        data
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Rfc5424,
    Rfc3164,
    Raw,
    Json,
    /// syslog-release's line, with `[instance@47450 ...]`.
    SyslogRelease,
    /// The line of `syslog_daemon_config`, with `[job=NAME index=N]`.
    JobIndex,
    /// firehose-to-syslog's `json`.
    FirehoseToSyslog,
    /// firehose-to-syslog's `json-cee`.
    FirehoseToSyslogCee,
    /// Flat JSON documents with an id, for Solr.
    Solr,
    /// For people.
    Text,
}

const FORMATS: &[(&str, Format)] = &[
    ("rfc5424", Format::Rfc5424),
    ("rfc3164", Format::Rfc3164),
    ("raw", Format::Raw),
    ("json", Format::Json),
    ("syslog-release", Format::SyslogRelease),
    ("job-index", Format::JobIndex),
    ("firehose-to-syslog", Format::FirehoseToSyslog),
    ("firehose-to-syslog-cee", Format::FirehoseToSyslogCee),
    ("solr", Format::Solr),
    ("text", Format::Text),
    ("json-cee", Format::FirehoseToSyslogCee),
];

impl Format {
    /// Whether its lines have a place for [`FormatSettings::structured_data`].
    pub fn takes_structured_data(self) -> bool {
        matches!(self, Self::Rfc5424 | Self::SyslogRelease)
    }

    /// Whether its lines have a place for [`FormatSettings::extra_fields`].
    pub fn takes_extra_fields(self) -> bool {
        self.takes_structured_data()
            || matches!(self, Self::Json | Self::Solr | Self::FirehoseToSyslog | Self::FirehoseToSyslogCee)
    }
}

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("format", name, FORMATS)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_of(*self, FORMATS))
    }
}

/// The BOSH instance that the sidecar runs on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instance {
    /// The HOSTNAME of its lines. Empty means the sidecar's host name.
    pub address: String,
    pub director: String,
    pub environment: String,
    pub deployment: String,
    /// The instance group, which the older line calls `job`.
    pub group: String,
    pub az: String,
    pub id: String,
    pub index: String,
}

/// Well-formed structured-data elements, or none. They may hold a token, so `Debug` and errors never show them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StructuredData(String);

impl StructuredData {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for StructuredData {
    type Err = anyhow::Error;

    /// Takes `[id name="value"]...`; the brackets around a single element may be left out.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let text = if text.is_empty() || text.starts_with('[') { text.into() } else { format!("[{text}]") };
        ensure!(
            structured_data::measure(text.as_bytes()) == (text.len(), true),
            r#"structured data must look like [id@41058 name="value"], with \ before any ", \ or ] in a value"#
        );
        Ok(Self(text))
    }
}

impl fmt::Debug for StructuredData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_empty() { "StructuredData(none)" } else { "StructuredData(redacted)" })
    }
}
