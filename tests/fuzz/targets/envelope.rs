//! Any bytes must be safe to read and format. What prost reads and writes again, the SDK must read alike.
#![no_main]

use nozzle_sdk::{Encoding, Envelope, Payload, envelope::v1::Event};
use nozzle_sidecar::batch::Kind;
use prost::Message;

/// Strings are bytes here, as the platform sends invalid UTF-8.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($attribute:tt)*)),* })*) => {
        $(#[derive(Clone, PartialEq, Message)] struct $name { $(#[prost($($attribute)*)] $field: $type),* })*
    };
}

type Bytes = Vec<u8>;

messages! {
    Tag { key: Bytes = (bytes, tag = 1), value: Bytes = (bytes, tag = 2) }
    LogMessage { message: Bytes = (bytes, tag = 1), timestamp: i64 = (int64, tag = 3), app_id: Bytes = (bytes, tag = 4) }
    ValueMetric { name: Bytes = (bytes, tag = 1), value: f64 = (double, tag = 2), unit: Bytes = (bytes, tag = 3) }
    Counter { name: Bytes = (bytes, tag = 1), delta: u64 = (uint64, tag = 2), total: u64 = (uint64, tag = 3) }
    Error { source: Bytes = (bytes, tag = 1), code: i32 = (int32, tag = 2), message: Bytes = (bytes, tag = 3) }
    Container { id: Bytes = (bytes, tag = 1), index: i32 = (int32, tag = 2), memory: u64 = (uint64, tag = 4), quota: Option<u64> = (uint64, optional, tag = 6) }
    Http { start: i64 = (int64, tag = 1), uri: Bytes = (bytes, tag = 6), status: i32 = (int32, tag = 9), forwarded: Vec<Bytes> = (bytes, repeated, tag = 15) }
    V1 {
        origin: Bytes = (bytes, tag = 1), event_type: i32 = (int32, required, tag = 2), timestamp: i64 = (int64, tag = 6),
        http: Option<Http> = (message, tag = 7), log: Option<LogMessage> = (message, tag = 8),
        value: Option<ValueMetric> = (message, tag = 9), counter: Option<Counter> = (message, tag = 10),
        error: Option<Error> = (message, tag = 11), container: Option<Container> = (message, tag = 12),
        job: Bytes = (bytes, tag = 14), tags: Vec<Tag> = (message, repeated, tag = 17)
    }
    Log { payload: Bytes = (bytes, tag = 1) }
    Timer { name: Bytes = (bytes, tag = 1), start: i64 = (int64, tag = 2), stop: i64 = (int64, tag = 3) }
    V2 {
        timestamp: i64 = (int64, tag = 1), source_id: Bytes = (bytes, tag = 2), log: Option<Log> = (message, tag = 4),
        counter: Option<Counter> = (message, tag = 5), timer: Option<Timer> = (message, tag = 7),
        instance_id: Bytes = (bytes, tag = 8), tags: Vec<Tag> = (message, repeated, tag = 9)
    }
}

fn tags<'a>(tags: impl Iterator<Item = (nozzle_sdk::Text<'a>, nozzle_sdk::Text<'a>)>) -> Vec<Tag> {
    tags.map(|(key, value)| Tag { key: key.to_vec(), value: value.to_vec() }).collect()
}

fn compare_v1(theirs: &V1) {
    let bytes = theirs.encode_to_vec();
    let ours = Envelope::parse(Encoding::V1, &bytes).expect("prost wrote it");
    assert_eq!(
        (&*ours.origin(), &*ours.job(), ours.timestamp()),
        (&*theirs.origin, &*theirs.job, theirs.timestamp)
    );
    assert_eq!(tags(ours.v1_tags()), theirs.tags);
    let present = [
        theirs.http.is_some(),
        theirs.log.is_some(),
        theirs.value.is_some(),
        theirs.counter.is_some(),
        theirs.error.is_some(),
        theirs.container.is_some(),
    ];
    let declared =
        usize::try_from(theirs.event_type.wrapping_sub(4)).ok().and_then(|index| present.get(index));
    assert_eq!(ours.v1_events().count(), usize::from(declared == Some(&true)));
    match ours.v1_events().next() {
        Some(Event::LogMessage(e)) => assert_eq!(
            theirs.log,
            Some(LogMessage {
                message: e.message.to_vec(),
                timestamp: e.timestamp,
                app_id: e.app_id.to_vec()
            })
        ),
        Some(Event::ValueMetric(e)) => {
            let ours = ValueMetric { name: e.name.to_vec(), value: e.value, unit: e.unit.to_vec() };
            assert_eq!(theirs.value.as_ref().map(Message::encode_to_vec), Some(ours.encode_to_vec()));
        }
        Some(Event::CounterEvent(e)) => assert_eq!(
            theirs.counter,
            Some(Counter { name: e.name.to_vec(), delta: e.delta, total: e.total })
        ),
        Some(Event::Error(e)) => assert_eq!(
            theirs.error,
            Some(Error { source: e.source.to_vec(), code: e.code, message: e.message.to_vec() })
        ),
        Some(Event::ContainerMetric(e)) => {
            let ours = Container {
                id: e.application_id.to_vec(),
                index: e.instance_index,
                memory: e.memory_bytes,
                quota: e.memory_bytes_quota,
            };
            assert_eq!(theirs.container, Some(ours));
        }
        Some(Event::HttpStartStop(e)) => {
            let forwarded = e.forwarded.iter().map(|hop| hop.to_vec()).collect();
            assert_eq!(
                theirs.http,
                Some(Http {
                    start: e.start_timestamp,
                    uri: e.uri.to_vec(),
                    status: e.status_code,
                    forwarded
                })
            );
        }
        None => {}
    }
}

fn compare_v2(theirs: &V2) {
    let bytes = theirs.encode_to_vec();
    let ours = Envelope::parse(Encoding::V2, &bytes).expect("prost wrote it");
    assert_eq!(
        (&*ours.source_id(), &*ours.instance_id(), ours.timestamp()),
        (&*theirs.source_id, &*theirs.instance_id, theirs.timestamp)
    );
    assert_eq!(tags(ours.tags()), theirs.tags);
    // Of several payloads, the last one written counts.
    match ours.payload() {
        Payload::Timer(p) => {
            assert_eq!(theirs.timer, Some(Timer { name: p.name.to_vec(), start: p.start, stop: p.stop }))
        }
        Payload::Counter(p) => assert_eq!(
            theirs.counter,
            Some(Counter { name: p.name.to_vec(), delta: p.delta, total: p.total })
        ),
        Payload::Log(p) => assert_eq!(theirs.log, Some(Log { payload: p.message.to_vec() })),
        _ => assert!(theirs.log.is_none() && theirs.counter.is_none() && theirs.timer.is_none()),
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    nozzle_fuzz::format_everywhere(Kind::EnvelopeV1, data);
    nozzle_fuzz::format_everywhere(Kind::EnvelopeV2, data);
    V1::decode(data).iter().for_each(compare_v1);
    V2::decode(data).iter().for_each(compare_v2);
});
