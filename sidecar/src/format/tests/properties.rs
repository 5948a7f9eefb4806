//! What holds for any bytes.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::Value;

use super::*;
use crate::wire::syslog::without_terminator;

const MESSAGES: &[&str] = &[
    "<14>1 2026-02-28T05:06:07.123456+01:00 host app 1 ID [a@1 b=\"c\\]\" d=\"é\"][e] \u{feff}text",
    "<191>1 - - - - - - text",
    "<0>Dec 31 23:59:59 host app[1]: text",
    "<14>Jan  1 0000 00:00:00.5 app: text",
    "<14>9999-12-31T23:59:59 ::1 app[1] text",
];

#[rustfmt::skip]
const FRAGMENTS: &[&[u8]] = &[
    b" ", b"-", b"[", b"]", b"\"", b"\\", b"=", b":", b"\n", b"\r", b"\0", b"\x1b", b"9", b"0", b"#012", b"\\u0041",
    b"\xFF", b"\xC3", b"\xC3\xA9", b"\xC2\x9B", b"\xE2\x80\xAE", b"\xF0\x9F\x99\x82", b"\",\"forged\":\"", &[b'a'; 50],
];

fn awkward(most: usize) -> impl Strategy<Value = Vec<u8>> {
    let fragment = prop_oneof![8 => select(FRAGMENTS).prop_map(Vec::from), 1 => vec(any::<u8>(), 1)];
    vec(fragment, 0..most).prop_map(|fragments| fragments.concat())
}

/// A message of some dialect with a few of its stretches replaced.
fn damaged_syslog() -> impl Strategy<Value = Vec<u8>> {
    (select(MESSAGES), vec((any::<Index>(), 0..3usize, awkward(3)), 0..4)).prop_map(|(message, edits)| {
        let mut message = message.as_bytes().to_vec();
        for (at, removed, inserted) in edits {
            let at = at.index(message.len() + 1);
            message.splice(at..message.len().min(at + removed), inserted);
        }
        message
    })
}

fn any_envelope() -> impl Strategy<Value = Envelope<'static>> {
    let key = prop_oneof![
        awkward(4),
        select(&["app_name", "source_type", "uri", "origin"][..]).prop_map(Vec::from)
    ];
    let parts =
        ([awkward(8), awkward(8), awkward(60)], vec((key, awkward(12)), 0..5), any::<(i64, u64, bool)>());
    (0..5, parts).prop_map(|(kind, ([source, name, text], tags, (time, number, v1)))| {
        let (source, name) = (String::from_utf8_lossy(&source), String::from_utf8_lossy(&name));
        let sample = match kind {
            0 => Sample::log(&source, text),
            1 => Sample::counter(&source, &name, number, number),
            2 => Sample::gauge(&source, &[(&name, f64::from_bits(number), &name)]),
            3 => Sample::timer(&source, &name, time, number as i64),
            _ => Sample::event(&source, &name, &String::from_utf8_lossy(&text)),
        };
        let sample = tags.iter().fold(sample, |sample, (key, value)| sample.tag(key, value));
        let sample = sample.instance(&name).timestamp(time);
        if v1 && kind < 4 { sample.v1() } else { sample.v2() }
    })
}

fn check<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&inputs, |input| {
        test(input);
        Ok(())
    });
    outcome.unwrap();
}

fn json_in(line: &[u8]) -> Value {
    serde_json::from_slice(&line[line.iter().position(|byte| *byte == b'{').unwrap()..]).unwrap()
}

fn assert_well_formed(message: Message, max_line_size: Option<usize>) {
    for format in ALL_FORMATS {
        let settings = FormatSettings { max_line_size, ..settings(format) };
        for line in lines_in(TimeZone::fixed(jiff::tz::offset(-8)), &settings, message) {
            let (line, shown) = (line.strip_suffix(b"\n").unwrap_or(&line), line.escape_ascii());
            if matches!(format, "rfc5424" | "syslog-release") {
                assert!(strict::text_of(line).is_some(), "{format}: {shown}");
            }
            if format.starts_with("firehose") || matches!(format, "json" | "solr") {
                assert!(json_in(line).get("forged").is_none(), "{format}: {shown}");
            }
            if matches!(format, "json" | "text") {
                let obeyed =
                    |character: char| character.is_control() && character != '\t' || character == '\u{202e}';
                assert!(!str::from_utf8(line).unwrap().contains(obeyed), "{format}: {shown}");
            }
        }
    }
}

