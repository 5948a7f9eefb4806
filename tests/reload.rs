//! New settings while running.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
};

use nix::sys::signal::Signal;
use nozzle_sdk::testing::{Platform, Sample};

use crate::{support::*, tls::Certificates};

/// Bounds a sender whose test has failed.
const MOST: u64 = 200_000;

fn start(settings: &str) -> Sidecar {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("s.yml"), settings).unwrap();
    Sidecar::start_in(dir, "--config {dir}/s.yml", &[])
}

fn reload(sidecar: &Sidecar, settings: &str) -> Said {
    fs::write(sidecar.path("s.yml"), settings).unwrap();
    sidecar.control("reload")
}

/// Sends numbers from 0 for as long as `meanwhile` takes, which can see how many so far. Gives how many in all.
fn under_load(rate: u32, mut send: impl FnMut(u64) + Send, meanwhile: impl FnOnce(&AtomicU64)) -> u64 {
    let (sent, done) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in paced(0..MOST.min(u64::from(rate) * 60), rate).take_while(|_| !done.load(SeqCst)) {
                send(number);
                sent.fetch_add(1, SeqCst);
            }
        });
        meanwhile(&sent);
        done.store(true, SeqCst);
    });
    sent.into_inner()
}

fn let_pass(sent: &AtomicU64, count: u64) {
    let until = sent.load(SeqCst) + count;
    wait_until("more messages", || sent.load(SeqCst) >= until);
}

#[test]
fn reloads_under_load_lose_nothing_repeat_nothing_and_close_no_connection() {
    let (tcp, relp) = (Aggregator::tcp(), Aggregator::scripted("relp", |_| Verdict::Accept));
    let port = free_port();
    let settings = |round: u64| {
        let rate = 1_000_000 + round;
        let to = [&tcp, &relp].map(|to| format!("{{url: '{}', rate: {rate}}}", to.url())).join(", ");
        format!("sources: tcp://127.0.0.1:{port}\ndestinations: [{to}]")
    };
    let (mut sidecar, mut sender) = (start(&settings(0)), connect(port));
    let send = |number| sender.write_all(lines(number..number + 1).as_bytes()).unwrap();
    let sent = under_load(10_000, send, |sent| {
        for round in 1..=8 {
            let_pass(sent, 1000);
            fs::write(sidecar.path("s.yml"), settings(round)).unwrap();
            sidecar.signal(Signal::SIGHUP);
            let applied = || sidecar.log().matches("destinations started: 2").count() as u64;
            wait_until("the reload", || applied() == round);
        }
    });
    tcp.expect(0..sent);
    relp.expect(0..sent);
    assert!(sidecar.stop().iter().all(|totals| (totals["delivered"], totals["resent"]) == (sent, 0)));
    assert_eq!(sidecar.log().matches("listening on").count(), 1);
}

#[test]
fn a_destination_that_moves_under_load_goes_on_where_it_was() {
    let (old, new, other, port) = (Aggregator::tcp(), Aggregator::tcp(), Aggregator::tcp(), free_port());
    let settings = |to: &Aggregator| {
        format!("sources: tcp://127.0.0.1:{port}\ndestinations: [{}, {}]", to.url(), other.url())
    };
    let (sidecar, mut sender) = (start(&settings(&old)), connect(port));
    let send = |number| sender.write_all(lines(number..number + 1).as_bytes()).unwrap();
    let sent = under_load(10_000, send, |sent| {
        old.wait_for(0..1000);
        reload(&sidecar, &settings(&new)).success();
        let_pass(sent, 1000);
    });
    other.expect(0..sent);
    new.wait_for(sent - 1..sent);
    assert!([old.numbers(), new.numbers()].concat().into_iter().eq(0..sent));
    assert_eq!(other.connections_accepted(), 1);
}

