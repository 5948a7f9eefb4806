use super::*;

const INSTANCE: &str = r#"[instance@47450 director="lab" deployment="cf" group="router" az="z1" id="aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"]"#;
const LOGGLY: &str = r#"[00000000-1111-2222-3333-444444444444@41058 tag="cf"]"#;

#[test]
fn valid_rfc5424_passes_byte_for_byte() {
    for valid in
        ["<14>1 - - - - - -", "<0>1 2001-02-03T04:05:06.70-08:00 h a p m [x@1 p=\"a\\/b\"]  a\tb\nc\n"]
    {
        assert_eq!(line(&settings("rfc5424"), syslog(valid)), valid);
    }
}

#[test]
fn anything_else_is_rewritten_as_rfc5424() {
    for (message, expected) in [
        (syslog("<30>Mar  4 01:02:03 cron[8]: a\nb\n"), "<30>1 2026-03-04T01:02:03+00:00 vm cron 8 - - a\nb"),
        (syslog("<12>hello\0"), "<12>1 2026-03-04T05:06:07.123450+00:00 vm - - - - hello"),
        (Message { label: b"::1", ..syslog("hi") }, "<13>1 2026-03-04T05:06:07.123450+00:00 ::1 - - - - hi"),
        (
            file_line("my jöb", "[x@1 a=\"b\"]"),
            "<14>1 2026-03-04T05:06:07.12345Z vm myjb - - - [x@1 a=\"b\"]",
        ),
        (
            syslog(r#"<14>1 2026-03-04T05:06:07.123456789+0100 h a - - [x p="a]b\/"]text"#),
            r#"<14>1 2026-03-04T05:06:07.123456+01:00 h a - - [x p="a\]b\\/"] text"#,
        ),
    ] {
        assert_eq!(line(&settings("rfc5424"), message), expected);
    }
}

#[test]
fn a_time_without_year_or_zone_is_read_in_ours() {
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    for (received, sent, expected) in [
        ("2027-01-01T00:00:30Z", "Dec 31 23:59:59 h", "2026-12-31T23:59:59+01:00"),
        ("2026-12-31T22:59:58Z", "Jan  1 00:00:03 h", "2027-01-01T00:00:03+01:00"),
        ("2027-01-04T12:00:00Z", "Jul  1 10:00:00.25 h", "2026-07-01T10:00:00.25+02:00"),
        ("2027-01-04T12:00:00Z", "Jul  1 2019 10:00:00 h", "2019-07-01T10:00:00+02:00"),
        ("2029-01-04T12:00:00Z", "Feb 29 10:00:00 h", "2028-02-29T10:00:00+01:00"),
        ("2027-03-01T12:00:00Z", "Feb 29 10:00:00 h", "2027-03-01T13:00:00.000000+01:00"),
        // The hour that happens twice.
        ("2026-10-25T00:30:09Z", "Oct 25 02:30:00 h", "2026-10-25T02:30:00+02:00"),
        ("2026-10-25T01:30:09Z", "Oct 25 02:30:00 h", "2026-10-25T02:30:00+01:00"),
        // A local program that says "now", in our zone and in India's; then a relay that does.
        ("2026-03-04T05:06:07.5Z", "Mar  4 06:06:07", "2026-03-04T06:06:07.500000+01:00"),
        ("2026-03-04T05:06:07.5Z", "Mar  4 10:36:06", "2026-03-04T06:06:07.500000+01:00"),
        ("2026-03-04T05:06:07.5Z", "Mar  4 05:06:07 h", "2026-03-04T05:06:07+01:00"),
    ] {
        let received = received.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64;
        let message = format!("<14>{sent} app: text");
        let lines = lines_in(berlin.clone(), &settings("rfc5424"), Message { received, ..syslog(&message) });
        assert_eq!(str::from_utf8(&lines[0]).unwrap().split(' ').nth(1).unwrap(), expected, "{sent}");
    }
}

#[test]
fn adds_structured_data_and_keeps_it_secret() {
    let settings = FormatSettings {
        structured_data: LOGGLY[1..LOGGLY.len() - 1].parse().unwrap(),
        extra_fields: pairs(&[("my env", "a\"]")]),
        ..settings("rfc5424")
    };
    let start = format!(r#"<14>1 2026-03-04T05:06:07Z h a - - {LOGGLY}[fields@47450 my_env="a\"\]"]"#);
    for (own, kept) in [("-", ""), ("[x a=\"b\"]", "[x a=\"b\"]")] {
        let message = format!("<14>1 2026-03-04T05:06:07Z h a - - {own} text");
        assert_eq!(line(&settings, syslog(&message)), format!("{start}{kept} text"));
    }
    let error = "[secret@41058 tag=cf]".parse::<crate::format::settings::StructuredData>().unwrap_err();
    assert!(!format!("{settings:?}").contains("41058") && !format!("{error:#}").contains("secret"));
}

#[test]
fn writes_the_line_of_syslog_release() {
    for (message, start, end) in [
        (file_line("gorouter", "route added"), "07.12345Z 192.0.2.7 gorouter rs2 -", " route added"),
        (file_line("uaa/audit", " a\tb"), "07.12345Z 192.0.2.7 uaa/audit rs2 -", " a#011b"),
        (syslog("<14>Mar  4 05:06:07 a/b[3]:  x\ny\n"), "07.123450+00:00 192.0.2.7 a 3 -", "  x#012y"),
        (syslog("<14>1 2026-03-04T05:06:07.120+02:00 h a 1 ID [x@1]"), "07.120+02:00 192.0.2.7 a 1 ID", ""),
    ] {
        let expected = format!("<14>1 2026-03-04T05:06:{start} {INSTANCE}{end}");
        assert_eq!(line(&settings("syslog-release"), message), expected);
    }
    let mut settings = settings("syslog-release");
    settings.instance.environment = "test".into();
    assert!(line(&settings, syslog("x")).contains(r#" director="lab" environment="test" deployment="cf" "#));
}

#[test]
fn writes_the_job_and_index_line() {
    let mut settings = settings("job-index");
    settings.instance.group = "router_z1".into();
    let message = Message {
        received: NOW + 123_456_000,
        ..syslog("<14>Mar  4 05:06:07 vcap.gorouter[7]: route added")
    };
    assert_eq!(
        line(&settings, message),
        "<14>2026-03-04T05:06:07.123456+00:00 192.0.2.7 vcap.gorouter [job=router_z1 index=0]  route added"
    );
}

#[test]
fn writes_the_other_formats() {
    let sent =
        "<156>1 2026-03-04T07:06:07.5+02:00 h a:b 7 ID [x@1 q=\"c\\]d\" p=\"1\" p=\"2\"][y] é \x1b[2J\"\n";
    let json = r#"{"time":"2026-03-04T07:06:07.5+02:00","event_type":"LogMessage","severity":"warning","facility":"local3","host":"h","app":"a:b","procid":"7","msgid":"ID","message":"é \u001b[2J\"","structured_data":{"x@1":{"p":["1","2"],"q":"c]d"},"y":{}},"env":"prod","fields.host":"mine"}"#;
    let solr = r#"{"id":"18998b018cfa6ba5-0-1794bfb3-0","time_dt":"2026-03-04T05:06:07.5Z","event_type_s":"LogMessage","severity_s":"warning","facility_s":"local3","host_s":"h","app_s":"a:b","procid_s":"7","msgid_s":"ID","structured_data_t":"[x@1 q=\"c\\]d\" p=\"1\" p=\"2\"][y]","message_t":"é \u001b[2J\"","env_s":"prod","fields.host_s":"mine"}"#;
    for (format, expected) in [
        ("raw", sent),
        ("rfc3164", "<156>Mar  4 05:06:07 h a_b[7]: é \x1b[2J\""),
        ("text", r#"2026-03-04T05:06:07.500+00:00 h a:b[7] WARNING é \x1b[2J""#),
        ("json", json),
        ("solr", solr),
    ] {
        let settings =
            FormatSettings { extra_fields: pairs(&[("host", "mine"), ("env", "prod")]), ..settings(format) };
        assert_eq!(line(&settings, syslog(sent)), expected);
    }
    assert_eq!(line(&settings("raw"), file_line("a", "")), "\n");
}

#[test]
fn a_notice_shows_its_parameters_once_in_every_format() {
    let notice = notice("vm", "loss", &[("dropped", "12")], "the queue was full");
    assert_eq!(strict::text_of(&notice).unwrap(), b"the queue was full");
    for format in ALL_FORMATS {
        let line = line(&settings(format), syslog(&notice)).replace("\\\"", "\"").replace("\":\"", "=\"");
        assert_eq!(line.matches(r#"dropped="12""#).count(), 1, "{line}");
    }
}

#[test]
fn a_long_line_becomes_several_with_the_same_header() {
    let limited = FormatSettings { max_line_size: Some(480), ..settings("rfc5424") };
    let header = "<14>1 - h a - - [x] ";
    let exact = format!("{header}{}", "a".repeat(460));
    assert_eq!(lines(&limited, syslog(&exact)), [&*exact]);
    // A line break counts as four bytes, needs four more to spare, and never ends a piece.
    for (length, rest) in [(456, "aaaab"), (456, "\nb"), (452, "\nb")] {
        let first = format!("{header}{}", "a".repeat(length));
        assert_eq!(lines(&limited, syslog(&format!("{first}{rest}"))), [first, format!("{header}{rest}")]);
    }
}

#[test]
fn structured_data_that_fills_the_line_travels_as_text() {
    let rest = format!("[x k=\"{}\"] text", "v".repeat(1000));
    let message = format!("<14>1 - h a - - {rest}");
    for (added, shown) in [("", "-"), (LOGGLY, LOGGLY)] {
        let structured_data = added.parse().unwrap();
        let limited = FormatSettings { max_line_size: Some(480), structured_data, ..settings("rfc5424") };
        let lines = lines(&limited, syslog(&message));
        assert!(lines.iter().all(|line| line.len() <= 480));
        let texts = lines.iter().map(|line| line.split_once(&format!(" h a - - {shown} ")).unwrap().1);
        assert_eq!(texts.collect::<String>(), rest);
    }
}

#[test]
fn a_piece_that_happens_to_start_with_a_bom_is_utf8() {
    let limited = FormatSettings { max_line_size: Some(480), ..settings("rfc5424") };
    let (header, first) = (&b"<14>1 - h a - - - "[..], [b'a'; 458]);
    let message = [header, &first, b"\xef\xbb\xbfb\xffc"].concat();
    let pieces = [&first[..], b"\xef\xbb\xbfb", b"\xffc"].map(|text| [header, text].concat());
    assert_eq!(lines_in(TimeZone::UTC, &limited, syslog(&message)), pieces);
}
