//! Each listener and transport, when nothing goes wrong.

use std::{
    fs,
    io::Write,
    net::UdpSocket,
    os::unix::{
        fs::PermissionsExt,
        net::{UnixDatagram, UnixStream},
    },
};

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn stdin_is_delivered_and_then_the_sidecar_exits() {
    let mut sidecar = Sidecar::start("--from stdin --to stdout");
    sidecar.stdin().write_all(format!("\u{FEFF}{}\r\n\nplain text", message(0)).as_bytes()).unwrap();
    assert_eq!(sidecar.finish()[0]["delivered"], 2);
    let lines = sidecar.lines();
    assert_eq!(lines[0], message(0));
    assert!(lines[1].starts_with("<14>1 ") && lines[1].ends_with(" stdin - - - plain text"), "{lines:?}");
}

#[test]
fn every_listener_feeds_every_destination() {
    let (port, tcp, relp) =
        (free_port(), Aggregator::tcp(), Aggregator::scripted("relp", |_| Verdict::Accept));
    let from = format!(
        "--from unix://{{dir}}/d --from unix-stream://{{dir}}/s --from udp://127.0.0.1:{port} --from tcp://127.0.0.1:{port}"
    );
    let mut sidecar = Sidecar::start(&format!("{from} --to {} --to {} --to stdout", tcp.url(), relp.url()));
    send_unix(&sidecar.path("d"), [0]);
    UnixStream::connect(sidecar.path("s"))
        .unwrap()
        .write_all(format!("{}\0", message(1)).as_bytes())
        .unwrap();
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(lines(2..3).as_bytes(), ("127.0.0.1", port)).unwrap();
    write!(connect(port), "{}{} {}", lines(3..4), message(4).len(), message(4)).unwrap();
    for receiver in [&tcp as &dyn Receiver, &relp, &sidecar] {
        receiver.wait_for(0..5);
        assert!(receiver.lines().iter().all(|line| *line == message(number(line).unwrap())));
    }
    assert!(sidecar.stop().iter().all(|totals| totals["delivered"] == 5));
    assert!(!sidecar.path("d").exists());
}

#[test]
fn a_stack_trace_stays_one_message_in_either_framing() {
    let (lf, counted) = (Aggregator::tcp(), Aggregator::tcp());
    let sidecar = Sidecar::start(&format!(
        "--from unix://{{dir}}/in --to {} --to {}?framing=octet",
        lf.url(),
        counted.url()
    ));
    let trace = "<11>1 - - app - - - é failed\n<0>1 - - forged - - - at main\n  at start";
    for text in [trace, "<11>1 - - app - - - a\nb"] {
        UnixDatagram::unbound().unwrap().send_to(text.as_bytes(), sidecar.path("in")).unwrap();
    }
    assert_eq!(lf.wait_for_line("failed"), trace.replace('\n', "#012"));
    counted.wait_for_line("at start");
    assert!(counted.lines().join("\n").starts_with(&format!("{} {trace}23 <11>", trace.len())));
}

#[test]
fn a_long_message_is_cut_between_characters_and_counted() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    fs::write(dir.path().join("settings.yml"), "max_message_size: 1k\n").unwrap();
    let args = format!(
        "--config {{dir}}/settings.yml --from tcp://127.0.0.1:{port} --from udp://127.0.0.1:{port} --to stdout"
    );
    let mut sidecar = Sidecar::start_in(dir, &args, &[]);
    let long = format!("<14>1 - - a - - - x{}", "é".repeat(5000));
    let texts = [message(0), long.clone(), message(1)];
    connect(port).write_all((texts.join("\n") + "\n").as_bytes()).unwrap();
    sidecar.wait_for(0..2);
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    for text in texts {
        udp.send_to(text.as_bytes(), ("127.0.0.1", port)).unwrap();
    }
    wait_until("six lines", || sidecar.lines().len() == 6);
    sidecar.stop();
    assert_eq!(sidecar.lines(), [&message(0), &long[..1023], &message(1)].repeat(2));
    sidecar.wait_for_log("cut=2");
}

#[test]
fn a_message_too_long_for_a_datagram_is_split() {
    let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
    receiver.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut sidecar = Sidecar::start(&format!("--from stdin --to udp://{}", receiver.local_addr().unwrap()));
    writeln!(sidecar.stdin(), "<14>1 - - a - - - {}", "x".repeat(100_000)).unwrap();
    let mut buffer = vec![0; 70_000];
    let sizes = [0; 2].map(|_| receiver.recv(&mut buffer).unwrap() - "<14>1 - - a - - - ".len());
    assert_eq!(sizes.iter().sum::<usize>(), 100_000);
    assert_eq!(sidecar.finish()[0]["delivered"], 1);
}

#[test]
fn datagrams_that_the_kernel_drops_are_counted_and_reported() {
    let (port, aggregator) = (free_port(), Aggregator::tcp());
    let mut sidecar = Sidecar::start(&format!(
        "--from udp://127.0.0.1:{port}?receive-buffer=64k --to {}",
        aggregator.url()
    ));
    sidecar.signal(Signal::SIGSTOP);
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    for number in 0..2000 {
        udp.send_to(message(number).as_bytes(), ("127.0.0.1", port)).unwrap();
    }
    sidecar.signal(Signal::SIGCONT);
    aggregator.wait_for_line("reason=\"kernel_buffer\"");
    let totals = &sidecar.stop()[0];
    assert_eq!((totals["received"], totals["delivered"]), (2000, aggregator.numbers().len() as u64));
    assert_eq!(totals["dropped.kernel_buffer"], aggregator.told_dropped());
}

#[test]
fn a_live_socket_and_a_data_directory_have_one_owner() {
    let mut first = Sidecar::start("--from unix://{dir}/in --to stdout");
    let second = |data_dir: &str, socket: &str| {
        let from = format!("unix://{}", first.path(socket).display());
        let output = command()
            .args(["run", "--to", "stdout", "--from", &from, "--data-dir"])
            .arg(first.path(data_dir))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(second("data", "other").contains("another nozzle-sidecar is using"));
    assert!(second("other", "in").contains("belongs to another process"));
    first.kill();
    first.restart();
    send_unix(&first.path("in"), 0..3);
    first.expect(0..3);
    for path in
        first.segments().into_iter().chain([first.path("data/queue"), first.path("data/queue/state-0")])
    {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn idle_slow_and_endless_senders_harm_nobody() {
    let port = free_port();
    let sidecar = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --to stdout"));
    let (_, most) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most, most).unwrap();
    let mut idle: Vec<_> = (0..1000).map(|_| connect(port)).collect();
    idle.iter_mut().for_each(|stream| stream.write_all(b"<14>half a li").unwrap());
    let mut endless = connect(port);
    (0..200).for_each(|_| endless.write_all(&vec![b'x'; 1 << 20]).unwrap());
    send_tcp(port, 0..10);
    sidecar.expect(0..10);
    assert!(sidecar.peak_memory_mib() < 64);
}
