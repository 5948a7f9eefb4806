use super::*;

const GUID: &str = "11111111-2222-3333-4444-555555555555";

fn shop(sample: Sample) -> Sample {
    let sample = sample.tag("app_name", "my shop").tag("organization_name", "acme").tag("space_name", "dev");
    sample.tag("source_type", "APP/PROC/WEB").instance("0").timestamp(NOW + 120_000_000)
}

fn written(format: &str, sample: &Sample) -> String {
    line(&settings(format), envelope(&sample.v2()))
}

fn field(sample: Sample, index: usize) -> String {
    written("rfc5424", &sample).split(' ').nth(index).unwrap().into()
}

#[test]
fn writes_the_lines_of_the_syslog_agent() {
    for (sample, expected) in [
        (
            shop(Sample::error_log(GUID, "out of\0 stock\n")),
            r#"<11>1 2026-03-04T05:06:07.12+00:00 acme.dev.my-shop 11111111-2222-3333-4444-555555555555 [APP/PROC/WEB/0] - [tags@47450 app_name="my shop" organization_name="acme" source_type="APP/PROC/WEB" space_name="dev"] out of stock"#,
        ),
        (
            Sample::gauge("rep", &[("memory", 1048576.0, "bytes")])
                .instance("3")
                .tag("note", "a]b")
                .timestamp(NOW),
            r#"<14>1 2026-03-04T05:06:07+00:00 - rep [3] - [gauge@47450 name="memory" value="1.048576e+06" unit="bytes"][tags@47450 note="a\]b"] "#,
        ),
        (
            Sample::counter("gorouter", "requests", 4, 120).timestamp(NOW + 1999),
            r#"<14>1 2026-03-04T05:06:07.000001+00:00 - gorouter [] - [counter@47450 name="requests" total="120" delta="4"] "#,
        ),
        (
            Sample::timer("gorouter", "http", NOW, NOW + 500_000_000)
                .instance("1")
                .timestamp(NOW + 500_000_000),
            r#"<14>1 2026-03-04T05:06:07.5+00:00 - gorouter [1] - [timer@47450 name="http" start="1772600767000000000" stop="1772600767500000000"] "#,
        ),
        (
            Sample::event("scheduler", "moved", "cell \"z1\" drained").timestamp(NOW),
            r#"<14>1 2026-03-04T05:06:07+00:00 - scheduler [] - [event@47450 title="moved" body="cell \"z1\" drained"] "#,
        ),
        (Sample::log("", "").timestamp(-1), "<14>1 1969-12-31T23:59:59.999999+00:00 - - [] - - "),
    ] {
        for format in ["rfc5424", "syslog-release", "job-index"] {
            assert_eq!(written(format, &sample), format!("{expected}\n"));
        }
    }
}

#[test]
fn names_are_made_fit_for_the_header() {
    let log = || Sample::log("a", "b");
    assert_eq!(field(log().tag("organization_name", "My_Org \t v2.0--"), 2), "MyOrg-v20..");
    assert_eq!(field(log().tag("app_name", "a".repeat(70)), 2), format!("..{}", "a".repeat(63)));
    assert_eq!(field(log().tag("source_type", "my task "), 4), "[MY-TASK]");
    assert_eq!(
        field(log().tag("source_type", "A").instance(&"1".repeat(200)), 4),
        format!("[A/{}]", "1".repeat(124))
    );
    assert_eq!(
        field(log().tag("source_type", "A".repeat(200)).instance("1"), 4),
        format!("[{}/]", "A".repeat(125))
    );

    let task = written("rfc5424", &log().tag("source_type", "TASK/こんにちは").instance("2"));
    assert!(task.ends_with(" [TASK//2] - [tags@47450 source_type=\"TASK/こんにちは\"] b\n"), "{task}");
}

#[test]
fn tags_that_the_agent_refuses_are_mended() {
    let line = written("rfc5424", &Sample::log("a", "b").tag("", "1").tag("k=\"] [x", b"\xFF"));
    assert!(line.ends_with("[tags@47450 _=\"1\" k____[x=\"\u{fffd}\"] b\n"), "{line}");
}

