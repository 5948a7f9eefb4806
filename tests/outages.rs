//! Aggregators that close, stall, die and come back.

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use crate::support::*;

#[test]
fn an_outage_loses_nothing_and_is_announced() {
    for transport in ["tcp", "relp"] {
        let aggregator = Aggregator::scripted(transport, |_| Verdict::Accept);
        let mut sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
        send_unix(&sidecar.path("in"), 0..40);
        aggregator.expect(0..40);
        aggregator.stop();
        assert!(sidecar.wait_for_log("destination_down").contains(&aggregator.url()));
        send_unix(&sidecar.path("in"), 40..200);
        aggregator.start();
        aggregator.expect(0..200);
        aggregator.wait_for_line("kind=\"recovered\"");
        let totals = &sidecar.stop()[0];
        assert_eq!((totals["delivered"], totals["resent"]), (200, 0));
    }
}

#[test]
fn an_orderly_close_of_an_idle_connection_costs_no_loss_and_no_duplicate() {
    let aggregator = Aggregator::tcp();
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
    for round in 0..2 {
        send_unix(&sidecar.path("in"), [round]);
        aggregator.expect(0..round + 1);
        aggregator.close_connections();
    }
    send_unix(&sidecar.path("in"), [2]);
    aggregator.expect(0..3);
}

#[test]
fn a_peer_that_closes_on_every_line_is_down_and_framing_is_suggested() {
    let aggregator = Aggregator::scripted("tcp", |_| Verdict::Close);
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
    let mut next = 0..;
    wait_until("the hint", || {
        send_unix(&sidecar.path("in"), next.next());
        sidecar.log().contains("framing")
    });
}

#[test]
fn connection_attempts_follow_the_backoff_and_not_the_message_rate() {
    let aggregator = Aggregator::scripted("relp", |_| Verdict::Close);
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
    let began = std::time::Instant::now();
    send_unix(&sidecar.path("in"), paced(0..40_000, 10_000));
    sidecar.wait_for_log("destination_down");
    assert!(aggregator.connections_accepted() as u64 <= 8 + 2 * began.elapsed().as_secs());
}

#[test]
fn a_million_messages_wait_for_a_stalled_aggregator_in_little_memory() {
    let aggregator = Aggregator::tcp();
    aggregator.stall(true);
    let mut sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {}", aggregator.url()));
    send_unix(&sidecar.path("in"), 0..1_000_000);
    aggregator.stall(false);
    aggregator.expect(0..1_000_000);
    assert!(sidecar.peak_memory_mib() < 32, "{} MiB", sidecar.peak_memory_mib());
    assert_eq!(sidecar.stop()[0]["delivered"], 1_000_000);
}

#[test]
fn a_full_queue_drops_the_newest_and_counts_them_exactly() {
    let aggregator = Aggregator::tcp();
    aggregator.stall(true);
    let mut sidecar =
        Sidecar::start(&format!("--from unix://{{dir}}/in --queue-size 1MiB --to {}", aggregator.url()));
    send_unix(&sidecar.path("in"), 0..200_000);
    assert!(sidecar.wait_for_log("queue_overflow").contains(&aggregator.url()));
    sidecar.wait_for_log("queue_filling");
    aggregator.stall(false);
    let totals = &sidecar.stop()[0];
    let numbers = aggregator.numbers();
    let missing = 200_000 - numbers.len() as u64;
    assert!(missing > 0 && numbers.is_sorted_by(|a, b| a < b) && numbers[0] == 0);
    assert_eq!((totals["dropped.queue_full"], aggregator.told_dropped()), (missing, missing));
}

#[test]
fn a_full_queue_pauses_a_tcp_sender() {
    let (port, aggregator) = (free_port(), Aggregator::tcp());
    aggregator.stop();
    let mut sidecar =
        Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --queue-size 1MiB --to {}", aggregator.url()));
    let sender = std::thread::spawn(move || send_tcp(port, 0..200_000));
    sidecar.wait_for_log("queue_filling");
    assert!(!sender.is_finished());
    aggregator.start();
    aggregator.expect(0..200_000);
    assert_eq!(sidecar.stop()[0]["dropped"], 0);
}

#[test]
fn a_stop_is_not_held_up_by_a_peer_that_reads_nothing() {
    let (port, aggregator) = (free_port(), Aggregator::tcp());
    aggregator.stall(true);
    let mut sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --to {}", aggregator.url()));
    connect(port).write_all(lines(0..200_000).as_bytes()).unwrap();
    let totals = &sidecar.stop()[0];
    assert!(totals["queued"] > 0);
    let successor = Aggregator::tcp();
    *sidecar.args.last_mut().unwrap() = successor.url();
    sidecar.restart();
    successor.expect(0..totals["received"]);
}

#[test]
fn udp_keeps_its_messages_while_the_port_is_closed() {
    let port = free_port();
    let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to udp://127.0.0.1:{port}"));
    send_unix(&sidecar.path("in"), 0..50);
    sidecar.wait_for_log("destination_down");
    let receiver = Sidecar::start(&format!("--from udp://127.0.0.1:{port} --to stdout"));
    receiver.expect(0..50);
}

#[test]
fn a_server_of_another_protocol_is_named_and_its_close_is_not_delivery() {
    let answers: [(&[u8], _); 3] = [
        (b"\x15\x03\x03\x00\x02\x02\x46", "tls://"),
        (b"HTTP/1.1 400 Bad\r\n\r\n", "http://"),
        (b"0 serverclose 0\n", "relp://"),
    ];
    for (answer, remedy) in answers {
        let (wrong, right) = (TcpListener::bind("127.0.0.1:0").unwrap(), Aggregator::tcp());
        let to = format!("tcp://{}?fallback={}", wrong.local_addr().unwrap(), right.url());
        let sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {to}"));
        let (mut stream, _) = wrong.accept().unwrap();
        send_unix(&sidecar.path("in"), [0]);
        assert!(stream.read(&mut [0; 1000]).unwrap() > 0);
        stream.write_all(answer).unwrap();
        drop((stream, wrong));
        right.expect(0..1);
        assert!(sidecar.wait_for_log("destination_down").contains(&format!("use {remedy}")));
    }
}
