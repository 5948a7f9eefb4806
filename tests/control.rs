//! The commands that ask a sidecar, or read its files.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use crate::support::*;

#[test]
fn the_queue_commands_count_a_backlog_whether_or_not_the_sidecar_runs() {
    let (up, down) = (Aggregator::tcp(), Aggregator::tcp());
    down.stop();
    let mut sidecar =
        Sidecar::start(&format!("--from unix://{{dir}}/in --to {} --to {}", up.url(), down.url()));
    assert_eq!(sidecar.control("queue-depth").success(), "0\n");
    send_unix(&sidecar.path("in"), 0..1234);
    up.expect(0..1234);
    sidecar.wait_for_log("destination_down");
    assert_eq!(sidecar.control("queue-depth").success(), "1234\n");
    let backlog = format!("{} (down): 1234 waiting, ", down.url());
    assert_has(&sidecar.control("queue-status").success(), &[&backlog, "KiB, oldest ", "(up): 0 waiting"]);
    let ledger = "1,234 in = 0 delivered + 1,234 queued + 0 filtered + 0 dropped";
    assert_has(&sidecar.control("status").success(), &["destination_down for", ledger, "SOURCES"]);
    let status = sidecar.status();
    assert_eq!(
        (&status["sources"][0]["received"], &status["destinations"][1]["queued"]),
        (&1234.into(), &1234.into())
    );
    assert_eq!(status["active_alerts"][0]["subject"], down.url());
    wait_until("the noisiest", || sidecar.status()["noisiest"][0]["name"] == "rep");
    assert_eq!(fs::metadata(sidecar.path("data/control.sock")).unwrap().permissions().mode() & 0o777, 0o600);

    sidecar.kill();
    let said = sidecar.control("queue-depth");
    assert_has(&said.stderr, &["no sidecar is running"]);
    assert_eq!(said.success(), "1234\n");
    assert_has(&sidecar.control("queue-status").success(), &["(stopped): 1234 waiting", "oldest"]);
    assert_has(&sidecar.control("status").failure("no sidecar is running"), &["not running", ledger]);
    sidecar.control("log-level debug").failure("no sidecar is running");

    down.start();
    sidecar.restart();
    down.expect(0..1234);
    wait_until("an empty queue", || sidecar.control("queue-depth").success() == "0\n");
}

#[test]
fn a_directory_with_no_queue_is_an_error_and_stays_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["queue-depth", "queue-status", "status", "reload"] {
        let said = Said::of(command().args([name, "--data-dir"]).arg(dir.path()));
        assert_eq!(said.failure("no sidecar is running"), "");
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[test]
fn the_log_level_changes_at_once() {
    let aggregator = Aggregator::tcp();
    aggregator.stop();
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
    sidecar.wait_for_log("destination_down");
    assert!(!sidecar.log().contains("DEBUG"));
    assert_eq!(sidecar.control("log-level DEBUG").success(), "the log level is now debug (it was info)\n");
    sidecar.wait_for_log("DEBUG");
    assert_eq!(sidecar.control("log-level loud").code, Some(2));
}

#[test]
fn set_aside_messages_are_listed_and_sent_again_to_their_destination_alone() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let picky = Aggregator::scripted("relp", move |line| match number(line) {
        Some(3 | 7) if !mended.load(SeqCst) => Verdict::Refuse,
        _ => Verdict::Accept,
    });
    let other = Aggregator::tcp();
    let mut sidecar =
        Sidecar::start(&format!("--from unix://{{dir}}/in --to {} --to {}", picky.url(), other.url()));
    send_unix(&sidecar.path("in"), 0..20);
    wait_until("the loss lines", || picky.told_dropped() == 2);
    assert_has(&sidecar.control("set-aside list").success(), &["500 not that one", &message(3), &message(7)]);
    assert_eq!(sidecar.control("set-aside list --json").success().lines().count(), 2);
    sidecar.control("set-aside resend --destination nowhere").failure("no such destination");

    is_mended.store(true, SeqCst);
    assert_eq!(sidecar.control("set-aside resend").success(), "2 messages are queued again\n");
    assert_eq!(sidecar.control("set-aside list").success(), "");
    send_unix(&sidecar.path("in"), 20..30);
    picky.wait_for(0..30);
    other.expect(0..30);
    let totals = sidecar.stop();
    assert_eq!((picky.numbers().len(), totals[0]["delivered"], totals[1]["filtered"]), (30, 30, 2));
}
