//! Restarts, kills, damage and a full disk.

use std::fs;

use crate::support::*;

/// A sidecar that was killed with `0..count` queued, ten to a record, and its aggregator, now up.
fn killed_with_backlog(count: u64) -> (Sidecar, Aggregator) {
    let (port, aggregator) = (free_port(), Aggregator::tcp());
    aggregator.stop();
    let mut sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --to {}", aggregator.url()));
    let stored = || sidecar.segments().iter().flat_map(|path| fs::read(path).unwrap()).collect::<Vec<u8>>();
    for first in (0..count).step_by(10) {
        send_tcp(port, first..first + 10);
        wait_until("the messages to be queued", || stored().ends_with(message(first + 9).as_bytes()));
    }
    sidecar.kill();
    aggregator.start();
    (sidecar, aggregator)
}

#[test]
fn a_backlog_survives_a_kill() {
    let (mut sidecar, aggregator) = killed_with_backlog(100);
    sidecar.restart();
    aggregator.expect(0..100);
    assert_eq!(sidecar.stop()[0]["received"], 100);
}

#[test]
fn a_torn_record_and_a_flipped_byte_cost_only_their_records_and_are_counted() {
    let (mut sidecar, aggregator) = killed_with_backlog(100);
    let segment = sidecar.segments().pop().unwrap();
    let mut bytes = fs::read(&segment).unwrap();
    bytes.truncate(bytes.len() - 20);
    bytes[10] ^= 1;
    fs::write(segment, bytes).unwrap();
    sidecar.restart();
    aggregator.expect(10..90);
    assert_eq!((sidecar.stop()[0]["dropped.damaged"], aggregator.told_dropped()), (20, 20));
}

#[test]
fn a_clean_stop_and_start_sends_nothing_twice_and_keeps_the_ledger() {
    for transport in ["tcp", "relp"] {
        let (port, aggregator) = (free_port(), Aggregator::scripted(transport, |_| Verdict::Accept));
        let mut sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --to {}", aggregator.url()));
        for round in 1..=3 {
            send_tcp(port, (round - 1) * 5000..round * 5000);
            let totals = &sidecar.stop()[0];
            assert_eq!((totals["received"], totals["resent"]), (round * 5000, 0));
            sidecar.restart();
        }
        aggregator.expect(0..15_000);
    }
}

#[test]
fn a_new_address_keeps_the_backlog() {
    let (mut sidecar, _) = killed_with_backlog(20);
    let moved = Aggregator::scripted("relp", |_| Verdict::Accept);
    *sidecar.args.last_mut().unwrap() = moved.url();
    sidecar.restart();
    moved.expect(0..20);
    sidecar.wait_for_log("takes over 20 queued messages");
}

#[test]
#[ignore = "mounts a small tmpfs, which needs root"]
fn a_full_disk_is_a_full_queue() {
    let (dir, aggregator) = (tempfile::tempdir().unwrap(), Aggregator::tcp());
    let disk = SmallDisk::mount(dir.path().join("data"), "8m");
    aggregator.stop();
    let mut sidecar =
        Sidecar::start_in(dir, &format!("--from unix://{{dir}}/in --to {}", aggregator.url()), &[]);
    send_unix(&sidecar.path("in"), 0..100_000);
    sidecar.wait_for_log("queue_overflow");
    assert!(disk.fill() > 200_000, "the queue took the last of the disk");
    disk.free();
    aggregator.start();
    sidecar.wait_for_log("has room again");
    wait_until("the backlog to be deleted", || sidecar.segments().len() <= 6);
    disk.fill();
    send_unix(&sidecar.path("in"), 100_000..150_000);
    disk.free();
    send_unix(&sidecar.path("in"), paced(150_000..150_010, 20));
    aggregator.wait_for(150_009..150_010);
    let totals = &sidecar.stop()[0];
    assert_eq!((totals["received"], totals["delivered"]), (150_010, aggregator.numbers().len() as u64));
    assert_eq!(totals["dropped"], aggregator.told_dropped());
}
