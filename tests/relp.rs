//! RELP as a source, and against peers that refuse, ignore or choke on messages.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use crate::support::*;

/// Sends from the first unacknowledged message up to `end`, a window at a time, until the connection fails.
pub fn send_relp(port: u16, acknowledged: &AtomicU64, end: u64) -> std::io::Result<()> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    let mut replies = BufReader::new(stream.try_clone()?).lines();
    let mut reply = || replies.next().unwrap_or(Err(std::io::ErrorKind::UnexpectedEof.into()));
    stream.write_all(b"1 open 30 relp_version=0\ncommands=syslog\n")?;
    while reply()? != "commands=syslog" {}
    let mut txnr = 1;
    while acknowledged.load(SeqCst) < end {
        let window = acknowledged.load(SeqCst)..end.min(acknowledged.load(SeqCst) + 128);
        let frame = |(n, txnr): (u64, u64)| format!("{txnr} syslog {} {}\n", message(n).len(), message(n));
        stream.write_all(window.clone().zip(txnr + 1..).map(frame).collect::<String>().as_bytes())?;
        for _ in window {
            txnr += 1;
            if reply()? != format!("{txnr} rsp 6 200 OK") {
                return Err(std::io::ErrorKind::InvalidData.into());
            }
            acknowledged.fetch_add(1, SeqCst);
        }
    }
    Ok(())
}

fn sidecar_for(aggregator: &Aggregator) -> Sidecar {
    Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()))
}

#[test]
fn a_full_queue_withholds_acknowledgements() {
    let (port, aggregator, acknowledged) = (free_port(), Aggregator::tcp(), Arc::new(AtomicU64::new(0)));
    aggregator.stop();
    let mut sidecar = Sidecar::start(&format!(
        "--from relp://127.0.0.1:{port} --queue-size 1MiB --to {}",
        aggregator.url()
    ));
    let sender = thread::spawn({
        let acknowledged = Arc::clone(&acknowledged);
        move || send_relp(port, &acknowledged, 30_000)
    });
    sidecar.wait_for_log("queue_filling");
    let totals = &sidecar.stop()[0];
    assert!(sender.join().unwrap().is_err());
    assert_eq!((totals["queued"], totals["dropped"]), (acknowledged.load(SeqCst), 0));
    aggregator.start();
    sidecar.restart();
    send_relp(port, &acknowledged, 30_000).unwrap();
    aggregator.expect(0..30_000);
}

#[test]
fn a_refused_message_is_set_aside_and_the_others_arrive_once() {
    let is_bad = |n: u64| n == 7 || (500..520).contains(&n);
    let aggregator = Aggregator::scripted("relp", move |line| {
        if number(line).is_some_and(is_bad) { Verdict::Refuse } else { Verdict::Accept }
    });
    let mut sidecar = sidecar_for(&aggregator);
    send_unix(&sidecar.path("in"), 0..1000);
    wait_until("the loss lines", || aggregator.told_dropped() == 21);
    assert_eq!(sidecar.stop()[0]["dropped.set_aside"], 21);
    // The search for a refused message may send another ahead of its turn.
    assert!(aggregator.distinct().into_iter().eq((0..1000).filter(|&n| !is_bad(n))));
    assert_eq!(aggregator.numbers().len(), 979);
    let kept = fs::read_to_string(sidecar.path("data/set-aside.jsonl")).unwrap();
    assert!(kept.lines().count() == 21 && kept.contains("500 not that one"));
    sidecar.wait_for_log("set_aside");
}

#[test]
fn messages_that_kill_the_connection_are_set_aside() {
    let aggregator = Aggregator::scripted("relp", |line| {
        if matches!(number(line), Some(40..=42)) { Verdict::Close } else { Verdict::Accept }
    });
    let mut sidecar = sidecar_for(&aggregator);
    send_unix(&sidecar.path("in"), 0..100);
    aggregator.wait_for(43..100);
    aggregator.wait_for(0..40);
    assert_eq!(sidecar.stop()[0]["dropped.set_aside"], 3);
}

#[test]
fn a_peer_that_refuses_everything_is_down_and_the_queue_waits() {
    for verdict in [Verdict::Refuse, Verdict::Close] {
        let healed = Arc::new(AtomicBool::new(false));
        let aggregator = Aggregator::scripted("relp", {
            let healed = Arc::clone(&healed);
            move |_| if healed.load(SeqCst) { Verdict::Accept } else { verdict }
        });
        let mut sidecar = sidecar_for(&aggregator);
        send_unix(&sidecar.path("in"), 0..20_000);
        sidecar.wait_for_log("destination_down");
        healed.store(true, SeqCst);
        aggregator.wait_for(0..20_000);
        assert_eq!((sidecar.stop()[0]["dropped"], aggregator.numbers().len()), (0, 20_000));
    }
}

#[test]
fn a_silent_peer_is_dropped_and_the_window_resent_in_order() {
    let ignored = AtomicU64::new(0);
    let aggregator = Aggregator::scripted("relp", move |line| {
        if number(line).is_some() && ignored.fetch_add(1, SeqCst) < 100 {
            Verdict::Ignore
        } else {
            Verdict::Accept
        }
    });
    let sidecar = sidecar_for(&aggregator);
    send_unix(&sidecar.path("in"), 0..100);
    aggregator.expect(0..100);
    assert_eq!(aggregator.connections_accepted(), 2);
    sidecar.wait_for_log("it has taken nothing");
}

#[test]
fn what_was_not_acknowledged_at_a_stop_is_sent_after_the_start() {
    let (deaf, successor) = (
        Aggregator::scripted("relp", |_| Verdict::Ignore),
        Aggregator::scripted("relp", |_| Verdict::Accept),
    );
    let mut sidecar = sidecar_for(&deaf);
    send_unix(&sidecar.path("in"), 0..100);
    assert_eq!(sidecar.stop()[0]["queued"], 100);
    *sidecar.args.last_mut().unwrap() = successor.url();
    sidecar.restart();
    successor.expect(0..100);
}