#[test]
fn filters_sources_and_destinations_come_and_go() {
    let (first, second, port) = (Aggregator::tcp(), Aggregator::tcp(), free_port());
    let mut sidecar = start(&format!("sources: tcp://127.0.0.1:{port}\ndestinations: {}", first.url()));
    send_tcp(port, 0..10);
    first.expect(0..10);
    fs::write(sidecar.path("a.log"), lines(10..30)).unwrap();
    let filtered = format!("{{url: '{}', drop: [{{pattern: 'seq=2.$'}}]}}", first.url());
    let settings = format!("sources: 'file://./*.log'\ndestinations: [{filtered}, {}]", second.url());
    assert_has(&reload(&sidecar, &settings).success(), &["sources started: 1", "sources stopped: 1"]);
    second.expect(10..30);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    assert_eq!(sidecar.stop()[0]["filtered"], 10);
    first.expect(0..20);
}

#[test]
fn bad_settings_are_refused_whole_and_the_old_ones_run_on() {
    let (aggregator, port, spare) = (Aggregator::tcp(), free_port(), free_port());
    let good = format!("sources: tcp://127.0.0.1:{port}\ndestinations: {}\n", aggregator.url());
    let sidecar = start(&good);
    let taken = format!("sources: [tcp://127.0.0.1:{spare}, {}]\ndestinations: stdout", aggregator.url());
    for (bad, cause) in [("sources: [", "s.yml"), ("sourcs: stdin", "`sources`?"), (&taken, "cannot listen")]
    {
        reload(&sidecar, bad).failure(cause);
        assert_has(sidecar.status()["reload_error"].as_str().unwrap(), &["the old ones run on", cause]);
    }
    assert!(TcpStream::connect(("127.0.0.1", spare)).is_err());
    send_tcp(port, 0..10);
    aggregator.expect(0..10);
    assert_has(
        &reload(&sidecar, &(good + "queue: {size: 2g}")).success(),
        &["a restart is needed for queue"],
    );
    assert!(sidecar.status()["reload_error"].is_null());
}

#[test]
fn both_ends_take_new_certificates() {
    let (certificates, port) = (Certificates::new(), free_port());
    let install = |from: &str, to: &str| {
        for extension in ["pem", "key"] {
            fs::copy(certificates.path(from, extension), certificates.path(to, extension)).unwrap();
        }
    };
    install("expired", "listener");
    install("stranger", "sender");
    let url = |name| {
        format!(
            "tls://127.0.0.1:{port}?ca={{certs}}/ca.pem&cert={{certs}}/{name}.pem&key={{certs}}/{name}.key"
        )
    };
    let listener = certificates.sidecar(&format!("--from {} --to stdout", url("listener")));
    let sender = certificates.sidecar(&format!("--from unix://{{dir}}/in --to {}", url("sender")));
    send_unix(&sender.path("in"), 0..10);
    sender.wait_for_log("expired");
    install("server", "listener");
    assert_has(&listener.control("reload").success(), &["reloaded: listeners given new certificates: 1\n"]);
    install("client", "sender");
    sender.control("reload").success();
    listener.expect(0..10);
    assert_eq!(listener.log().matches("listening on").count(), 1);
}

#[test]
fn a_new_firehose_login_takes_over_without_a_gap_and_a_wrong_one_is_refused() {
    let (platform, aggregator) = (Platform::start(), Aggregator::tcp());
    let settings = |token: &str| {
        let from = platform.firehose_url("a");
        format!("sources: {{url: '{from}', token: '{token}'}}\ndestinations: {}", aggregator.url())
    };
    let mut sidecar = start(&settings(&platform.token()));
    sidecar.wait_for_log("subscribed");
    let send = |number| platform.push(Sample::log("app", format!("seq={number}")));
    let sent = under_load(2000, send, |sent| {
        reload(&sidecar, &settings("wrong")).failure("refused the token");
        assert_has(&reload(&sidecar, &settings(&platform.token())).success(), &["sources started: 1"]);
        let_pass(sent, 200);
    });
    aggregator.wait_for(0..sent);
    assert_eq!((sidecar.stop()[0]["delivered"], sidecar.log().matches("subscribed").count()), (sent, 2));
}
