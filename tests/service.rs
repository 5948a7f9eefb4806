//! Life under an init system: readiness, inherited sockets, the log, the stop, and the manual.

use std::{
    fs::{self, File},
    io::Write,
    net::{TcpListener, UdpSocket},
    os::{fd::OwnedFd, unix::net::UnixDatagram},
    path::Path,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

#[test]
fn systemd_hears_of_readiness_life_reloads_and_the_stop() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut buffer) = (dir.path().join("notify"), [0; 256]);
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut hear = |text: &str| loop {
        let length = systemd.recv(&mut buffer).unwrap();
        if buffer[..length].starts_with(text.as_bytes()) {
            break;
        }
    };
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"WATCHDOG_PID=$$ exec "$@" run --from unix://./in --to stdout"#, "sh"])
        .arg(command().get_program());
    shell.env("NOTIFY_SOCKET", &path).env("WATCHDOG_USEC", "30000000").env("STATE_DIRECTORY", dir.path());
    let mut sidecar =
        KillOnDrop(shell.current_dir(&dir).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    hear("READY=1");
    send_unix(&dir.path().join("in"), 0..1);
    hear("WATCHDOG=1");
    signal(&sidecar.0, Signal::SIGHUP);
    hear("RELOADING=1\nMONOTONIC_USEC=");
    hear("READY=1");
    signal(&sidecar.0, Signal::SIGTERM);
    hear("STOPPING=1");
    assert!(sidecar.0.wait().unwrap().success() && dir.path().join("queue").exists());
}

/// Starts a sidecar as systemd does, with `socket` as descriptor 3.
fn inheriting(socket: OwnedFd, dir: &Path, from: &str, to: &Aggregator) -> KillOnDrop {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null"#, "sh"])
        .arg(command().get_program());
    shell.args(["run", "--data-dir", "data", "--from", from, "--to", &to.url()]).current_dir(dir);
    KillOnDrop(shell.stdin(socket).stderr(File::create(dir.join("log")).unwrap()).spawn().unwrap())
}

#[test]
fn an_inherited_socket_takes_senders_through_a_restart() {
    let (dir, aggregator) = (tempfile::tempdir().unwrap(), Aggregator::tcp());
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let start = |from: String| inheriting(socket.try_clone().unwrap().into(), dir.path(), &from, &aggregator);
    for round in 0..2 {
        send_tcp(port, round * 10..round * 10 + 10);
        let mut sidecar = start(format!("tcp://127.0.0.1:{port}"));
        aggregator.expect(0..round * 10 + 10);
        signal(&sidecar.0, Signal::SIGTERM);
        assert!(sidecar.0.wait().unwrap().success());
    }
    assert_eq!(start("unix://./in".into()).0.wait().unwrap().code(), Some(1));
    assert_has(&fs::read_to_string(dir.path().join("log")).unwrap(), &["no source reads"]);
}

#[test]
fn an_inherited_socket_keeps_its_receive_buffer() {
    let (dir, aggregator) = (tempfile::tempdir().unwrap(), Aggregator::tcp());
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (address, size) =
        (socket.local_addr().unwrap(), || socket2::SockRef::from(&socket).recv_buffer_size().unwrap());
    let (before, from) = (size(), format!("udp://{address}?receive-buffer=64k"));
    let _sidecar = inheriting(socket.try_clone().unwrap().into(), dir.path(), &from, &aggregator);
    socket.send_to(message(0).as_bytes(), address).unwrap();
    aggregator.expect(0..1);
    assert_eq!(size(), before);
}

#[test]
fn the_log_can_be_json_and_a_flood_in_it_is_cut_and_counted() {
    let port = free_port();
    let to = format!("tcp://127.0.0.1:{}", free_port());
    let mut sidecar = Sidecar::start(&format!("--from relp://127.0.0.1:{port} --to {to} --log-format json"));
    for _ in 0..150 {
        let mut stranger = connect(port);
        stranger.write_all(b"this is not RELP\n").unwrap();
        let _ = std::io::copy(&mut stranger, &mut std::io::sink());
    }
    sidecar.wait_for_log("destination_down");
    sidecar.stop();
    let lines: Vec<Value> = sidecar.log().lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["kind"] == "destination_down" && line["subject"] == to));
    assert_eq!(sidecar.log().matches("dropped the connection").count(), 101);
    assert_has(&sidecar.log(), &["left out 50 more lines like"]);
}

#[test]
fn a_stop_says_what_remains_and_whether_it_is_kept() {
    for (env, fate) in
        [(&[][..], "10 messages wait in"), (&[("CF_INSTANCE_GUID", "a")], "10 messages were not delivered")]
    {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("s.yml"), "drain_timeout: 1s").unwrap();
        let args =
            format!("--config {{dir}}/s.yml --from unix://{{dir}}/in --to tcp://127.0.0.1:{}", free_port());
        let mut sidecar = Sidecar::start_in(dir, &args, env);
        send_unix(&sidecar.path("in"), 0..10);
        assert_eq!(sidecar.stop()[0]["queued"], 10);
        assert_has(&sidecar.log(), &[fate]);
    }
}

#[test]
fn completions_and_the_man_page_cover_the_commands() {
    for args in [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]] {
        let text = Said::of(command().args(args)).success().replace("\\-", "-");
        assert_has(&text, &["queue-depth", "resend", "probe", "watch", "webhook"]);
    }
}
