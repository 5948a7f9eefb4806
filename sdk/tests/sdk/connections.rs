//! Breaks, and what follows them.

use std::time::Duration;

use nozzle_sdk::testing::Platform;
use nozzle_sdk::{AlertKind, Blame, ErrorKind, Event, Nozzle};

use crate::support::*;

#[tokio::test]
async fn close_1008_is_one_alert_and_a_reconnect() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    let mut alerts = nozzle.alerts();
    push_numbered(&platform, 0..500);
    platform.close_policy_violation();

    let alert = next_alert(&mut alerts, AlertKind::PolicyViolation).await;
    assert_eq!(alert.blame(), Blame::ThisNozzle);
    assert_says(&alert, "1008 (Client did not respond to ping");
    assert_says(&alert, "run more instances");
    assert_eq!(next_alert(&mut alerts, AlertKind::Recovered).await.ended(), Some(AlertKind::PolicyViolation));

    push_numbered(&platform, 500..1000);
    assert_eq!(drain_numbers(&mut nozzle).await, Vec::from_iter(0..1000));
    assert_eq!((nozzle.stats().snapshot().reconnects, alerts.next().await), (1, None));
}

#[tokio::test]
async fn a_cut_is_reported_with_its_gap() {
    for (transport, cause) in
        TRANSPORTS.into_iter().zip(["no close frame", "connection to the gateway broke"])
    {
        let platform = Platform::start();
        let nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        let mut alerts = nozzle.alerts();
        platform.set_available(false);
        platform.cut();

        let alert = next_alert(&mut alerts, AlertKind::Disconnected).await;
        assert_eq!(alert.blame(), Blame::Either);
        assert_says(alert, cause);
        assert_says(next_alert(&mut alerts, AlertKind::Disconnected).await, "503");
        platform.set_available(true);
        let recovered = next_alert(&mut alerts, AlertKind::Recovered).await;
        assert!(recovered.gap().unwrap() >= Duration::from_millis(500), "{recovered}");
    }
}

#[tokio::test]
async fn a_cut_while_behind_blames_this_nozzle_and_so_does_the_counter() {
    for cut in [Platform::cut, |platform: &Platform| platform.close(1000)] {
        let platform = Platform::start();
        let nozzle = platform.nozzle("a").buffer_size(1 << 20).connect().await.unwrap();
        let mut alerts = nozzle.alerts();
        push_numbered(&platform, 0..1600);
        next_alert(&mut alerts, AlertKind::Lagging).await;
        cut(&platform);
        assert_eq!(next_alert(&mut alerts, AlertKind::SlowConsumer).await.blame(), Blame::ThisNozzle);
        next_alert(&mut alerts, AlertKind::Recovered).await;
        platform.slow_consumer(1);
        assert_eq!(next_alert(&mut alerts, AlertKind::SlowConsumer).await.blame(), Blame::ThisNozzle);
    }
}

#[tokio::test]
async fn a_silent_server_is_left() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let builder = platform.nozzle("a").transport(transport).idle_timeout(Duration::from_secs(1));
        let nozzle = builder.connect().await.unwrap();
        let mut alerts = nozzle.alerts();
        platform.go_silent();
        assert_says(next_alert(&mut alerts, AlertKind::Disconnected).await, "sent nothing for 1.0 s");
        next_alert(&mut alerts, AlertKind::Recovered).await;
    }
}

#[tokio::test]
async fn a_quiet_server_is_kept() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").idle_timeout(Duration::from_secs(2)).connect().await.unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(5), nozzle.alerts().next()).await.is_err());
}

#[tokio::test]
async fn a_shutdown_ends_though_the_server_never_answers() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").idle_timeout(Duration::from_secs(600)).connect().await.unwrap();
    push_numbered(&platform, 0..10);
    platform.go_silent();
    assert_eq!(drain_numbers(&mut nozzle).await.len(), 10);
}

#[tokio::test]
async fn the_retry_limit_ends_the_stream_with_an_error_after_the_data() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").max_retries(2).connect().await.unwrap();
    push_numbered(&platform, 0..3);
    platform.set_available(false);
    platform.cut();

    let mut envelopes = 0;
    let error = loop {
        match soon(nozzle.next()).await.unwrap() {
            Ok(event) => envelopes += matches!(event, Event::Envelope(_)) as usize,
            Err(error) => break error,
        }
    };
    assert_eq!((envelopes, error.kind()), (3, ErrorKind::Server));
    assert_says(error, "gave up after 2 retries");
    assert!(nozzle.next().await.is_none());
}

