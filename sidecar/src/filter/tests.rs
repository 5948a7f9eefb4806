use nozzle_sdk::testing::Sample;

use super::*;
use crate::batch::Kind;

fn message<'a>(kind: Kind, label: &'a str, bytes: &'a [u8]) -> Message<'a> {
    Message { kind, label: label.as_bytes(), bytes, received: 0, origin: None }
}

fn syslog(line: &str) -> Message<'_> {
    message(Kind::Syslog, "", line.as_bytes())
}

/// The names of the messages of a small platform that pass, which must be the same from either stream.
fn passing(settings: FilterSettings) -> String {
    let of_app = |sample: Sample, org: &str, space: &str, app: &str| {
        let sample = sample.tag("organization_name", org).tag("organization_id", format!("{org}-guid"));
        sample.tag("space_name", space).tag("app_name", app).tag("origin", "rep")
    };
    let container = ["cpu", "memory", "disk", "memory_quota", "disk_quota"].map(|name| (name, 1.0, "bytes"));
    let samples = [
        ("out", of_app(Sample::log("shop-guid", "GET /health\n"), "acme", "dev", "shop")),
        ("err", of_app(Sample::error_log("bank-guid", "a DEBUG b"), "globex", "prod", "bank")),
        ("container", of_app(Sample::gauge("shop-guid", &container), "acme", "dev", "shop")),
        ("value", Sample::gauge("gorouter", &[("latency", 1.0, "ms")]).tag("origin", "gorouter")),
        ("counter", Sample::counter("gorouter", "requests", 1, 1).tag("origin", "gorouter")),
        ("timer", Sample::timer("gorouter", "http", 1, 2).tag("origin", "gorouter")),
    ];
    let filter = Filter::new(&settings);
    let event = Sample::event("scheduler", "moved", "cell drained").v2();
    let others = [
        ("event", message(Kind::EnvelopeV2, "", event.as_bytes())),
        ("sshd", syslog("<36>Jan  4 21:38:54 sshd[1]: DEBUG refused")),
        ("vcap", syslog("<15>Jan  4 21:38:54 vcap.uaa: started")),
        ("file", message(Kind::Line, "uaa", b"started")),
    ];
    let envelopes = samples.iter().filter(|(name, sample)| {
        let kept = filter.keeps(&message(Kind::EnvelopeV1, "", sample.v1().as_bytes()));
        assert_eq!(kept, filter.keeps(&message(Kind::EnvelopeV2, "", sample.v2().as_bytes())), "{name}");
        kept
    });
    let others = others.iter().filter(|(_, message)| filter.keeps(message)).map(|(name, _)| *name);
    envelopes.map(|(name, _)| *name).chain(others).collect::<Vec<_>>().join(" ")
}