#[test]
fn any_syslog_gives_well_formed_lines() {
    check(2000, damaged_syslog(), |bytes| {
        assert_well_formed(syslog(&bytes), None);
        assert_well_formed(Message { kind: Kind::Line, label: &bytes, ..syslog(&bytes) }, Some(480));
    });
}

#[test]
fn syslog_passes_unchanged_exactly_if_it_is_valid() {
    check(5000, damaged_syslog(), |bytes| {
        let message = without_terminator(&bytes);
        let lines = lines_in(TimeZone::UTC, &settings("rfc5424"), syslog(&bytes));
        assert_eq!(without_terminator(&lines[0]) == message, strict::text_of(message).is_some());
    });
}

#[test]
fn any_envelope_gives_well_formed_lines() {
    check(500, (any_envelope(), any::<Index>(), any::<u8>()), |(encoded, at, byte)| {
        assert_well_formed(envelope(&encoded), None);
        assert_well_formed(envelope(&encoded), Some(480));
        let mut damaged = encoded.as_bytes().to_vec();
        *at.get_mut(&mut damaged) = byte;
        assert_well_formed(Message { bytes: &damaged, ..envelope(&encoded) }, None);
    });
}

#[test]
fn split_lines_fit_and_lose_nothing() {
    check(100, (awkward(1500), 480..2000usize), |(text, limit)| {
        let text = [&text[..], b"."].concat();
        let (valid, log) = ([b"<14>1 - h a - - [x] ", &text[..]].concat(), Sample::log("a", &text).v1());
        for (format, message) in ["rfc5424", "syslog-release", "json", "firehose-to-syslog"]
            .into_iter()
            .flat_map(|format| [syslog(&valid), envelope(&log)].map(|message| (format, message)))
        {
            let text_of = |line: &Vec<u8>| match format {
                "json" => json_in(line)["message"].as_str().unwrap().into(),
                "firehose-to-syslog" => json_in(line)["msg"].as_str().unwrap().into(),
                _ => {
                    let end = line.len() - usize::from(message.kind != Kind::Syslog);
                    String::from_utf8_lossy(strict::text_of(&line[..end]).unwrap()).into_owned()
                }
            };
            let limited = FormatSettings { max_line_size: Some(limit), ..settings(format) };
            let [whole, pieces] =
                [settings(format), limited].map(|settings| lines_in(TimeZone::UTC, &settings, message));
            assert_eq!(pieces.iter().map(text_of).collect::<String>(), text_of(&whole[0]), "{format}");
            for piece in pieces {
                let escaped = piece.len() + 3 * piece.iter().filter(|byte| **byte < b' ').count();
                assert!(escaped <= limit, "{format}: {escaped} bytes");
            }
        }
    });
}

#[test]
#[ignore = "reads ../shared/captures"]
fn recorded_envelopes_give_well_formed_lines() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/captures/v1-firehose.bin");
    let records = std::fs::read(path).unwrap();
    let (mut rest, mut count) = (&records[..], 0);
    while let Some((length, after)) = rest.split_first_chunk() {
        let (record, after) = after.split_at(u32::from_be_bytes(*length) as usize);
        let message = Message { kind: Kind::EnvelopeV1, ..syslog(record) };
        assert!(!lines_in(TimeZone::UTC, &settings("rfc5424"), message).is_empty(), "record {count}");
        assert_well_formed(message, None);
        assert_well_formed(message, Some(1024));
        (rest, count) = (after, count + 1);
    }
    assert_eq!(count, 305);
}