#[test]
fn a_drain_may_omit_tags_and_name_the_host() {
    let settings =
        FormatSettings { omit_metadata: true, drain_hostname: "drain".into(), ..settings("rfc5424") };
    let of = |sample: Sample| line(&settings, envelope(&sample.timestamp(NOW).v1()));
    assert_eq!(of(Sample::log("a", "b")), "<14>1 2026-03-04T05:06:07+00:00 drain a [] - - b\n");
    assert_eq!(
        of(shop(Sample::log("a", "b"))),
        "<14>1 2026-03-04T05:06:07+00:00 acme.dev.my-shop a [APP/PROC/WEB/0] - - b\n"
    );
}

#[test]
fn a_gauge_gives_a_line_for_each_metric_and_no_payload_gives_none() {
    let gauge = Sample::gauge("rep", &[("a", 1.0, ""), ("b", 2.0, "")]).v2();
    for format in ["rfc5424", "firehose-to-syslog"] {
        assert_eq!(lines(&settings(format), envelope(&gauge)).len(), 2);
        assert!(
            lines(&settings(format), Message { kind: Kind::EnvelopeV2, ..syslog(b"\x12\x01a") }).is_empty()
        );
    }
    let damaged = Message { kind: Kind::EnvelopeV1, ..syslog(b"\x0a\x7f") };
    assert!(Formatter::new(&settings("json"), "vm").format(&damaged, &mut Lines::default()).is_err());
}

#[test]
fn writes_the_lines_of_firehose_to_syslog() {
    let counter =
        Sample::counter("gorouter", "requests", 4, 120).tag("origin", "gorouter").tag("deployment", "cf");
    let counter = counter.tag("job", "router").tag("index", "0").tag("ip", "192.0.2.7");
    let json = r#"{"cf_origin":"firehose","delta":4,"deployment":"cf","event_type":"CounterEvent","ip":"192.0.2.7","job":"router","job_index":"0","level":"info","msg":"","name":"requests","origin":"gorouter","time":"2026-03-04T05:06:07Z","total":120}"#;
    let sender = format!("vm doppler[{}]:", std::process::id());
    assert_eq!(
        written("firehose-to-syslog", &counter),
        format!("<6> 2026-03-04T05:06:07Z {sender} {json}\n")
    );
    assert_eq!(written("json-cee", &counter), format!("<6>Mar  4 05:06:07 {sender} @cee: {json}\n"));
}

#[test]
fn firehose_to_syslog_has_the_fields_of_each_type() {
    let extra_fields = pairs(&[("zone", "z"), ("job", "mine"), ("time", "t"), ("env", "<a>")]);
    let settings = FormatSettings { extra_fields, ..settings("firehose-to-syslog") };
    let container = ["cpu", "memory", "disk", "memory_quota", "disk_quota"].map(|name| (name, 2e6, "bytes"));
    let http = Sample::timer(GUID, "http", 1, 2_999_999).tag("request_id", GUID).tag("method", "GET");
    for (sample, expected) in [
        (
            shop(Sample::error_log("id", b"a&\xFF\n")),
            r#"{"cf_app_id":"id","cf_app_name":"my shop","cf_org_name":"acme","cf_origin":"firehose","cf_space_name":"dev","deployment":"","env":"\u003ca\u003e","event_type":"LogMessage","fields.time":"t","ip":"","job":"mine","job_index":"","level":"info","message_type":"ERR","msg":"a\u0026\ufffd\n","origin":"","source_instance":"0","source_type":"APP/PROC/WEB","time":"2026-03-04T05:06:07Z","timestamp":1772600767120000000,"zone":"z"}"#,
        ),
        (
            Sample::gauge("id", &container).instance("2"),
            r#"{"cf_app_id":"id","cf_origin":"firehose","cpu_percentage":2000000,"deployment":"","disk_bytes":2000000,"disk_bytes_quota":2000000,"env":"\u003ca\u003e","event_type":"ContainerMetric","fields.time":"t","instance_index":2,"ip":"","job":"mine","job_index":"","level":"info","memory_bytes":2000000,"memory_bytes_quota":2000000,"msg":"","origin":"","time":"2026-03-04T05:06:07Z","zone":"z"}"#,
        ),
        (
            http.tag("peer_type", "Client").tag("forwarded", "a\nb").tag("status_code", "200"),
            r#"{"cf_app_id":"11111111-2222-3333-4444-555555555555","cf_origin":"firehose","content_length":0,"deployment":"","duration_ms":2,"env":"\u003ca\u003e","event_type":"HttpStartStop","fields.time":"t","forwarded":["a","b"],"instance_id":"","instance_index":0,"ip":"","job":"mine","job_index":"","level":"info","method":"GET","msg":"","origin":"","peer_type":"Client","remote_addr":"","request_id":"11111111-2222-3333-4444-555555555555","start_timestamp":1,"status_code":200,"stop_timestamp":2999999,"time":"2026-03-04T05:06:07Z","uri":"","user_agent":"","zone":"z"}"#,
        ),
    ] {
        for encoded in [sample.v1(), sample.v2()] {
            assert_eq!(line(&settings, envelope(&encoded)).split_once("]: ").unwrap().1.trim_end(), expected);
        }
    }
}

