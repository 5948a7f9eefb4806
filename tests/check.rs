//! `check` and `check --probe`.

use std::fs;

use nozzle_sdk::testing::{Behavior, Platform, Sample};

use crate::{support::*, tls::Certificates};

const LOGIN: [(&str, &str); 2] =
    [("FIREHOSE_CLIENT_ID", Platform::CLIENT_ID), ("FIREHOSE_CLIENT_SECRET", Platform::CLIENT_SECRET)];

fn check(args: &str) -> Said {
    let dir = tempfile::tempdir().unwrap();
    let said = Said::of(
        command().envs(LOGIN).args(["check", "--data-dir", "data"]).args(args.split(' ')).current_dir(&dir),
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    said
}

#[test]
fn it_says_what_goes_where_and_connects_to_nothing() {
    let aggregator = Aggregator::tcp();
    let to = format!(
        "{}?events=metrics&format=json --to https://me:hunter2@127.0.0.1:1/?k=hunter2",
        aggregator.url()
    );
    let shown = check(&format!("--from stdin --to {to}")).success();
    assert_has(
        &shown,
        &[&aggregator.url(), "ValueMetric|CounterEvent|ContainerMetric", "json, LF framing", "valid"],
    );
    assert!(!shown.contains("hunter2") && aggregator.connections_accepted() == 0);
    assert_eq!(check("--from stdin --to tpc://127.0.0.1").code, Some(2));
}

#[test]
fn a_probe_walks_every_path_and_neither_sends_nor_takes_a_message() {
    let (platform, relp) = (Platform::start(), Aggregator::scripted("relp", |_| Verdict::Accept));
    let (certificates, port, http) = (Certificates::new(), free_port(), HttpServer::start(|_| "405 No"));
    let live = format!("--from {}?subscription=live", platform.api_url());
    let listen = format!("--from tls://127.0.0.1:{port}?cert={{certs}}/server.pem&key={{certs}}/server.key");
    let args = certificates.fill(&format!("{live} {listen} --to stdout"));
    let running = Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &LOGIN);
    running.wait_for_log("subscribed");

    let to = format!(
        "--to {} --to tls://127.0.0.1:{port}?ca={{certs}}/ca.pem --to http://127.0.0.1:{}",
        relp.url(),
        http.port
    );
    let shown = check(&certificates.fill(&format!("--probe {live} --from unix://./in {to}"))).success();
    for step in [
        "discovery",
        "token",
        "scope",
        "connect",
        "listen",
        "directory",
        "name",
        "RELP open",
        "TLS",
        "request",
    ] {
        assert_has(&shown, &[&format!("  ok      {step} ")]);
    }
    let subscriptions = platform.requests().into_iter().filter(|request| request.contains("/firehose/live"));
    assert_eq!(
        subscriptions.map(|request| request.contains("live-probe")).collect::<Vec<_>>(),
        [false, true]
    );
    platform.push(Sample::log("app", "seq=0"));
    running.expect(0..1);
    assert!(relp.lines().is_empty() && running.lines().len() == 1);
    assert_has(
        &running.control(&format!("check --probe {}", certificates.fill(&listen) + " --to stdout")).success(),
        &["the running sidecar"],
    );
}

#[test]
fn a_probe_stops_at_the_failing_step_with_its_remedy() {
    let (certificates, port) = (Certificates::new(), free_port());
    let listen =
        format!("--from tls://127.0.0.1:{port}?cert={{certs}}/expired.pem&key={{certs}}/expired.key");
    let _expired = certificates.sidecar(&format!("{listen} --to stdout"));
    let (not_relp, locked) =
        (Aggregator::scripted("tcp", |_| Verdict::Close), HttpServer::start(|_| "401 No"));
    let unscoped =
        Platform::with(Behavior { scopes: vec!["uaa.none".into()], ..Behavior::default() }).unwrap();
    let wrong_secret = unscoped.api_url().replace("//", "//nozzle:wrong@");
    let to = |url: String| format!("--from stdin --to {url}");
    let from = |url: String| format!("--to stdout --from {url}");
    for (args, step, remedy) in [
        (to(format!("relp://127.0.0.1:{}", free_port())), "connect", "check the port"),
        (to(format!("relp+tls://127.0.0.1:{port}?ca={{certs}}/ca.pem")), "TLS", "expired"),
        (to(format!("relp://127.0.0.1:{}", not_relp.port)), "RELP open", "speaks RELP"),
        (to(format!("http://127.0.0.1:{}", locked.port)), "request", "check the credentials"),
        (from(not_relp.url()), "listen", "stop what uses it"),
        (from(format!("{wrong_secret}?subscription=a")), "token", "secret"),
        (from(format!("{}?subscription=a", unscoped.api_url())), "scope", "doppler.firehose"),
    ] {
        let shown = check(&certificates.fill(&format!("--probe {args}"))).failure("paths do not work");
        let failed =
            shown.split("\n\n").filter_map(|path| path.lines().last()).find(|line| line.contains("FAILED"));
        assert_has(failed.unwrap_or(&shown), &[&format!("FAILED  {step} "), remedy]);
    }
}
