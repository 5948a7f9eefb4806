//! The Firehose as a source, `tail`, and `demo`.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use nozzle_sdk::{
    Encoding,
    testing::{Platform, Sample, read_capture},
};

use crate::support::*;

const APP: &str = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d";

fn push(platform: &Platform, numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| platform.push(Sample::log(APP, format!("seq={number}"))));
}

fn subscribed(platform: &Platform, args: &str) -> Sidecar {
    let args = format!("--from {} {args}", platform.firehose_url("test"));
    let sidecar =
        Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &[("FIREHOSE_TOKEN", &platform.token())]);
    wait_until("the subscription", || platform.connections() == 1);
    sidecar
}

#[test]
fn events_and_alerts_reach_the_aggregator() {
    let (platform, aggregator) = (Platform::start(), Aggregator::tcp());
    let mut sidecar = subscribed(&platform, &format!("--to {}", aggregator.url()));
    push(&platform, 0..1000);
    platform.push_garbage(b"\xff\xff");
    platform.truncating_buffer(98);
    platform.close_policy_violation();
    aggregator.expect(0..1000);
    for kind in ["truncating_buffer", "policy_violation"] {
        sidecar.wait_for_log(kind);
        assert!(aggregator.wait_for_line(&format!("kind=\"{kind}\"")).starts_with("<12>1 "));
    }
    sidecar.wait_for_log("recovered");
    push(&platform, 1000..2000);
    let totals = &sidecar.stop()[0];
    aggregator.expect(0..2000);
    assert_eq!((totals["delivered"], totals["dropped.undecodable"]), (2002, 1));
}

#[test]
fn discovery_and_login_lead_to_either_stream_and_names_are_looked_up() {
    for stream in ["firehose", "gateway"] {
        let platform = Platform::start();
        platform.add_app(APP, "shop", "prod", "acme");
        let login = [
            ("FIREHOSE_CLIENT_ID", Platform::CLIENT_ID),
            ("FIREHOSE_CLIENT_SECRET", Platform::CLIENT_SECRET),
        ];
        let args = format!("--from {}?subscription=a&stream={stream} --to stdout", platform.api_url());
        let sidecar = Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &login);
        wait_until("a named line", || {
            push(&platform, 0..1);
            sidecar.lines().iter().any(|line| line.contains(" acme.prod.shop "))
        });
        assert!(!sidecar.log().contains(Platform::CLIENT_SECRET));
    }
}

#[test]
fn a_firehose_that_is_down_or_refuses_never_stops_component_syslog() {
    let (platform, aggregator) = (Platform::start(), Aggregator::tcp());
    platform.set_available(false);
    let from =
        format!("--from {} --from ws://127.0.0.1:{}/firehose/a", platform.firehose_url("a"), free_port());
    let args = format!("{from} --from unix://{{dir}}/in --to {}", aggregator.url());
    let mut sidecar =
        Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &[("FIREHOSE_TOKEN", &platform.token())]);
    sidecar.wait_for_log(&format!("disconnected: {}", platform.firehose_url("a")));
    send_unix(&sidecar.path("in"), 0..10);
    aggregator.expect(0..10);
    platform.set_available(true);
    sidecar.wait_for_log("recovered");
    push(&platform, 10..20);
    aggregator.expect(0..20);
    sidecar.stop();

    platform.revoke_tokens();
    sidecar.restart();
    sidecar.wait_for_log("refused the token");
    send_unix(&sidecar.path("in"), 20..30);
    aggregator.expect(0..30);
}

#[test]
fn a_wrong_token_ends_a_sidecar_that_has_no_other_source() {
    let (platform, dir) = (Platform::start(), tempfile::tempdir().unwrap());
    let url = platform.firehose_url("a");
    let run = command()
        .env("FIREHOSE_TOKEN", "not-the-token")
        .args(["run", "--to", "stdout", "--from", &url, "--data-dir"])
        .arg(dir.path())
        .output()
        .unwrap();
    let said = String::from_utf8(run.stderr).unwrap();
    assert!(run.status.code() == Some(1) && said.contains(&url) && !said.contains("not-the-token"), "{said}");
}

