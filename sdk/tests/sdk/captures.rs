//! Bytes recorded from the real Loggregator.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nozzle_sdk::envelope::{Uuid, v1};
use nozzle_sdk::testing::{Platform, read_capture};
use nozzle_sdk::{AlertKind, Blame, Encoding, Envelope, Kind, Nozzle, Text, Transport};
use serde_json::{Value, json};

use crate::streams::rlp_nozzle;
use crate::support::*;

fn capture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../shared/captures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn v1_capture(name: &str) -> Vec<Envelope<'static>> {
    read_capture(Encoding::V1, &capture(name)).unwrap()
}

/// Go replaces each invalid byte, where Rust replaces each invalid sequence.
fn text(text: Text<'_>) -> Value {
    let chunks =
        text.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len()));
    chunks.collect::<String>().into()
}

/// The envelope's V1 events in the form of the expected values.
fn as_go_decodes(envelope: &Envelope<'_>) -> Vec<Value> {
    let uuid = |id: Option<Uuid>| {
        id.map(|id| id.as_u64_pair()).map(
            |(low, high)| json!({"low": low.swap_bytes().to_string(), "high": high.swap_bytes().to_string()}),
        )
    };
    let name = |name: Text<'_>| if name == "0" { json!(0) } else { text(name) };
    let long = |number: Option<u64>| number.map(|number| number.to_string());
    let payload = |event: v1::Event<'_>| match event {
        v1::Event::LogMessage(log) => json!({"logMessage": {
            "message": BASE64_STANDARD.encode(log.message), "message_type": log.message_type,
            "timestamp": log.timestamp.to_string(), "app_id": text(log.app_id),
            "source_type": text(log.source_type), "source_instance": text(log.source_instance),
        }}),
        v1::Event::ValueMetric(metric) => json!({"valueMetric": metric}),
        v1::Event::CounterEvent(counter) => json!({"counterEvent": {
            "name": counter.name, "delta": counter.delta.to_string(), "total": counter.total.to_string(),
        }}),
        v1::Event::Error(error) => {
            json!({"error": {"source": error.source, "code": error.code, "message": text(error.message)}})
        }
        v1::Event::ContainerMetric(metric) => json!({"containerMetric": {
            "applicationId": metric.application_id, "instanceIndex": metric.instance_index,
            "cpuPercentage": json!(metric)["cpu_percentage"],
            "memoryBytes": metric.memory_bytes.to_string(), "diskBytes": metric.disk_bytes.to_string(),
            "memoryBytesQuota": long(metric.memory_bytes_quota), "diskBytesQuota": long(metric.disk_bytes_quota),
        }}),
        v1::Event::HttpStartStop(http) => json!({"httpStartStop": {
            "startTimestamp": http.start_timestamp.to_string(), "stopTimestamp": http.stop_timestamp.to_string(),
            "requestId": uuid(http.request_id), "peerType": name(http.peer_type), "method": name(http.method),
            "uri": http.uri, "remoteAddress": http.remote_address, "userAgent": http.user_agent,
            "statusCode": http.status_code, "contentLength": http.content_length.to_string(),
            "applicationId": uuid(http.application_id), "instanceIndex": http.instance_index,
            "instanceId": http.instance_id, "forwarded": http.forwarded,
        }}),
    };
    let mut payloads: Vec<_> = envelope.v1_events().map(payload).collect();
    if envelope.kind() == Kind::Empty && envelope.encoding() == Encoding::V1 {
        payloads.push(json!({}));
    }
    let tags: serde_json::Map<_, _> =
        envelope.v1_tags().map(|(key, value)| (key.to_string(), text(value))).collect();
    assert_eq!(tags.len(), envelope.v1_tags().count(), "a tag comes twice");
    let complete = |mut payload: Value| {
        let common = json!({
            "origin": envelope.origin(), "eventType": envelope.v1_type(), "timestamp": envelope.timestamp().to_string(),
            "deployment": envelope.deployment(), "job": envelope.job(), "index": envelope.index(), "ip": envelope.ip(),
            "tags": tags,
        });
        payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        normalized(payload)
    };
    payloads.into_iter().map(complete).collect()
}

