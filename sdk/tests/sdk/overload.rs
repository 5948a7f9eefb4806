//! A handler that is slow or stuck.

use std::time::{Duration, Instant};

use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{Alert, AlertKind, Event, Kind, Overflow};

use crate::support::*;

const BUFFER: usize = 256 << 10;

#[tokio::test(flavor = "current_thread")]
async fn a_blocked_handler_keeps_its_connection_and_is_told_what_it_missed() {
    let platform = platform(|behavior| behavior.pong_deadline = Duration::from_secs(2));
    let mut nozzle = platform.nozzle("a").buffer_size(BUFFER).connect().await.unwrap();
    let (alerts, (seen, heard)) = (nozzle.alerts(), std::sync::mpsc::channel());
    std::thread::spawn(move || alerts.blocking().try_for_each(|alert| seen.send(alert.kind())));

    // The runtime's only thread is blocked from here to the drain.
    push_numbered(&platform, 0..20_000);
    let first_two = [(); 2].map(|()| heard.recv_timeout(Duration::from_secs(60)).unwrap());
    assert_eq!(first_two, [AlertKind::Lagging, AlertKind::BufferOverflow]);
    std::thread::sleep(Duration::from_secs(5));
    assert!(nozzle.stats().snapshot().buffer_used <= BUFFER);

    let handled = drain_numbers(&mut nozzle).await.len() as u64;
    let alerts = all_alerts(&mut nozzle).await;
    assert_eq!(handled + alerts.iter().filter_map(Alert::count).sum::<u64>(), 20_000);
    let stats = nozzle.stats().snapshot();
    assert_eq!(
        (stats.received, stats.delivered, stats.dropped, stats.reconnects),
        (20_000, handled, 20_000 - handled, 0)
    );
    assert_eq!(alerts[0].lag().unwrap().noisiest, [(APP.to_owned(), 1.0)]);
}

#[tokio::test]
async fn the_policy_chooses_what_is_dropped() {
    for policy in [Overflow::DropNewest, Overflow::DropOldest, Overflow::MetricsFirst] {
        let platform = Platform::start();
        let mut nozzle = platform.nozzle("a").buffer_size(BUFFER).overflow(policy).connect().await.unwrap();
        for number in 0..300 {
            platform.push(numbered(number));
            (0..20).for_each(|_| platform.push(Sample::counter("router", "requests", 1, number)));
        }
        until(|| nozzle.stats().snapshot().received == 6300).await;
        let kept = drain(&mut nozzle).await;
        assert_eq!(kept.len() as u64 + nozzle.stats().snapshot().dropped, 6300);

        let logs: Vec<_> = kept.iter().filter_map(number_of).collect();
        assert!(logs.is_sorted());
        match policy {
            Overflow::DropNewest => {
                assert!(logs.starts_with(&Vec::from_iter(0..20)) && logs.len() < 150, "{logs:?}")
            }
            Overflow::DropOldest => assert_eq!(logs, Vec::from_iter(logs[0].max(150)..300)),
            Overflow::MetricsFirst => {
                assert!(logs.len() == 300 && kept.iter().any(|kept| kept.kind() == Kind::Counter))
            }
        }
    }
}

#[tokio::test]
async fn an_overflow_and_a_lag_end_with_recovered() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").buffer_size(BUFFER).connect().await.unwrap();
    push_numbered(&platform, 0..5000);
    until(|| nozzle.stats().snapshot().received == 5000).await;
    let (mut ended, mut missed) = (Vec::new(), 0);
    while ended.len() < 2 {
        if let Event::Alert(alert) = soon(nozzle.next()).await.unwrap().unwrap() {
            assert!(alert.count().is_none() || !ended.contains(&AlertKind::BufferOverflow));
            missed += alert.count().unwrap_or(0);
            ended.extend(alert.ended());
        }
    }
    ended.sort();
    assert_eq!(
        (ended, missed),
        (vec![AlertKind::Lagging, AlertKind::BufferOverflow], nozzle.stats().snapshot().dropped)
    );
}

#[tokio::test]
async fn a_handler_at_half_the_rate_is_advised_before_its_first_drop() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    platform.generate(1000, |number| {
        if number % 4 == 0 { Sample::log("quiet", "") } else { numbered(number).tag("app_name", "loud") }
    });

    let (start, mut handled) = (Instant::now(), 0);
    let alert = soon(async {
        loop {
            match nozzle.next().await.unwrap().unwrap() {
                Event::Alert(alert) => return alert,
                _ => handled += 1,
            }
            tokio::time::sleep_until((start + Duration::from_millis(2) * handled).into()).await;
        }
    })
    .await;
    let (lag, stats) = (alert.lag().unwrap(), nozzle.stats().snapshot());
    assert!(matches!(lag.instances, Some(2 | 3)) && lag.time_left.is_some() && lag.fill < 0.5, "{alert}");
    assert_says(&alert, "Noisiest: loud (75%), quiet (25%).");
    assert!(
        stats.dropped == 0 && stats.rate_in > stats.rate_out && stats.oldest_age > Duration::from_secs(1),
        "{stats:?}"
    );
}

#[tokio::test]
async fn a_healthy_handler_under_bursts_gets_no_alert() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connect().await.unwrap();
    for _ in 0..8 {
        push_numbered(&platform, 0..5000);
        tokio::time::sleep(Duration::from_millis(700)).await;
        take(&mut nozzle, 5000).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    assert_eq!(all_alerts(&mut nozzle).await, []);
}

#[tokio::test]
async fn the_platform_reports_what_its_own_backlog_loses() {
    for (transport, component) in TRANSPORTS.into_iter().zip(["Doppler", "The Reverse Log Proxy"]) {
        let platform = platform(|behavior| behavior.backlog = 1);
        let mut nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        let (mut alerts, burst) = (nozzle.alerts(), vec![numbered(0).v1(); 100]);
        until(|| {
            platform.replay(&burst);
            alerts.try_next().is_some_and(|alert| {
                alert.kind() == AlertKind::PlatformDrop && alert.to_string().starts_with(component)
            })
        })
        .await;
        drain(&mut nozzle).await;
        assert_eq!(nozzle.stats().snapshot().dropped, 0);
    }
}
