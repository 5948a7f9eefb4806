mod component;
mod envelope;
mod properties;
mod strict;

use nozzle_sdk::testing::Sample;

use super::*;
use crate::batch::Kind;

/// 2026-03-04T05:06:07Z
const NOW: i64 = 1_772_600_767_000_000_000;
const RECEIVED: i64 = NOW + 123_450_789;

fn settings(format: &str) -> FormatSettings {
    let [address, director, deployment, group, az, id, index] =
        ["192.0.2.7", "lab", "cf", "router", "z1", "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee", "0"]
            .map(String::from);
    let instance =
        Instance { address, director, deployment, group, az, id, index, environment: String::new() };
    FormatSettings { format: format.parse().unwrap(), instance, ..FormatSettings::default() }
}

fn syslog(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Message<'_> {
    Message { kind: Kind::Syslog, label: b"", bytes: bytes.as_ref(), received: RECEIVED, origin: None }
}

fn file_line<'a>(app: &'a str, text: &'a str) -> Message<'a> {
    Message { kind: Kind::Line, label: app.as_bytes(), ..syslog(text) }
}

fn envelope<'a>(envelope: &'a Envelope) -> Message<'a> {
    let kind = if envelope.encoding() == Encoding::V1 { Kind::EnvelopeV1 } else { Kind::EnvelopeV2 };
    Message { kind, ..syslog(envelope.as_bytes()) }
}

/// Formats after an earlier line, as in a batch.
fn lines_in(zone: TimeZone, settings: &FormatSettings, message: Message) -> Vec<Vec<u8>> {
    let mut lines = Lines::default();
    lines.push_with(|out| out.extend_from_slice(b"earlier"));
    let result = Formatter::in_zone(settings, "vm", zone).format(&message, &mut lines);
    assert!(result.is_ok() || lines.len() == 1);
    assert_eq!(lines.iter().next().unwrap(), b"earlier");
    lines.iter().skip(1).map(Vec::from).collect()
}

fn lines(settings: &FormatSettings, message: Message) -> Vec<String> {
    let lines = lines_in(TimeZone::UTC, settings, message);
    lines.into_iter().map(|line| String::from_utf8(line).unwrap()).collect()
}

fn line(settings: &FormatSettings, message: Message) -> String {
    let [line] = lines(settings, message).try_into().unwrap();
    line
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

const ALL_FORMATS: [&str; 10] = [
    "rfc5424",
    "rfc3164",
    "raw",
    "json",
    "solr",
    "syslog-release",
    "job-index",
    "firehose-to-syslog",
    "firehose-to-syslog-cee",
    "text",
];