#[tokio::test]
async fn connections_that_fail_at_once_back_off_and_a_healthy_one_starts_afresh() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").connect().await.unwrap();
    let mut alerts = nozzle.alerts();
    let mut gap_after_cut = async || {
        platform.cut();
        next_alert(&mut alerts, AlertKind::Disconnected).await;
        next_alert(&mut alerts, AlertKind::Recovered).await.gap().unwrap()
    };
    for least in [200, 400, 800, 1600] {
        assert!(gap_after_cut().await >= Duration::from_millis(least));
    }
    push_numbered(&platform, 0..1);
    tokio::time::sleep(Duration::from_millis(3100)).await;
    // Without a fresh start it would wait 3.2 s at least.
    assert!(gap_after_cut().await < Duration::from_secs(3));
}

#[tokio::test]
async fn a_wrong_address_fails_the_first_connect() {
    let platform = Platform::start();
    let failure = async |url: &str| {
        let builder = Nozzle::builder(url).token(platform.token()).connect_timeout(Duration::from_secs(2));
        builder.connect().await.unwrap_err()
    };
    let wrong_path = platform.firehose_url("a").replace("/firehose", "/v1/firehose");
    let error = failure(&wrong_path).await;
    assert_eq!((error.kind(), error.is_settings()), (ErrorKind::NotFound, false));
    assert_says(error, &wrong_path);

    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/firehose/a", mute.local_addr().unwrap());
    assert_says(failure(&url).await, "did not answer within 2.0 s");
    drop(mute);
    assert_eq!(failure(&url).await.kind(), ErrorKind::Unreachable);
    assert_eq!(failure(&platform.firehose_url("a").replace("ws:", "wss:")).await.kind(), ErrorKind::Tls);
}

#[test]
fn mistakes_in_the_settings_are_named() {
    let mistakes = [
        ("api.example.com", "must start with https://"),
        ("wss://doppler.example.com/firehouse/a", "/firehose/SUBSCRIPTION-ID"),
        ("wss://doppler.example.com/firehose/", "no subscription id"),
        ("wss://doppler.example.com/firehose/a%2Fb", "contains `/`"),
        ("wss://doppler.example.com/firehose/a?stream=gateway", "another stream"),
        ("wss://doppler.example.com/firehose/a?filter-type=log", "logs or metrics"),
        ("https://api.example.com?subscripton=a", "unknown parameter `subscripton`"),
        ("https://api.example.com?app=shop", "not an app's GUID"),
        ("https://id:123/hidden@api.example.com?subscription=a", "percent-encode"),
        ("https://id:hidden#@api.example.com?subscription=a", "cannot be read"),
        ("grpcs://rlp.example.com:8082?subscription=a", "client certificate"),
    ];
    for (url, words) in mistakes {
        let builder = Nozzle::builder(url).token("hidden");
        let error = builder.check().unwrap_err();
        assert!(error.is_settings() && !format!("{error:?} {builder:?}").contains("hidden"), "{error}");
        assert_says(error, words);
    }
    let builder = Nozzle::builder("WSS://doppler.example.com/firehose/a/");
    assert_says(builder.check().unwrap_err(), "no credentials");
    assert_says(builder.clone().client_credentials("a", "b").check().unwrap_err(), "UAA's address");
    assert_says(builder.clone().token("t").buffer_size(64).check().unwrap_err(), "64 KiB");
    assert_says(builder.clone().token("t").ca_pem("junk").check().unwrap_err(), "PEM");
    assert_says(builder.clone().token("t\r\nX: y").check().unwrap_err(), "one word");
    builder.token("Bearer t\r\n").check().unwrap();
}

#[tokio::test]
async fn dropping_the_nozzle_closes_its_connections() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").connections(2).connect().await.unwrap();
    let mut alerts = nozzle.alerts();
    drop(nozzle);
    soon(platform.wait_for_connections(0)).await;
    assert_eq!(soon(alerts.next()).await, None);
}
