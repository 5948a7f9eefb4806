use std::time::Duration;

use proptest::prelude::*;
use secrecy::ExposeSecret;

use super::*;
use crate::{filter::EventTypes, format::Format};

const SMALLEST: &str = "sources: [stdin]\ndestinations: [stdout]\n";

#[test]
fn reads_a_file_as_people_save_it() {
    let clean = "sources: [stdin]\ndestinations:\n- url: tcp://[::1]:514\n  format: json\n  rate: 1000\n  wait: true\n\
                 queue: {size: 134217728}\ndata_dir: /d\n";
    let messy = "\u{feff}---\r\n# comment\r\nSources: ' stdin '\r\n\r\ndestinations:  \r\n\
                 - <<: {format: raw, rate: \"1_000\"}\r\n  url: ' TCP://[0:0::1]:514 '\r\n  format: JSON\r\n  \
                 wait: Yes\r\nqueue: {size: 128 M}\r\ndata-dir: /d\r\nmetrics:\r\n...\r\n";
    assert_eq!(format!("{:?}", config(messy).unwrap()), format!("{:?}", config(clean).unwrap()));
}

#[test]
fn reads_sizes_and_times() {
    use read::units::{duration, size};
    for (text, bytes) in
        [("128m", 128 << 20), ("1GiB", 1 << 30), ("1.5 k", 1536), ("2MB", 2_000_000), ("7", 7)]
    {
        assert_eq!(size(text), Some(bytes), "{text}");
    }
    for text in ["", "m", "-1", "1,5g", "1e3", "1 parsec"] {
        assert_eq!(size(text), None, "{text}");
    }
    assert_eq!(
        ["250ms", "8", "5m"].map(duration),
        [250, 8000, 300_000].map(|ms| Some(Duration::from_millis(ms)))
    );
}

#[test]
fn reports_all_mistakes_in_the_order_of_their_lines() {
    let text = "sources: [stdin]\ndestinations:\n- url: tcp://a\n  fromat: json\n  rate: fast\n  drop:\n  \
                - severity: loud\n  - app:\nqueue:\n  size: 1k\nmetrix: 9090\n";
    let error = config(text).unwrap_err();
    let lines: Vec<_> = error.lines().map(str::trim).collect();
    assert_eq!(lines[0], "6 mistakes in the settings:");
    assert_eq!(lines[1], "config.yml:4: destinations[0]: unknown key `fromat`; did you mean `format`?");
    assert!(lines[2].starts_with("config.yml:5: destinations[0].rate: \"fast\" is not a whole number"));
    assert!(lines[3].starts_with("config.yml:7: destinations[0].drop[0].severity: "));
    assert_eq!(lines[4], "config.yml:8: destinations[0].drop[1].app: has no value");
    assert!(lines[5].starts_with("config.yml:10: queue.size: must be at least 1 MiB"));
    assert_eq!(lines[6], "config.yml:11: unknown key `metrix`; did you mean `metrics`?");
}

#[test]
fn secrets_come_from_the_environment_and_from_files() {
    let text = "sources: [stdin]\ndestinations:\n- url: {file: url}\n  query: {k: {file: token}}\n  headers:\n    \
                X-Key: {env: FIREHOSE_CLIENT_SECRET}\n";
    let files =
        [("config.yml", text.as_bytes()), ("url", b"https://a/in?x=1\r\n"), ("token", b"\xef\xbb\xbf0&1\n")];
    let settings = load_files(Options::default(), &files).unwrap();
    let Transport::Http(http) = &settings.destinations[0].endpoints[0].transport else { panic!() };
    assert_eq!(http.url.expose_secret(), "https://a/in?x=1&k=0%261");
    assert_eq!(http.headers[0].1.expose_secret(), "hunter2");
    assert!(!format!("{settings:?}").contains("hunter2"));

    assert_says(config(&format!("{SMALLEST}hostname: {{env: UNSET}}")), &["UNSET is not set"]);
    assert!(
        !config(&format!("{SMALLEST}metrics: {{env: FIREHOSE_CLIENT_SECRET}}"))
            .unwrap_err()
            .contains("hunter2")
    );
    assert_says(
        config("sources: stdin\ndestinations: {url: 'http://a', headers: {A: \"b\\nC: d\"}}"),
        &["line break"],
    );
}

#[test]
fn a_balanced_group_is_one_destination_for_each_member() {
    let text = "sources: stdin\ndestinations:\n- name: pool\n  format: json\n  fallback: tcp://spare\n  \
                balance: [tcp://a, 'tcp://b?format=raw', tcp://c]\n";
    let destinations = config(text).unwrap().destinations;
    assert_eq!(destinations.len(), 3);
    assert_eq!(
        (&*destinations[1].name, destinations[1].share),
        ("pool#2/3", Some(Share { index: 1, of: 3 }))
    );
    assert_eq!(
        endpoint_names(&destinations[1]),
        ["tcp://b:514", "tcp://c:514", "tcp://a:514", "tcp://spare:514"]
    );
    let formats: Vec<_> = destinations[1].endpoints.iter().map(|endpoint| endpoint.format.format).collect();
    assert_eq!(formats, [Format::Raw, Format::Json, Format::Json, Format::Json]);
    assert_says(config(&text.replace("format: json", "formt: json")), &["did you mean `format`?"]);
}

