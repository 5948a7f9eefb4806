use nozzle_sdk::testing::Platform;

use crate::support::*;

#[tokio::test]
async fn one_subscription_is_split_and_another_gets_everything() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let mut nozzles = Vec::new();
        for id in ["other", "shared", "shared", "shared"] {
            nozzles.push(platform.nozzle(id).transport(transport.clone()).connect().await.unwrap());
        }
        push_numbered(&platform, 0..3000);

        assert_eq!(drain_numbers(&mut nozzles[0]).await, Vec::from_iter(0..3000));
        let mut together = Vec::new();
        for nozzle in &mut nozzles[1..] {
            let share = drain_numbers(nozzle).await;
            assert!((900..1100).contains(&share.len()) && share.is_sorted(), "{}", share.len());
            together.extend(share);
        }
        together.sort();
        assert_eq!(together, Vec::from_iter(0..3000));
    }
}

#[tokio::test]
async fn several_connections_fill_one_buffer_with_one_login() {
    let platform = Platform::start();
    let mut nozzle = platform.nozzle("a").connections(3).connect().await.unwrap();
    assert_eq!(
        platform.requests(),
        ["/", "/oauth/token?grant_type=client_credentials", "/firehose/a", "/firehose/a", "/firehose/a"]
    );
    assert_eq!(nozzle.stats().snapshot().connections, 3);
    push_numbered(&platform, 0..3000);
    let mut numbers = drain_numbers(&mut nozzle).await;
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..3000));
    assert_eq!(all_alerts(&mut nozzle).await, []);
}