#[test]
fn writes_the_other_formats() {
    let log = shop(Sample::error_log("id", "a\nb\u{9b}\n"));
    let gauge =
        Sample::gauge("rep", &[("a", 0.5, "ms"), ("b", f64::NAN, "")]).tag("origin", "o").timestamp(NOW);
    let timer = Sample::timer("r", "http", 0, 12_500_900).tag("method", "GET").tag("uri", "/a").timestamp(0);
    for (format, sample, expected) in [
        ("raw", &log, "a\nb\u{9b}"),
        ("raw", &Sample::counter("r", "requests", 4, 120), "requests total=120 delta=4"),
        ("raw", &Sample::event("r", "moved", "to z1"), "moved: to z1"),
        ("rfc3164", &log, "<11>Mar  4 05:06:07 acme.dev.my-shop id[APP/PROC/WEB/0]: a\nb\u{9b}"),
        ("rfc3164", &gauge, "<14>Mar  4 05:06:07 vm rep: a=0.5 ms, b=NaN"),
        ("text", &log, r"2026-03-04T05:06:07.120+00:00 acme/dev/my shop [APP/PROC/WEB/0] ERR a\nb\u009b"),
        ("text", &timer, "2026-03-04T05:06:07.123+00:00 r [] TIMER http GET /a 12.5 ms"),
        (
            "json",
            &log,
            r#"{"time":"2026-03-04T05:06:07.12Z","event_type":"LogMessage","source_id":"id","instance_id":"0","severity":"err","stream":"ERR","message":"a\nb\u009b\n","tags":{"app_name":"my shop","organization_name":"acme","source_type":"APP/PROC/WEB","space_name":"dev"}}"#,
        ),
        (
            "json",
            &gauge,
            r#"{"time":"2026-03-04T05:06:07Z","event_type":"ValueMetric","origin":"o","source_id":"rep","metrics":{"a":{"value":0.5,"unit":"ms"},"b":{"value":"NaN"}},"tags":{"origin":"o"}}"#,
        ),
    ] {
        assert_eq!(written(format, sample), expected);
    }
}

#[test]
fn colour_is_ours_alone() {
    let coloured = FormatSettings { colour: true, ..settings("text") };
    let line = line(&coloured, envelope(&Sample::error_log("\x1b[1m", "\x1b[2J").v2()));
    assert!(line.ends_with("\x1b[36m\\x1b[1m []\x1b[0m \x1b[31mERR\x1b[0m \\x1b[2J"), "{line:?}");
}

#[test]
fn a_v1_envelope_that_lacks_its_payload_still_shows() {
    let settings = FormatSettings { omit_metadata: true, ..settings("rfc5424") };
    let of_type = |number| line(&settings, Message { kind: Kind::EnvelopeV1, ..syslog(&[0x10, number]) });
    assert_eq!(of_type(5), "<14>1 1970-01-01T00:00:00+00:00 - / [] - - \n");
    assert!(of_type(7).ends_with("[counter@47450 name=\"\" total=\"0\" delta=\"0\"] \n"));
}
