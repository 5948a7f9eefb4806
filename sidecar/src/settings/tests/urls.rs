use std::time::Duration;

use proptest::prelude::*;
use secrecy::ExposeSecret;

use super::*;
use crate::{filter::EventTypes, format::Format};

fn to(url: &str) -> Result<Destination, String> {
    load_with(&flags(&["stdin"], &[url]), &[]).map(|mut settings| settings.destinations.remove(0))
}

fn from(url: &str) -> Result<Source, String> {
    load_with(&flags(&[url], &["stdout"]), &LOGIN).map(|mut settings| settings.sources.remove(0))
}

fn http(url: &str) -> Http {
    match to(url).unwrap().endpoints.remove(0).transport {
        Transport::Http(http) => http,
        other => panic!("{other:?}"),
    }
}

#[test]
fn has_the_documented_defaults() {
    let settings =
        load_with(&flags(&["udp://127.0.0.1"], &["stdout"]), &[("STATE_DIRECTORY", "/a:/b")]).unwrap();
    assert_eq!(settings.queue, QueueSettings { size: 1 << 30, short_lived: None });
    assert_eq!((settings.max_message_size, settings.drain_timeout), (256 << 10, Duration::from_secs(8)));
    assert_eq!((settings.data_dir.to_str(), settings.data_dir_chosen), (Some("/a"), false));
    assert!(matches!(settings.sources[0].kind, SourceKind::Udp { receive_buffer: 0x80_0000, .. }));
}

#[test]
fn names_each_kind_of_source() {
    for (url, name) in [
        ("unix:///run/a%20b.sock", "unix:///run/a b.sock"),
        ("unix-stream:///run/a.sock", "unix-stream:///run/a.sock"),
        (" UDP://LocalHost:5140/?receive-buffer=1m ", "udp://localhost:5140"),
        ("tcp://[::1]", "tcp://[::1]:514"),
        ("relp://0.0.0.0:0?name=agents", "agents"),
        ("file:///var/vcap/sys/log/*/*.log?skip-existing", "file:///var/vcap/sys/log/*/*.log"),
        ("stdin", "stdin"),
        (
            "wss://id:pw@doppler.example.com/firehose/a?filter-type=logs&uaa=https://uaa",
            "wss://doppler.example.com/firehose/a",
        ),
        ("https://api.example.com?subscription=a&stream=gateway", "https://api.example.com"),
    ] {
        assert_eq!(from(url).unwrap().name, name);
    }
}

#[test]
fn the_firehose_login_comes_from_the_url_or_the_environment() {
    let login = |url, environment| {
        load_with(&flags(&[url], &["stdout"]), environment).map(|settings| match &settings.sources[0].kind {
            SourceKind::Firehose(Firehose { url, login: Some(Login::Client { id, secret }), .. }) => {
                format!("{url} {id} {}", secret.expose_secret())
            }
            SourceKind::Firehose(Firehose { login: Some(Login::Token(token)), .. }) => {
                token.expose_secret().into()
            }
            other => panic!("{other:?}"),
        })
    };
    assert_eq!(
        login("https://api?subscription=a", &LOGIN).unwrap(),
        "https://api/?subscription=a nozzle hunter2"
    );
    assert_eq!(
        login("ws://me:a%2Fb@host/firehose/a?uaa=http://uaa", &LOGIN).unwrap(),
        "ws://host/firehose/a me a/b"
    );
    assert_eq!(login("ws://host/firehose/a", &[("FIREHOSE_TOKEN", "bearer t\n")]).unwrap(), "bearer t");
    assert_says(login("ws://host/firehose/a", &[]), &["FIREHOSE_CLIENT_ID", "FIREHOSE_TOKEN"]);
    assert_says(login("ws://host/firehose/a", &LOGIN[..1]), &["has no secret"]);
    assert_says(login("ws://host/firehose/a", &LOGIN), &["add `uaa`"]);
    assert_eq!(login("ws://host/firehose/a", &[LOGIN[0], LOGIN[1], ("FIREHOSE_TOKEN", "t")]).unwrap(), "t");
    assert_says(login("https://api?app=shop", &LOGIN), &["cf app NAME --guid"]);
    assert_says(login("grpcs://rlp:8082?subscription=a", &[]), &["needs `cert` and `key`"]);
    assert_says(login("https://api", &LOGIN), &["?subscription=ID"]);
    assert_says(login("wss://host/firehose", &LOGIN), &["subscription id is missing"]);
}

#[test]
fn each_scheme_has_its_framing_and_its_events() {
    for (url, expected, events) in [
        ("tcp://a", Framing::Lf, None),
        ("tls://a?framing=OCTET", Framing::Octet, None),
        ("syslog://a:1", Framing::Octet, Some(EventTypes::LOGS)),
        ("syslog-tls://a:1?drain-data=metrics&drain-type=all", Framing::Octet, Some(EventTypes::METRICS)),
        ("syslog://a:1?include-metrics-deprecated=x&drain-data=logs", Framing::Octet, Some(EventTypes::ALL)),
    ] {
        let destination = to(url).unwrap();
        let Transport::Tcp { framing, tls, .. } = &destination.endpoints[0].transport else { panic!() };
        assert_eq!((*framing, tls.is_some()), (expected, url.contains("tls")), "{url}");
        assert_eq!(destination.filter.event_types, events, "{url}");
    }
}

