use std::time::{Duration, Instant};

use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{Envelope, Nozzle};

use crate::support::*;

fn lookups(platform: &Platform) -> usize {
    platform.requests().iter().filter(|path| path.starts_with("/v3/apps")).count()
}

/// Sends the sample again and again, until it comes back with this app name.
async fn named(platform: &Platform, nozzle: &mut Nozzle, sample: &Sample, name: &str) -> Envelope<'static> {
    soon(async {
        loop {
            platform.push(sample.clone());
            let envelope = take(nozzle, 1).await.remove(0);
            if envelope.app_name().is_some_and(|found| found == name) {
                return envelope;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

#[tokio::test]
async fn names_become_tags_of_the_raw_envelope() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        platform.add_app(APP, "shop", "dev", "acme");
        let mut nozzle =
            platform.nozzle("a").transport(transport).lookup_names(true).connect().await.unwrap();
        let sample = numbered(7).tag("app_name", "").tag("space_name", "as tagged");
        let envelope = named(&platform, &mut nozzle, &sample, "shop").await;

        let stored = Envelope::parse(envelope.encoding(), envelope.as_bytes()).unwrap();
        assert_eq!(
            [stored.space_name().unwrap(), stored.organization_name().unwrap()],
            ["as tagged", "acme"]
        );
        assert_eq!(stored.tags().filter(|(key, _)| *key == "app_name").count(), 1);
        assert_eq!((number_of(&stored), stored.tag("organization_id").unwrap().len()), (Some(7), 36));
        assert_eq!(lookups(&platform), 1);
    }
}

#[tokio::test]
async fn only_untagged_guids_are_looked_up_and_in_batches() {
    let platform = Platform::start();
    let guid = |number: u32| format!("{number:08x}{}", &APP[8..]);
    (0..500).for_each(|number| platform.add_app(&guid(number), &format!("app{number}"), "dev", "acme"));
    let mut nozzle = platform.nozzle("a").lookup_names(true).connect().await.unwrap();

    let tagged = numbered(0).tag("app_name", "a").tag("space_name", "s").tag("organization_name", "o").v1();
    (0..10_000).for_each(|_| platform.push(tagged.clone()));
    platform.push(Sample::log("routing_api", "up"));
    take(&mut nozzle, 10_001).await;
    platform.replay(&Vec::from_iter((0..500).map(|number| Sample::log(&guid(number), "up").v1())));
    take(&mut nozzle, 500).await;
    named(&platform, &mut nozzle, &Sample::log(&guid(499), "up"), "app499").await;

    assert!((10..=12).contains(&lookups(&platform)), "{}", lookups(&platform));
    assert!(!platform.requests().iter().any(|path| path.contains(APP) || path.contains("routing_api")));
    assert_eq!(nozzle.stats().snapshot().failed_name_lookups, 0);
}

#[tokio::test]
async fn retry_after_is_obeyed_while_envelopes_flow() {
    let (platform, start) = (Platform::start(), Instant::now());
    platform.add_app(APP, "shop", "dev", "acme");
    let mut nozzle = platform.nozzle("a").lookup_names(true).connect().await.unwrap();
    platform.rate_limit(Duration::from_millis(2900));
    named(&platform, &mut nozzle, &numbered(0), "shop").await;
    assert!(start.elapsed() >= Duration::from_millis(2900));
    assert_eq!((lookups(&platform), nozzle.stats().snapshot().failed_name_lookups), (2, 1));
}

#[tokio::test]
async fn a_new_app_and_a_new_name_appear_once_the_cache_expires() {
    let platform = Platform::start();
    let builder = platform.nozzle("a").lookup_names(true).name_cache_time(Duration::from_secs(1));
    let mut nozzle = builder.connect().await.unwrap();
    platform.push(numbered(0));
    assert_eq!(take(&mut nozzle, 1).await[0].app_name(), None);
    until(|| lookups(&platform) == 1).await;
    for name in ["shop", "renamed"] {
        platform.add_app(APP, name, "dev", "acme");
        named(&platform, &mut nozzle, &numbered(0), name).await;
    }
}
