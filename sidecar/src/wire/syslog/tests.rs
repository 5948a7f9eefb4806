use super::{structured_data::Part, *};

/// PRI, host, app, process id and text, with bars between.
fn fields(message: &[u8]) -> String {
    let Syslog { priority, host, app, procid, text, .. } = Syslog::parse(message);
    format!("{priority}|{}", String::from_utf8_lossy(&[host, app, procid, text].join(&b'|')))
}

#[test]
fn finds_the_fields_in_each_dialect() {
    for (message, expected) in [
        ("<30>Jan  4 21:38:54 cron[812]: hello\0", "30||cron|812|hello"),
        ("<30>Jan 14 21:38:54 cell-0 cron: a: b [c]\n", "30|cell-0|cron||a: b [c]"),
        ("<30>2027-01-04T21:39:39Z cell-0 gorouter[2]: hello\n", "30|cell-0|gorouter|2|hello"),
        ("<14>Jan  2 03:04:05 cell-0 rep[4001] hello", "14|cell-0|rep|4001|hello"),
        ("<14>Jan  2 03:04:05 cell-0 rep hello", "14|cell-0|rep||hello"),
        ("<14>Jan 2 2026 03:04:05.250 fe80::1 rep:hello", "14|fe80::1|rep||hello"),
        ("<14>Jan  2 03:04:05 postfix/smtpd[3]: hello", "14||postfix/smtpd|3|hello"),
        (r#"<14>Jan  2 03:04:05 cell-0 {"a":1}"#, r#"14|cell-0|||{"a":1}"#),
        ("<6> 2026-03-04T05:06:07Z nozzle-0 doppler[19]: {}", "6|nozzle-0|doppler|19|{}"),
        ("Jan  2 03:04:05 cell-0 rep: no PRI", "13|cell-0|rep||no PRI"),
        ("<12>hello world\0", "12||||hello world"),
        ("<12>app[77]: one\n  two\0", "12||app|77|one\n  two"),
        ("<12>ERROR:root:failed", "12||||ERROR:root:failed"),
        ("<12>Connection failed: timeout", "12||||Connection failed: timeout"),
        ("<14>1 apple a day", "14||||1 apple a day"),
        ("<14>1 - - rep - - - hello", "14||rep||hello"),
        ("<14>1 - h rep 7 - - ", "14|h|rep|7|"),
        ("<14>1 - h rep 7 - [open text", "14|h|rep|7|[open text"),
        ("<192>too high", "13||||<192>too high"),
        ("", "13||||"),
    ] {
        assert_eq!(fields(message.as_bytes()), expected, "{message:?}");
    }
}

#[test]
fn only_valid_rfc5424_is_called_so() {
    let dialect = |message: &[u8]| Syslog::parse(&[b"<14>1 ", message].concat()).dialect;
    for valid in [
        &b"- - - - - -"[..],
        b"2024-02-29T23:59:59.123456-07:30 h a p m [x][y@1 k=\"\\]\xC3\xA9\"] \xFF",
        b"- - - - - [00000000-0000-0000-0000-000000000000@41058] text",
    ] {
        assert_eq!(dialect(valid), Dialect::Rfc5424, "{}", valid.escape_ascii());
    }
    for loose in [
        &b"2026-02-29T00:00:00Z h a p m -"[..],
        b"2026-03-04T24:00:00Z h a p m -",
        b"2026-03-04T05:06:07.1234567Z h a p m -",
        b"2026-03-04T05:06:07+0100 h a p m -",
        b"2026-03-04T05:06:07 h a p m -",
        b"- h a p m",
        b"- h a p m no data",
        b"- h  p m -",
        b"- h \xC3\xA9 p m -",
        b"- h a p 123456789012345678901234567890123 -",
        b"- h a p m [x k=\"]\"]",
        b"- h a p m [x k=\"\xFF\"]",
        b"- h a p m [x]text",
        b"- h a p m - \xEF\xBB\xBF\xFF",
    ] {
        assert_eq!(dialect(loose), Dialect::LooseRfc5424, "{}", loose.escape_ascii());
    }
}

#[test]
fn an_unknown_escape_keeps_its_backslash() {
    let syslog = Syslog::parse(br#"<14>1 - - - - - [x@1 p="a\/b" q="c\]d" r="\\\""] text"#);
    let mut values = Vec::new();
    structured_data::read(syslog.data, |part| {
        if let Part::Param(_, value) = part {
            structured_data::unescape(value, |piece| values.extend_from_slice(piece));
            values.push(b' ');
        }
    });
    assert_eq!((syslog.dialect, &values[..]), (Dialect::Rfc5424, &br#"a\/b c]d \" "#[..]));
}

#[test]
#[ignore = "reads ../shared/captures"]
fn parses_what_real_senders_wrote() {
    use base64::prelude::*;

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/captures/senders.jsonl");
    let records = std::fs::read_to_string(path).unwrap();
    assert!(records.lines().count() > 40);
    for record in records.lines() {
        let record: serde_json::Value = serde_json::from_str(record).unwrap();
        let frame = BASE64_STANDARD.decode(record["bytes_base64"].as_str().unwrap()).unwrap();
        let after_length = frame.iter().position(|byte| *byte == b'<').unwrap();
        let expect = &record["expect"];
        let texts = ["host", "app", "procid", "msg"].map(|key| expect[key].as_str().unwrap_or_default());
        assert_eq!(
            fields(&frame[after_length..]),
            format!("{}|{}", expect["pri"], texts.join("|")),
            "{record}"
        );
    }
}