#[test]
fn reads_filters_and_formats() {
    let text = "sources: stdin\ndestinations:\n- url: tcp://a\n  events: [logs, CounterEvent]\n  \
                keep: {org: [acme, ''], min_severity: warning}\n  drop: [{app: 'vcap.*'}, {pattern: ' DEBUG '}]\n  \
                extra_fields: {env: prod}\n  structured_data: [t@41058 tag=\"cf\"]\n";
    let destination = config(text).unwrap().destinations.remove(0);
    assert_eq!(destination.filter.event_types, Some(EventTypes::LOGS | EventTypes::COUNTER_EVENT));
    assert_eq!(destination.filter.keep[0].orgs, ["acme", ""]);
    assert_eq!(destination.filter.drop[1].pattern, Some(" DEBUG ".parse().unwrap()));
    let format = &destination.endpoints[0].format;
    assert_eq!(format.extra_fields, [("env".into(), "prod".into())]);
    assert_eq!(format.structured_data, "[t@41058 tag=\"cf\"]".parse().unwrap());
    assert_says(config(&format!("{text}  format: raw\n")), &["no place for them", "no place for it"]);
}

#[test]
fn the_short_lived_class_is_metrics_unless_it_says_otherwise() {
    let class = |text| config(&format!("{SMALLEST}queue: {text}")).map(|settings| settings.queue.short_lived);
    let on = class("{short_lived: true}").unwrap().unwrap();
    assert_eq!((on.size, on.expire_after), (128 << 20, Duration::from_secs(300)));
    assert_eq!(on.select.as_ref().unwrap().event_types, Some(EventTypes::METRICS));
    assert_eq!(class("{short_lived: false}").unwrap(), None);
    assert_eq!(class("{short_lived: {keep: {app: a}}}").unwrap().unwrap().select.unwrap().event_types, None);
    assert_says(class("{size: 8m, short_lived: {size: 8m}}"), &["leaves less than 1 MiB"]);
}

#[test]
fn flags_add_to_lists_and_override_the_rest() {
    let options =
        Options { queue_size: Some("2m".into()), metrics: Some("9".into()), ..flags(&[], &["udp://a"]) };
    let text = format!("{SMALLEST}queue: {{size: 4m}}\nmetrics: 0.0.0.0:1\n");
    let settings = load_files(options, &[("config.yml", text.as_bytes())]).unwrap();
    assert_eq!((settings.destinations.len(), settings.queue.size), (2, 2 << 20));
    assert_eq!(settings.metrics, "127.0.0.1:9".parse().ok());
}

#[test]
fn refuses_a_file_that_cannot_be_read_or_is_past_a_limit() {
    assert_says(config("# nothing\n"), &["config.yml: the file is empty"]);
    assert_says(config("sources:\n\t- stdin\n"), &["config.yml:2: not valid YAML"]);
    assert_says(
        config(&format!("{SMALLEST}hostname: a\nhostname: b\n")),
        &["config.yml:4: hostname: is given twice"],
    );
    assert_says(config(&format!("{SMALLEST}---\n{SMALLEST}")), &["second YAML document"]);
    assert_says(config("a: [b]\u{a0}\nc: d\n"), &["line 1 has a no-break space"]);
    for pasted in ["queue:\n  size:\u{a0}1m", "queue:\n\u{a0} size: 1m", "sources:\n  -\u{a0}stdin"] {
        assert_says(config(pasted), &["config.yml:2: a no-break space"]);
    }
    assert_says(config("sources: stdin\ndestinations: {url: 'tls://a', ca: }"), &["`ca` has no value"]);
    assert_says(config("properties: {}"), &["--manifest"]);
    assert_says(
        load_files(Options::default(), &[("config.yml", b"a: b\n# caf\xe9")]),
        &["line 2 is not UTF-8"],
    );
    assert_says(config(&" ".repeat((8 << 20) + 1)), &["limit of 8 MiB"]);
    assert_says(config(&format!("a: {}{}", "[".repeat(70), "]".repeat(70))), &["limit of 64 levels"]);
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_says(config(&format!("a0: &a0 x\n{doubling}")), &["limit of 250000 values"]);
    assert_says(
        config(&format!("sources: stdin\ndestinations: [{}]", "udp://a,".repeat(65))),
        &["limit of 64"],
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_file_is_taken_or_explained(
        text in "((sources|destinations|url|balance|fallback|queue|syslog|properties|jobs|<<|env): |&a |\\*a|- |\n|  |\\[|\\]|\\{|\\}|,|tcp://a|~){0,24}"
    ) {
        for name in ["config.yml", "manifest.yml"] {
            let error = load_files(Options::default(), &[(name, text.as_bytes())]).err();
            prop_assert!(error.is_none_or(|error| error.contains(name) || error.contains("there is no")));
        }
    }
}
