//! The platform's own reports of loss.

use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{AlertKind, Blame, Event, Transport};

use crate::support::*;

const DOCUMENTED: &str = "TB: Output channel too full. Dropped (42) messages";

#[tokio::test]
async fn a_truncation_is_counted_once_on_each_stream() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let mut nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        platform.truncating_buffer(100);
        platform.truncating_buffer(100);
        platform
            .push(Sample::error_log("system", DOCUMENTED).tag("origin", "doppler").tag("source_type", "LGR"));

        let alerts = all_alerts(&mut nozzle).await;
        let counts: Vec<_> = alerts.iter().map(|alert| (alert.count().unwrap(), alert.total())).collect();
        assert_eq!(counts, [(100, 100), (100, 200), (42, 242)]);
        assert_eq!((alerts[0].kind(), alerts[0].blame()), (AlertKind::TruncatingBuffer, Blame::ThisNozzle));
        assert_says(
            &alerts[2],
            "dropped 42 messages (242 so far) because this nozzle read too slowly: run more instances",
        );
    }
}

#[tokio::test]
async fn an_app_cannot_raise_an_alert() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let mut nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        platform.push(Sample::error_log(APP, DOCUMENTED).tag("origin", "rep").tag("source_type", "LGR"));
        platform.push(Sample::error_log(APP, DOCUMENTED).tag("origin", "doppler").tag("source_type", "APP"));
        platform.push(Sample::counter("router", "dropped", 5, 5).tag("origin", "gorouter"));
        platform.push(Sample::counter(APP, "dropped", 5, 5).tag("origin", "loggregator.doppler"));
        platform.push(Sample::event(APP, "Traffic Controller has disconnected slow consumer", ""));
        assert_eq!(all_alerts(&mut nozzle).await, []);
    }
}

#[tokio::test]
async fn slow_consumer_counters_alert_without_a_close_and_blame_no_one_for_sure() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    platform.slow_consumer(1);
    platform.slow_consumer(0);
    platform.push(
        Sample::counter("tc", "grpcConnector.slowConsumers", 2, 2)
            .tag("origin", "LoggregatorTrafficController"),
    );

    let alerts = all_alerts(&mut nozzle).await;
    let raised: Vec<_> = alerts.iter().map(|alert| (alert.kind(), alert.blame(), alert.count())).collect();
    assert_eq!(raised, [1, 2].map(|count| (AlertKind::SlowConsumer, Blame::SomeNozzle, Some(count))));
    assert_says(&alerts[0], "may be about another subscriber");
    assert_eq!(nozzle.stats().snapshot().reconnects, 0);
}

#[tokio::test]
async fn an_ingress_drop_is_the_platforms() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    platform.platform_drop(7);
    platform.push(
        Sample::counter("doppler", "dropped", 9, 9)
            .tag("origin", "loggregator.doppler")
            .tag("direction", "ingress"),
    );
    let raised: Vec<_> =
        all_alerts(&mut nozzle).await.iter().map(|alert| (alert.blame(), alert.count())).collect();
    assert_eq!(raised, [(Blame::SomeNozzle, Some(7)), (Blame::Platform, Some(9))]);
}

#[tokio::test]
async fn a_storm_is_merged_and_keeps_its_total() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").connect().await.unwrap();
    (0..1000).for_each(|_| platform.truncating_buffer(3));
    let (mut alerts, mut counts) = (nozzle.alerts(), Vec::new());
    while counts.iter().sum::<u64>() < 3000 {
        counts.push(next_alert(&mut alerts, AlertKind::TruncatingBuffer).await.count().unwrap());
    }
    assert!(counts.len() < 20 && counts.iter().sum::<u64>() == 3000, "{counts:?}");
}

#[tokio::test]
async fn an_alert_overtakes_the_buffer() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    assert!(
        matches!(nozzle.next().await, Some(Ok(Event::Connected { url })) if url == platform.firehose_url("a"))
    );
    push_numbered(&platform, 0..100);
    until(|| nozzle.stats().snapshot().received == 100).await;
    assert!(matches!(nozzle.next().await, Some(Ok(Event::Envelope(first))) if number_of(&first) == Some(0)));

    platform.truncating_buffer(1);
    until(|| nozzle.stats().snapshot().received == 102).await;
    assert!(matches!(nozzle.next().await, Some(Ok(Event::Alert(_)))));
    assert_eq!(drain_numbers(&mut nozzle).await, Vec::from_iter(1..100));
}

#[tokio::test]
async fn a_reader_that_the_platform_cuts_off_is_reported_once() {
    let platform = platform(|behavior| behavior.write_deadline = std::time::Duration::from_millis(300));
    let watcher = platform.nozzle("watcher").transport(Transport::Gateway);
    let mut watcher = watcher.source_id("traffic_controller").connect().await.unwrap();

    let mut stuck = tokio::net::TcpStream::connect(platform.api_url().replace("http://", "")).await.unwrap();
    let upgrade = format!(
        "GET /firehose/stuck HTTP/1.1\r\nAuthorization: {}\r\nSec-WebSocket-Key: k\r\n\r\n",
        platform.token()
    );
    tokio::io::AsyncWriteExt::write_all(&mut stuck, upgrade.as_bytes()).await.unwrap();
    soon(platform.wait_for_connections(2)).await;
    (0..400).for_each(|_| platform.push(Sample::log(APP, vec![b'x'; 60_000])));

    assert_eq!(take(&mut watcher, 2).await.len(), 2, "the event and the counter");
    let alerts = all_alerts(&mut watcher).await;
    assert_eq!(alerts.len(), 1);
    assert_says(&alerts[0], "1 slow consumer, /firehose/stuck at 127.0.0.1");
}