/// The SDK reads an absent string or 64-bit number as empty or 0, and JSON's 1 is not its 1.0.
fn normalized(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Object(fields) => {
            let is_default =
                |value: &Value| [json!(null), json!(""), json!("0"), json!({}), json!([])].contains(value);
            let kept = fields.into_iter().filter(|(_, value)| !is_default(value));
            kept.map(|(key, value)| if key == "tags" { (key, value) } else { (key, normalized(value)) })
                .collect()
        }
        other => other,
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_v1_record_decodes_as_go_decodes_it() {
    for (name, count) in [("v1-firehose", 305), ("slow-consumer", 18)] {
        let expected = String::from_utf8(capture(&format!("{name}.expected.jsonl"))).unwrap();
        let envelopes = v1_capture(&format!("{name}.bin"));
        assert_eq!((envelopes.len(), expected.lines().count()), (count, count));
        for (index, (envelope, line)) in envelopes.iter().zip(expected.lines()).enumerate() {
            assert_eq!(
                as_go_decodes(envelope),
                [normalized(serde_json::from_str(line).unwrap())],
                "{name} {index}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn the_v2_captures_hold_the_events_of_the_v1_capture() {
    let sorted = |envelopes: &[Envelope<'_>]| {
        let mut events: Vec<_> =
            envelopes.iter().flat_map(as_go_decodes).map(|event| event.to_string()).collect();
        events.sort();
        events
    };
    // Only for V1 does Doppler write a deprecated decimal tag with six places.
    let v1 = sorted(&v1_capture("v1-firehose.bin")[..299]);
    let v1: Vec<_> = v1.iter().map(|event| event.replace("\"1.500000\"", "\"1.5\"")).collect();

    let url = gateway_with_body(capture("v2-gateway.sse")).await;
    let mut gateway = Nozzle::builder(url).token("t").max_retries(0).connect().await.unwrap();
    let from_gateway = take(&mut gateway, 300).await[..300].to_vec();

    let (mut records, mut messages) = (&capture("v2-grpc.bin")[..], Vec::new());
    while let Some(length) = records.first_chunk().map(|length| 4 + u32::from_be_bytes(*length) as usize) {
        messages.extend([&[0], &records[..length]].concat());
        records = &records[length..];
    }
    let from_rlp = take(
        &mut rlp_nozzle(&Pki::new(), "application/grpc", messages).await.0.connect().await.unwrap(),
        300,
    )
    .await;

    let in_v2_shape = |envelopes: &[Envelope<'_>]| {
        let mut all: Vec<_> = envelopes.iter().map(|envelope| json!(envelope)).collect();
        all.iter_mut()
            .filter_map(|envelope| envelope.get_mut("gauge")?.as_array_mut())
            .for_each(|metrics| metrics.sort_by_key(Value::to_string));
        let mut all: Vec<_> = all.iter().map(Value::to_string).collect();
        all.sort();
        all
    };
    assert_eq!(in_v2_shape(&from_gateway), in_v2_shape(&from_rlp));

    for v2 in [from_gateway, from_rlp] {
        assert_eq!(v2.iter().filter(|envelope| envelope.kind() == Kind::Event).count(), 1);
        let is_lost_by_doppler = |envelope: &Envelope<'_>| match envelope.v1_events().next() {
            Some(v1::Event::LogMessage(log)) => log.message.is_empty(),
            Some(v1::Event::HttpStartStop(http)) => http.request_id.is_none(),
            _ => false,
        };
        let (lost, kept): (Vec<_>, Vec<_>) = v2.into_iter().partition(is_lost_by_doppler);
        assert_eq!(lost.len(), 2);
        let v2 = sorted(&kept);
        v1.iter().zip(&v2).for_each(|(v1, v2)| assert_eq!(v1, v2));
        assert_eq!(v2.len(), 299);
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn the_recorded_signals_raise_their_alerts_and_no_others() {
    use AlertKind::*;
    use Blame::{SomeNozzle, ThisNozzle};
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let mut nozzle = platform.nozzle("a").transport(transport.clone()).connect().await.unwrap();
        platform.replay(&v1_capture("slow-consumer.bin"));

        let mut expected = vec![
            (SlowConsumer, SomeNozzle, 6),
            (SlowConsumer, SomeNozzle, 1),
            (PlatformDrop, SomeNozzle, 17_000),
            (PlatformDrop, SomeNozzle, 15_000),
            (TruncatingBuffer, ThisNozzle, 100),
            (TruncatingBuffer, ThisNozzle, 100),
            (TruncatingBuffer, ThisNozzle, 98),
            (TruncatingBuffer, ThisNozzle, 98),
            (PlatformDrop, SomeNozzle, 98),
            (SlowConsumer, SomeNozzle, 1),
        ];
        if transport == Transport::Gateway {
            expected.insert(4, (PlatformDrop, SomeNozzle, 17_400));
        }
        let alerts = all_alerts(&mut nozzle).await;
        let raised: Vec<_> =
            alerts.iter().map(|alert| (alert.kind(), alert.blame(), alert.count().unwrap())).collect();
        assert_eq!(raised, expected, "{transport:?}");
    }
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn the_recorded_event_names_the_slow_consumer() {
    let url = gateway_with_body(capture("slow-consumer-event.sse")).await;
    let nozzle = Nozzle::builder(url).token("t").connect().await.unwrap();
    let alert = next_alert(&mut nozzle.alerts(), AlertKind::SlowConsumer).await;
    assert_says(alert, "/firehose/stall6.2?filter-type=logs at 203.0.113.9");
}

#[tokio::test]
#[ignore = "reads ../shared"]
async fn ordinary_traffic_arrives_byte_for_byte_and_raises_nothing() {
    let (platform, sent) =
        (Platform::start(), [v1_capture("v1-firehose.bin"), v1_capture("v1-mix.bin")].concat());
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    platform.replay(&sent);
    assert!(drain(&mut nozzle).await.iter().map(Envelope::as_bytes).eq(sent.iter().map(Envelope::as_bytes)));
    assert_eq!(all_alerts(&mut nozzle).await, []);
}