fn kept_by(set: impl FnOnce(&mut Rule)) -> String {
    let mut rule = Rule::default();
    set(&mut rule);
    passing(FilterSettings { keep: vec![rule], ..FilterSettings::default() })
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

#[test]
fn no_settings_keep_everything() {
    assert_eq!(
        passing(FilterSettings::default()),
        "out err container value counter timer event sshd vcap file"
    );
}

#[test]
fn selects_event_types_and_drain_classes() {
    let only = |types: anyhow::Result<_>| {
        passing(FilterSettings { event_types: Some(types.unwrap()), ..FilterSettings::default() })
    };
    assert_eq!(only("containermetric, CounterEvent".parse()), "container counter");
    assert_eq!(only(EventTypes::from_drain_data("logs")), "out err event sshd vcap file");
    assert_eq!(only(EventTypes::from_drain_data("metrics")), "container value counter");
    assert_eq!(only(EventTypes::from_drain_data("traces")), "timer");
    assert_eq!(only(EventTypes::from_drain_type("logs")), "out err sshd vcap file");
    assert_eq!(only(EventTypes::from_drain_type("all")), "out err container value counter sshd vcap file");
    assert!("LogMessages".parse::<EventTypes>().unwrap_err().to_string().contains("LogMessage, Error"));
}

#[test]
fn each_condition_selects() {
    assert_eq!(kept_by(|rule| rule.event_types = "ValueMetric".parse().ok()), "value");
    assert_eq!(kept_by(|rule| rule.severities = vec!["debug".parse().unwrap()]), "vcap");
    assert_eq!(kept_by(|rule| rule.min_severity = "warning".parse().ok()), "err sshd");
    assert_eq!(kept_by(|rule| rule.facilities = vec!["auth".parse().unwrap()]), "sshd");
    assert_eq!(kept_by(|rule| rule.apps = names(&["SHOP", "bank-guid"])), "out err container");
    assert_eq!(kept_by(|rule| rule.apps = names(&["*uaa"])), "vcap file");
    assert_eq!(kept_by(|rule| rule.apps = names(&["g*r*t*r", "uaa*uaa", "s**x*d"])), "value counter timer");
    assert_eq!(kept_by(|rule| rule.origins = names(&["rep"])), "out err container");
    assert_eq!(kept_by(|rule| rule.orgs = names(&["globex-guid"])), "err");
    assert_eq!(kept_by(|rule| rule.orgs = names(&["*"])), "out err container");
    assert_eq!(
        kept_by(|rule| rule.orgs = names(&["globex", ""])),
        "err value counter timer event sshd vcap file"
    );
    assert_eq!(kept_by(|rule| rule.spaces = names(&["dev"])), "out container");
    assert_eq!(kept_by(|rule| rule.pattern = r"(?i)^get /\w+$|^lat|drained".parse().ok()), "out value event");
}

#[test]
fn conditions_all_hold_and_drop_beats_keep() {
    let rule =
        |apps, types: &str| Rule { apps: names(apps), event_types: types.parse().ok(), ..Rule::default() };
    let keep = vec![rule(&["shop"], "logs"), rule(&["gorouter"], "all")];
    let drop = vec![rule(&[], "traces")];
    assert_eq!(passing(FilterSettings { keep, drop, ..FilterSettings::default() }), "out value counter");
}

#[test]
fn the_filters_of_syslog_release_leave_one_copy_and_spare_envelopes() {
    let logs = FilterSettings { event_types: "LogMessage".parse().ok(), ..FilterSettings::default() };
    assert_eq!(passing(FilterSettings { drop_legacy_vcap: true, ..logs.clone() }), "out err sshd file");
    assert_eq!(passing(FilterSettings { drop_debug_text: true, ..logs }), "out err vcap file");
}

#[test]
fn an_undecodable_envelope_is_left_for_the_formatter_to_count() {
    let filter = Filter::new(&FilterSettings { drop: vec![Rule::default()], ..FilterSettings::default() });
    assert!(filter.keeps(&message(Kind::EnvelopeV1, "", b"\xFF")));
}

#[test]
fn a_bad_pattern_is_explained_on_one_line() {
    let error = "(a".parse::<Pattern>().unwrap_err().to_string();
    assert_eq!(error, r#""(a" is not a regular expression: unclosed group"#);
}

#[test]
fn a_source_has_one_hash_for_good() {
    let hash = source_hash(&syslog("<14>1 - cell-0 rep 1 - - one"));
    assert_eq!(hash, 0x13E_4598_CA27_5178);
    assert_eq!(hash, source_hash(&syslog("<11>Jan  4 21:38:54 cell-0 rep[2]: two")));
    assert_eq!(hash, source_hash(&message(Kind::Syslog, "cell-0", b"<11>rep: three")));
    let sample = Sample::log("cell-0", "four").instance("rep");
    assert_eq!(hash, source_hash(&message(Kind::EnvelopeV1, "", sample.v1().as_bytes())));
}

#[test]
fn similar_sources_spread_evenly() {
    for members in [2, 3, 4, 8] {
        let mut shares = vec![0; members];
        for cell in 0..1000 * members {
            shares[source_hash(&syslog(&format!("<14>1 - cell-{cell} rep - - -"))) as usize % members] += 1;
        }
        assert!(shares.iter().all(|share| (880..1120).contains(share)), "{shares:?}");
    }
}
