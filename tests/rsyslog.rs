//! Against real rsyslog.

use std::{
    fs,
    os::unix::net::UnixDatagram,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use crate::{relp::send_relp, support::*};

fn sidecar_for(from: &str, transport: &str, rsyslog: &Rsyslog) -> Sidecar {
    Sidecar::start(&format!("--from {from} --to {transport}://127.0.0.1:{}", rsyslog.port))
}

#[test]
#[ignore = "needs rsyslog"]
fn a_hundred_thousand_arrive_in_order_over_tcp_and_relp() {
    for transport in ["tcp", "relp"] {
        let (port, rsyslog) = (free_port(), Rsyslog::receiving(transport));
        let mut sidecar = sidecar_for(&format!("tcp://127.0.0.1:{port}"), transport, &rsyslog);
        send_tcp(port, 0..100_000);
        rsyslog.expect(0..100_000);
        assert_eq!(rsyslog.lines()[99_999], message(99_999));
        assert_eq!(sidecar.stop()[0]["delivered"], 100_000);
        assert!(!sidecar.log().contains("WARN"));
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn a_hundred_thousand_arrive_over_udp_at_a_paced_rate() {
    let (port, rsyslog) = (free_port(), Rsyslog::receiving("udp"));
    let _sidecar = Sidecar::start(&format!(
        "--from tcp://127.0.0.1:{port} --to udp://127.0.0.1:{}?rate=10000",
        rsyslog.port
    ));
    send_tcp(port, 0..100_000);
    rsyslog.expect(0..100_000);
}

#[test]
#[ignore = "needs rsyslog"]
fn rsyslog_sends_to_every_listener() {
    let actions = [
        ("tcp", r#"type="omfwd" protocol="tcp""#),
        ("tcp", r#"type="omfwd" protocol="tcp" TCP_Framing="octet-counted""#),
        ("udp", r#"type="omfwd" protocol="udp""#),
        ("relp", r#"type="omrelp""#),
    ];
    for (scheme, action) in actions {
        let port = free_port();
        let sidecar = Sidecar::start(&format!("--from {scheme}://127.0.0.1:{port} --to stdout"));
        let rsyslog = Rsyslog::with(&format!(
            r#"module(load="omrelp") input(type="imtcp" address="127.0.0.1" port="{{port}}" ruleset="on")
            ruleset(name="on") {{ action({action} target="127.0.0.1" port="{port}") }}"#
        ));
        send_tcp(rsyslog.port, 0..200);
        sidecar.expect(0..200);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn the_suggested_rule_hands_a_taken_sockets_messages_over() {
    let dir = tempfile::tempdir().unwrap();
    let (taken, data_dir) = (dir.path().join("log"), dir.path().join("data"));
    let owner = UnixDatagram::bind(&taken).unwrap();
    let from = format!("unix://{}", taken.display());
    let refused = command()
        .args(["run", "--to", "stdout", "--from", &from, "--data-dir"])
        .arg(&data_dir)
        .output()
        .unwrap();
    let advice = String::from_utf8(refused.stderr).unwrap();
    let rule = advice.split_once("this rule: ").expect(&advice).1;
    let suggested = advice.split_once("--from ").unwrap().1.split(' ').next().unwrap();
    drop(owner);
    fs::remove_file(&taken).unwrap();
    let sidecar = Sidecar::start_in(dir, &format!("--from {suggested} --to stdout"), &[]);
    let local = format!(
        r#"module(load="imuxsock" SysSock.Use="off") input(type="imuxsock" socket="{}")"#,
        taken.display()
    );
    let _rsyslog = Rsyslog::with(&format!("{local}\n{rule}"));
    UnixDatagram::unbound().unwrap().send_to(b"<156>Jan  4 21:39:39 rep[42]: hello world", &taken).unwrap();
    let line = sidecar.wait_for_line("hello world");
    assert!(line.starts_with("<156>1 ") && line.contains(" rep 42 "), "{line}");
}

#[test]
#[ignore = "needs rsyslog"]
fn an_aggregator_frozen_for_a_second_and_then_killed_loses_nothing() {
    for transport in ["relp", "tcp"] {
        let mut rsyslog = Rsyslog::receiving(transport);
        let mut sidecar = sidecar_for("unix://{dir}/in", transport, &rsyslog);
        let input = sidecar.path("in");
        send_unix(&input, paced(0..20_000, 20_000));
        rsyslog.freeze();
        send_unix(&input, paced(20_000..40_000, 20_000));
        rsyslog.kill();
        send_unix(&input, paced(40_000..60_000, 20_000));
        rsyslog.restart();
        rsyslog.wait_for(0..60_000);
        let totals = &sidecar.stop()[0];
        assert_eq!((totals["delivered"], totals["dropped"]), (60_000, 0));
        println!("{transport}: {} duplicates, {} resent", rsyslog.numbers().len() - 60_000, totals["resent"]);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn a_restarted_receiver_gets_each_message_once() {
    for transport in ["relp", "tcp"] {
        let mut rsyslog = Rsyslog::receiving(transport);
        let sidecar = sidecar_for("unix://{dir}/in", transport, &rsyslog);
        send_unix(&sidecar.path("in"), 0..40);
        rsyslog.expect(0..40);
        rsyslog.stop();
        sidecar.wait_for_log("destination_down");
        send_unix(&sidecar.path("in"), 40..200);
        rsyslog.restart();
        rsyslog.expect(0..200);
    }
}

#[test]
#[ignore = "needs rsyslog"]
fn a_killed_primary_hands_over_to_its_fallback() {
    let (mut primary, fallback) = (Rsyslog::receiving("tcp"), Rsyslog::receiving("relp"));
    let to = format!("tcp://127.0.0.1:{}?fallback=relp://127.0.0.1:{}", primary.port, fallback.port);
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {to}"));
    send_unix(&sidecar.path("in"), paced(0..3, 1));
    primary.expect(0..3);
    primary.kill();
    send_unix(&sidecar.path("in"), paced(3..6, 1));
    fallback.expect(3..6);
}

#[test]
#[ignore = "needs rsyslog"]
fn a_message_that_makes_rsyslog_abort_is_set_aside() {
    let rsyslog = Rsyslog::with(
        r#"input(type="imrelp" address="127.0.0.1" port="{port}" ruleset="store" maxDataSize="300k" oversizeMode="abort")"#,
    );
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("settings.yml"), "max_message_size: 1MiB\n").unwrap();
    let mut sidecar = Sidecar::start_in(
        dir,
        &format!("--config {{dir}}/settings.yml --from stdin --to relp://127.0.0.1:{}", rsyslog.port),
        &[],
    );
    let input = format!("{}<14>1 - - a - - - {}\n{}", lines(0..50), "x".repeat(400_000), lines(50..100));
    std::io::Write::write_all(&mut sidecar.stdin(), input.as_bytes()).unwrap();
    assert_eq!(sidecar.finish()[0]["dropped.set_aside"], 1);
    rsyslog.wait_for(0..100);
}

#[test]
#[ignore = "needs rsyslog"]
fn a_hundred_kills_under_relp_load_lose_no_acknowledged_message() {
    let (port, rsyslog) = (free_port(), Rsyslog::receiving("relp"));
    let mut sidecar = sidecar_for(&format!("relp://127.0.0.1:{port}"), "relp", &rsyslog);
    let (acknowledged, done) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
    let sender = thread::spawn({
        let (acknowledged, done) = (Arc::clone(&acknowledged), Arc::clone(&done));
        move || {
            while !done.load(SeqCst) {
                let _ = send_relp(port, &acknowledged, acknowledged.load(SeqCst) + 5000);
                thread::sleep(std::time::Duration::from_millis(2));
            }
        }
    });
    let mut random = Random(1);
    for _ in 0..100 {
        let target = acknowledged.load(SeqCst) + 1 + random.below(2000);
        wait_until("more acknowledgements", || acknowledged.load(SeqCst) >= target);
        sidecar.kill();
        sidecar.restart();
    }
    done.store(true, SeqCst);
    sender.join().unwrap();
    let total = acknowledged.load(SeqCst);
    rsyslog.wait_for(0..total);
    sidecar.stop();
    let mut next = 0;
    for number in rsyslog.numbers() {
        assert!(number <= next, "{number} came before {next}");
        next = next.max(number + 1);
    }
    println!(
        "{total} acknowledged, 0 lost, {} duplicates",
        rsyslog.numbers().len() - rsyslog.distinct().len()
    );
}
