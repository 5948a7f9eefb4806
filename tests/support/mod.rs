//! The sidecar as a child process, its peers, and numbered messages.

mod aggregator;
mod http_server;
mod rabbit;
mod rsyslog;
mod sidecar;
mod small_disk;
mod solr;

use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::TcpStream,
    ops::Range,
    os::unix::net::UnixDatagram,
    path::Path,
    process::Child,
    sync::atomic::{AtomicU32, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub use self::{
    aggregator::{Aggregator, Verdict},
    http_server::{HttpServer, Request},
    rsyslog::Rsyslog,
    sidecar::{Said, Sidecar, command},
    small_disk::SmallDisk,
};
pub use self::{rabbit::Rabbit, solr::Solr};

/// Long enough for a busy machine; a passing test never waits for it.
pub const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(5).max(began.elapsed() / 20).min(Duration::from_millis(200)));
    }
}

/// A port that stays free while its server is down: it is below those that the kernel hands out.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    // A trial bind could live on for a moment in a child that another test has just forked.
    let in_use = ["tcp", "tcp6", "udp", "udp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default())
        .concat();
    loop {
        let port =
            (10_000 + (std::process::id() * 499 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 11_000) as u16;
        if !in_use.contains(&format!(":{port:04X} ")) {
            return port;
        }
    }
}

pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

fn last_lines(log: &str, count: usize) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A valid RFC 5424 message that ends in its number.
pub fn message(number: u64) -> String {
    format!(
        "<14>1 2026-03-04T05:06:07.123456Z cell-{} rep 4001 - - a line of the usual length, seq={number}",
        number % 16
    )
}

pub fn number(line: &str) -> Option<u64> {
    line.trim_end().rsplit_once("seq=")?.1.parse().ok()
}

pub fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| message(number) + "\n").collect()
}

pub fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// The status code and the body. HTTP/1.0 keeps the body in one piece.
pub fn get(port: u16, path: &str) -> (u16, String) {
    let (mut stream, mut response) = (connect(port), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn send_tcp(port: u16, numbers: Range<u64>) {
    connect(port).write_all(lines(numbers).as_bytes()).unwrap();
}

/// Sends as `syslog(3)` does, and fails if the sidecar makes it hang.
pub fn send_unix(path: &Path, numbers: impl IntoIterator<Item = u64>) {
    let socket = UnixDatagram::unbound().unwrap();
    socket.connect(path).unwrap();
    socket.set_write_timeout(Some(Duration::from_secs(5))).unwrap();
    for number in numbers {
        socket.send(message(number).as_bytes()).expect("the sender was blocked");
    }
}

/// `numbers`, at no more than `rate` a second.
pub fn paced(numbers: Range<u64>, rate: u32) -> impl Iterator<Item = u64> {
    let (began, first) = (Instant::now(), numbers.start);
    numbers.inspect(move |number| {
        sleep((Duration::from_secs(number - first) / rate).saturating_sub(began.elapsed()))
    })
}

/// The same numbers for the same seed.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

/// Anything that collects the lines that it is sent.
pub trait Receiver {
    fn lines(&self) -> Vec<String>;

    /// The numbered messages, in order of arrival and with any duplicates.
    fn numbers(&self) -> Vec<u64> {
        self.lines().iter().filter_map(|line| number(line)).collect()
    }

    fn distinct(&self) -> BTreeSet<u64> {
        self.numbers().into_iter().collect()
    }

    #[track_caller]
    fn wait_for(&self, numbers: Range<u64>) {
        let count = numbers.clone().count();
        wait_until(&format!("messages {numbers:?}"), || {
            self.distinct().range(numbers.clone()).count() == count
        });
    }

    /// Waits for the messages, and checks that they came once each, in order, and no others.
    #[track_caller]
    fn expect(&self, numbers: Range<u64>) {
        self.wait_for(numbers.clone());
        let got = self.numbers();
        assert!(
            got.iter().copied().eq(numbers.clone()),
            "{} messages for {numbers:?}, or out of order",
            got.len()
        );
    }

    #[track_caller]
    fn wait_for_line(&self, text: &str) -> String {
        let find = || self.lines().into_iter().find(|line| line.contains(text));
        wait_until(&format!("a line with `{text}`"), || find().is_some());
        find().unwrap()
    }

    /// The sum of the loss lines.
    fn told_dropped(&self) -> u64 {
        let count = |line: String| line.split_once("dropped=\"")?.1.split_once('"')?.0.parse::<u64>().ok();
        self.lines().into_iter().collect::<BTreeSet<_>>().into_iter().filter_map(count).sum()
    }
}