#[test]
fn a_blocked_output_is_named_and_the_firehose_stays_connected() {
    let (platform, aggregator) = (Platform::start(), Aggregator::tcp());
    aggregator.stall(true);
    let mut sidecar = subscribed(&platform, &format!("--queue-size 1MiB --to {}", aggregator.url()));
    push(&platform, 0..50_000);
    assert!(sidecar.wait_for_log("destination_down").contains(&aggregator.url()));
    assert_eq!(platform.requests().len(), 1);
    aggregator.stall(false);
    let totals = &sidecar.stop()[0];
    assert_eq!((totals["received"], totals["dropped"]), (50_000, 50_000 - aggregator.numbers().len() as u64));
}

#[test]
fn tail_prints_events_on_stdout_and_alerts_on_stderr() {
    for (format, expected) in [("text", "hello\\x1b"), ("json", "\"hello\\u001b")] {
        let (platform, dir) = (Platform::start(), tempfile::tempdir().unwrap());
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        let mut tail = command()
            .env("FIREHOSE_TOKEN", platform.token())
            .args(["tail", "--format", format, "--from", &platform.firehose_url("a")])
            .stdout(File::create(dir.path().join("out")).unwrap())
            .stderr(File::create(dir.path().join("err")).unwrap())
            .spawn()
            .unwrap();
        wait_until("the subscription", || platform.connections() == 1);
        platform.push(Sample::log(APP, "hello\x1b[2J"));
        platform.close_policy_violation();
        wait_until("an event and an alert", || {
            read("out").contains("hello") && read("err").contains("policy_violation")
        });
        signal(&tail, nix::sys::signal::Signal::SIGINT);
        assert!(tail.wait().unwrap().success());
        assert!(read("out").contains(expected) && read("out").lines().count() == 1, "{}", read("out"));
    }
}

#[test]
fn tail_filters_and_ends_quietly_when_its_reader_does() {
    let platform = Platform::start();
    let mut tail = command()
        .env("FIREHOSE_TOKEN", platform.token())
        .args(["tail", "--type", "logs", "--app", "0a1b*", "--from", &platform.firehose_url("a")])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the subscription", || platform.connections() == 1);
    platform.push(Sample::counter(APP, "requests", 1, 1));
    platform.push(Sample::log("another", "not this"));
    push(&platform, 7..8);
    let first = BufReader::new(tail.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(number(&first), Some(7), "{first}");
    wait_until("tail to end", || {
        push(&platform, 8..9);
        tail.try_wait().unwrap().is_some()
    });
    let output = tail.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn the_demo_shows_its_alerts_and_loses_nothing() {
    let demo = command().arg("demo").output().unwrap();
    let shown = String::from_utf8(demo.stdout).unwrap();
    assert!(demo.status.success(), "{shown}{}", String::from_utf8_lossy(&demo.stderr));
    for text in [
        "order 4711 shipped",
        "truncating_buffer",
        "policy_violation",
        "destination_down",
        "queued=0 filtered=0 dropped=0",
    ] {
        assert!(shown.contains(text), "no `{text}` in:\n{shown}");
    }
}

#[test]
#[ignore = "needs rsyslog, logger and the recorded Firehose traffic in ../shared"]
fn recorded_traffic_and_logger_reach_rsyslog_through_a_manifest() {
    let capture = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/captures/v1-mix.bin")).unwrap();
    let envelopes = read_capture(Encoding::V1, &capture).unwrap();
    for transport in ["tcp", "relp"] {
        let (platform, rsyslog, dir) =
            (Platform::start(), Rsyslog::receiving(transport), tempfile::tempdir().unwrap());
        let config =
            format!("    address: 127.0.0.1\n    port: {}\n    transport: {transport}\n", rsyslog.port);
        fs::write(dir.path().join("manifest.yml"), format!("properties:\n  syslog_daemon_config:\n{config}"))
            .unwrap();
        let args = format!(
            "--manifest {{dir}}/manifest.yml --from unix://{{dir}}/in --from {}",
            platform.firehose_url("a")
        );
        let mut sidecar = Sidecar::start_in(dir, &args, &[("FIREHOSE_TOKEN", &platform.token())]);
        wait_until("the subscription", || platform.connections() == 1);
        platform.replay(&envelopes);
        let logger = Command::new("logger")
            .args(["-t", "gorouter", "route added", "-u"])
            .arg(sidecar.path("in"))
            .status();
        assert!(logger.unwrap().success());
        assert!(rsyslog.wait_for_line("route added").contains(" gorouter "));
        assert_eq!(sidecar.stop()[0]["delivered"], 5001);
        // Each of the 233 container metrics is a gauge with five values.
        wait_until("every line", || rsyslog.lines().len() == 5001 + 233 * 4);
    }
}