#[test]
fn http_sends_on_the_query_that_is_not_ours() {
    let drain = http("https-batch://me:p%40ss@logs.example.com/in/T0KEN?key=a+b%2F&rate=5&query=x&flag");
    assert_eq!(drain.url.expose_secret(), "https://logs.example.com/in/T0KEN?key=a+b%2F&query=x&flag");
    assert_eq!((drain.headers[0].1.expose_secret(), drain.body), ("Basic bWU6cEBzcw==", HttpBody::Lines));
    assert_eq!(http("http://a:8080").body, HttpBody::Line);
    assert_eq!(http("https://a?format=json").body, HttpBody::JsonLines);
    assert_eq!(to("https://a:8443/in/T0KEN?x=y").unwrap().name, "https://a:8443");
}

#[test]
fn fallbacks_keep_their_order_and_write_the_same_lines() {
    let destination =
        to("tcp://a?format=json&max-size=8k&rate=100&wait&fallback=relp://b:1&fallback=udp://c?format=raw")
            .unwrap();
    assert_eq!(endpoint_names(&destination), ["tcp://a:514", "relp://b:1", "udp://c:514"]);
    let formats: Vec<_> =
        destination.endpoints.iter().map(|e| (e.format.format, e.format.max_line_size)).collect();
    assert_eq!(formats, [(Format::Json, Some(8192)), (Format::Json, Some(8192)), (Format::Raw, None)]);
    assert_eq!((destination.rate_limit, destination.wait), (Some(100), true));
}

#[test]
fn destinations_have_distinct_names() {
    let settings = load_with(&flags(&["stdin"], &["tcp://a", "tcp://a?format=json"]), &[]).unwrap();
    assert_eq!(settings.destinations[1].name, "tcp://a:514#2");
}

#[test]
fn says_what_is_wrong_with_a_url() {
    assert_says(to("tpc://a"), &["--to: unknown scheme `tpc`; did you mean `tcp`?"]);
    assert_says(to("logs.example.com:514"), &["not a URL", "tcp, tls"]);
    assert_says(to("tcp://a?formt=json"), &["unknown option `formt`; did you mean `format`?"]);
    assert_says(to("tcp://a?max-sise=1k"), &["did you mean `max-size`?"]);
    assert_says(to("tcp://a?format=jsn"), &["option format", "rfc5424, rfc3164"]);
    assert_says(to("tcp://a?format=raw&format=json"), &["given twice"]);
    assert_says(to("tcp://a?ca=ca.pem"), &["no effect without TLS"]);
    assert_says(to("tcp://a?drop=x"), &["only in the YAML file"]);
    assert_says(to("tcp://a:99999"), &["invalid port"]);
    assert_says(to("tcp://::1:514"), &["host"]);
    assert_says(to("relp://a"), &["port is missing"]);
    assert_says(to("tls://a?fingerprint=abc"), &["SHA-256"]);
    assert_says(from("tls://127.0.0.1"), &["needs `cert` and `key`"]);
    assert_says(from("tcp://:514"), &["host is missing"]);
    assert_says(from("file://var/log/*.log"), &["file:///absolute/path"]);
    assert_says(from("file:///"), &["names a directory"]);
    assert_says(load_with(&flags(&["udp://0.0.0.0:9"], &["udp://localhost:9"]), &[]), &["round for ever"]);
    assert_says(load_with(&flags(&[], &[]), &[]), &["no source", "no destination"]);
    let small = Options { queue_size: Some("512k".into()), ..flags(&["stdin"], &["stdout"]) };
    assert_says(load_with(&small, &[]), &["--queue-size: must be at least 1 MiB"]);
}

#[test]
fn never_shows_a_password_or_a_query() {
    for url in [
        "https://me:4711@host/4711?token=4711",
        "https://me:4711/x@host",
        "https://me:4711#x@host",
        "https://me:4711?x@host",
        "https://me:4711@host:port",
        "htps://me:4711@host",
        "me:4711@host",
        "tcp://me:4711@host",
        "tcp://host?4711",
        "tcp://host?token=4711&format=4711&rate=x4711&events=logs,4711&structured-data=[4711",
        "tls://host?cert=a.pem&key=4711",
        "tcp://host?fallback=https://me:4711@other?token=4711",
        "wss://me:4711@host/firehose/a?token=4711",
    ] {
        for shown in [format!("{:?}", to(url)), format!("{:?}", from(url))] {
            assert!(!shown.contains("4711"), "{url} shows as {shown}");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_url_is_taken_or_explained(url in "(tcp|tls|https|wss|file|unix|x)://[a-c0-9:/@?&=%#.*\\[\\]é\u{1b}-]{0,24}") {
        for error in [to(&url).err(), from(&url).err()].into_iter().flatten() {
            prop_assert!(error.contains("--to") || error.contains("--from"), "{error}");
            prop_assert!(!error.contains('\u{1b}'), "{:?}", error);
        }
    }
}
