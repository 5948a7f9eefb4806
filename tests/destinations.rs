//! Fan-out, fallbacks, balanced groups and rate limits.

use std::{collections::BTreeSet, fs, io::Write, net::TcpListener, time::Instant};

use crate::support::*;

fn with_settings(yaml: &str) -> Sidecar {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("settings.yml"), yaml).unwrap();
    Sidecar::start_in(dir, "--config {dir}/settings.yml --from unix://{dir}/in", &[])
}

#[test]
fn a_dead_destination_loses_its_oldest_and_the_healthy_one_nothing() {
    let (port, healthy, dead) = (free_port(), Aggregator::tcp(), Aggregator::tcp());
    dead.stop();
    let to = format!("--to {} --to {}?format=raw", healthy.url(), dead.url());
    let mut sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --queue-size 2MiB {to}"));
    send_tcp(port, 0..100_000);
    healthy.expect(0..100_000);
    let alert = sidecar.wait_for_log("queue_overflow");
    assert!(alert.contains(&dead.url()) && !alert.contains("format="), "{alert}");
    dead.start();
    dead.wait_for(99_999..100_000);
    let totals = sidecar.stop();
    let evicted = totals[1]["dropped.evicted"];
    dead.expect(evicted..100_000);
    assert_eq!((totals[0]["dropped"], healthy.told_dropped(), dead.told_dropped()), (0, 0, evicted));
}

#[test]
fn a_slow_destination_loses_nothing_and_keeps_its_rate_limit() {
    let (port, fast, slow) = (free_port(), Aggregator::tcp(), Aggregator::tcp());
    let to = format!("--to {} --to {}?rate=20000", fast.url(), slow.url());
    let _sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --queue-size 1MiB {to}"));
    let began = Instant::now();
    send_tcp(port, 0..40_000);
    slow.expect(0..40_000);
    assert!(began.elapsed().as_secs_f64() > 1.9);
    fast.expect(0..40_000);
}

#[test]
fn a_fallback_takes_over_and_the_primary_takes_back() {
    let (primary, fallback) = (Aggregator::tcp(), Aggregator::scripted("relp", |_| Verdict::Accept));
    let mut sidecar = Sidecar::start(&format!(
        "--from unix://{{dir}}/in --to {}?fallback={}",
        primary.url(),
        fallback.url()
    ));
    send_unix(&sidecar.path("in"), 0..10);
    primary.expect(0..10);
    primary.stop();
    send_unix(&sidecar.path("in"), 10..20);
    fallback.expect(10..20);
    primary.start();
    sidecar.wait_for_log("recovered");
    send_unix(&sidecar.path("in"), 20..30);
    primary.wait_for(20..30);
    assert_eq!(sidecar.stop()[0]["delivered"], 30);
    assert_eq!((primary.numbers().len(), fallback.numbers().len()), (20, 10));
}

#[test]
fn a_primary_that_accepts_and_says_nothing_gives_way() {
    let (silent, fallback) = (TcpListener::bind("127.0.0.1:0").unwrap(), Aggregator::tcp());
    let to = format!("relp://{}?fallback={}", silent.local_addr().unwrap(), fallback.url());
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {to}"));
    send_unix(&sidecar.path("in"), 0..10);
    fallback.expect(0..10);
}

#[test]
fn a_balanced_group_keeps_each_source_on_one_member_and_moves_a_dead_members_share() {
    let members = [Aggregator::tcp(), Aggregator::tcp(), Aggregator::tcp()];
    let urls = members.each_ref().map(Aggregator::url).join(", ");
    let sidecar = with_settings(&format!("destinations:\n- name: pool\n  balance: [{urls}]\n"));
    let all = || members.iter().flat_map(Receiver::numbers).collect::<Vec<_>>();
    send_unix(&sidecar.path("in"), 0..1600);
    wait_until("every message", || all().len() == 1600);
    let hosts = members
        .each_ref()
        .map(|member| member.numbers().iter().map(|n| n % 16).collect::<BTreeSet<_>>().len());
    assert!(hosts.iter().sum::<usize>() == 16 && !hosts.contains(&0), "{hosts:?}");
    assert!(members.iter().all(|member| member.numbers().is_sorted()));
    members[0].stop();
    send_unix(&sidecar.path("in"), 1600..3200);
    wait_until("every message", || all().len() >= 3200);
    assert_eq!(all().into_iter().collect::<BTreeSet<_>>(), (0..3200).collect());
}

#[test]
fn a_filter_applies_to_its_own_destination_and_is_counted() {
    let (some, all) = (Aggregator::tcp(), Aggregator::tcp());
    let yaml =
        format!("destinations:\n- url: {}\n  drop: {{pattern: 'seq=[0-6]$'}}\n- {}\n", some.url(), all.url());
    let mut sidecar = with_settings(&yaml);
    send_unix(&sidecar.path("in"), 0..10);
    all.expect(0..10);
    some.expect(7..10);
    assert_eq!(sidecar.stop().iter().map(|totals| totals["filtered"]).collect::<Vec<_>>(), [7, 0]);
}

#[test]
fn a_flood_of_short_lived_messages_expires_and_pushes_no_log_out() {
    let aggregator = Aggregator::tcp();
    aggregator.stop();
    let class = "short_lived: {keep: {pattern: 'seq=[0-9]{4,}$'}, expire_after: 1s}";
    let (port, to) = (free_port(), aggregator.url());
    let mut sidecar = with_settings(&format!(
        "queue: {{size: 16MiB, {class}}}\nsources: tcp://127.0.0.1:{port}\ndestinations: {to}\n"
    ));
    connect(port).write_all([0..500, 1000..201_000, 500..1000].map(lines).concat().as_bytes()).unwrap();
    wait_until("the flood to expire", || {
        let dropped = &sidecar.status()["destinations"][0]["dropped"];
        ["evicted", "expired"].iter().filter_map(|reason| dropped[reason].as_u64()).sum::<u64>() == 200_000
    });
    wait_until("its files to be deleted", || {
        sidecar.segments().iter().filter(|path| path.to_string_lossy().contains("short")).count() <= 1
    });
    aggregator.start();
    aggregator.expect(0..1000);
    let totals = &sidecar.stop()[0];
    assert!(totals["dropped.expired"] > 0);
    assert_eq!((totals["dropped"], aggregator.told_dropped()), (200_000, 200_000));
}
