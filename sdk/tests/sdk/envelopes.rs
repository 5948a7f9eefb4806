use std::collections::BTreeMap;

use nozzle_sdk::envelope::v1;
use nozzle_sdk::testing::Sample;
use nozzle_sdk::{Encoding, Envelope, Kind, Payload};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::APP;

const REQUEST: &str = "00112233-4455-6677-8899-aabbccddeeff";

fn tags(envelope: &Envelope<'_>) -> BTreeMap<String, String> {
    let tags: BTreeMap<_, _> =
        envelope.tags().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    assert_eq!(tags.len(), envelope.tags().count(), "a tag comes twice");
    tags
}

fn request() -> Sample {
    let tags = [
        ("request_id", REQUEST),
        ("peer_type", "Client"),
        ("method", "PATCH"),
        ("uri", "/cart"),
        ("remote_address", "192.0.2.1:4000"),
        ("user_agent", "curl"),
        ("status_code", "404"),
        ("content_length", "-1"),
        ("routing_instance_id", "i"),
        ("forwarded", "192.0.2.2\n192.0.2.3"),
    ];
    tags.into_iter()
        .fold(Sample::timer(APP, "http", 5, 9).instance("2"), |sample, (key, value)| sample.tag(key, value))
}

fn samples() -> Vec<(&'static str, Sample)> {
    let bytes = ["memory", "disk", "memory_quota", "disk_quota"].map(|name| (name, 1024.0, "bytes"));
    let container = [&[("cpu", 0.5, "percentage")][..], &bytes].concat();
    let samples = [
        ("LogMessage", Sample::error_log(APP, b"two\nlines \xff").instance("3").tag("source_type", "APP")),
        ("Error", Sample::log("uaa", "broken").tag("source", "db").tag("code", "-7")),
        ("CounterEvent", Sample::counter("router", "requests", 4, u64::MAX).instance("1")),
        ("ValueMetric", Sample::gauge("router", &[("latency", f64::NEG_INFINITY, "ms")])),
        ("ContainerMetric", Sample::gauge(APP, &container).instance("4")),
        ("HttpStartStop", request()),
    ];
    let complete = |(name, sample): (&'static str, Sample)| {
        let fields = ["origin", "deployment", "job", "index", "ip", "extra"];
        (
            name,
            fields
                .iter()
                .fold(sample.tag("__v1_type", name), |sample, key| sample.tag(key, key.to_uppercase())),
        )
    };
    samples.map(complete).into()
}

#[test]
fn both_encodings_read_alike_in_both_shapes() {
    for (name, sample) in samples() {
        let (v1, v2) = (sample.v1(), sample.v2());
        assert_eq!(json!(v1), json!(v2), "{name}");
        assert_eq!(tags(&v1), tags(&v2));
        assert!(v1.v1_events().eq(v2.v1_events()), "{name}");
        assert_eq!(BTreeMap::from_iter(v1.v1_tags()), BTreeMap::from_iter(v2.v1_tags()));
        assert_eq!([v1.v1_type(), v2.v1_type()].map(|declared| declared.unwrap().as_str()), [name; 2]);
        assert_eq!(
            [v2.origin(), v2.deployment(), v2.job(), v2.index(), v2.ip()],
            ["ORIGIN", "DEPLOYMENT", "JOB", "INDEX", "IP"]
        );
    }
}

#[test]
fn uuids_are_uuids() {
    let envelope = request().v1();
    let http = &json!(envelope.v1_events().next())["HttpStartStop"];
    assert_eq!([&http["request_id"], &http["application_id"]], [REQUEST, APP]);
    assert_eq!(http["forwarded"], json!(["192.0.2.2", "192.0.2.3"]));
}

#[test]
fn v2_keeps_what_v1_cannot_say() {
    let event = Sample::event("bosh", "moved", "cell drained").timestamp(-1).v2();
    let expected = json!({
        "timestamp": -1, "source_id": "bosh", "instance_id": "", "tags": {},
        "event": {"title": "moved", "body": "cell drained"},
    });
    assert_eq!((json!(event), event.v1_events().count()), (expected, 0));

    let gauge = Sample::gauge("rep", &[("a", 1.0, ""), ("b", 2.0, "")]).v2();
    assert_eq!(
        gauge.v1_events().map(|event| event.event_type()).collect::<Vec<_>>(),
        [v1::EventType::ValueMetric; 2]
    );

    // Deprecated tags: the integer 7, the decimal 0.5, and a text that a preferred tag overrides.
    let bytes = b"\x1a\x07\x0a\x01i\x12\x02\x10\x07\x1a\x0e\x0a\x01d\x12\x09\x19\0\0\0\0\0\0\xe0\x3f\
                  \x1a\x08\x0a\x01t\x12\x03\x0a\x01x\x4a\x06\x0a\x01t\x12\x01y";
    assert_eq!(
        json!(Envelope::parse(Encoding::V2, bytes).unwrap())["tags"],
        json!({"i": "7", "d": "0.5", "t": "y"})
    );
}

#[test]
fn a_v1_envelope_may_lack_nearly_everything() {
    let envelope = Envelope::parse(Encoding::V1, b"\x10\x05\x6a\x02cf\x72\x03api").unwrap();
    assert_eq!((envelope.kind(), envelope.v1_type()), (Kind::Empty, Some(v1::EventType::LogMessage)));
    assert_eq!(envelope.source_id(), "cf/api");
    assert!(Envelope::parse(Encoding::V1, b"").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_survive_as_message_and_tag(message: Vec<u8>, value in prop::collection::vec(any::<u8>(), 0..400), timestamp: i64) {
        let sample = Sample::log(APP, &message).tag("key", &value).timestamp(timestamp);
        for envelope in [sample.v1(), sample.v2()] {
            prop_assert!(matches!(envelope.payload(), Payload::Log(log) if *log.message == *message));
            prop_assert_eq!((envelope.tag("key").unwrap().as_bytes(), envelope.timestamp()), (&value[..], timestamp));
        }
    }

    #[test]
    fn damage_is_refused_or_read_without_a_panic(damage: Vec<(prop::sample::Index, u8)>, keep: prop::sample::Index) {
        for envelope in samples().iter().flat_map(|(_, sample)| [sample.v1(), sample.v2()]) {
            let mut bytes = envelope.as_bytes().to_vec();
            damage.iter().take(3).for_each(|(index, byte)| *index.get_mut(&mut bytes) = *byte);
            for bytes in [&bytes[..], &bytes[..keep.index(bytes.len())]] {
                if let Ok(read) = Envelope::parse(envelope.encoding(), bytes) {
                    prop_assert!(json!([json!(read), json!(Vec::from_iter(read.v1_events())), json!(Vec::from_iter(read.v1_tags()))]).is_array());
                }
            }
        }
    }
}
