//! What a real RabbitMQ costs: `cargo bench -p nozzle-sidecar --bench broker [-- throughput|classes]`.
#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use nozzle_sdk::testing::{Platform, Sample};
use support::*;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in [("throughput", throughput as fn()), ("classes", classes)] {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            run();
        }
    }
}

/// A TCP aggregator that only counts lines.
struct Counter {
    url: String,
    lines: Arc<AtomicU64>,
}

impl Counter {
    fn start() -> Self {
        let (listener, lines) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicU64>::default());
        let counter = Self { url: format!("tcp://{}", listener.local_addr().unwrap()), lines: lines.clone() };
        thread::spawn(move || {
            let (mut stream, mut buffer) = (listener.accept().unwrap().0, vec![0; 1 << 18]);
            while let Ok(size @ 1..) = stream.read(&mut buffer) {
                lines.fetch_add(memchr::memchr_iter(b'\n', &buffer[..size]).count() as u64, Relaxed);
            }
        });
        counter
    }

    fn count(&self) -> u64 {
        self.lines.load(Relaxed)
    }
}

/// User and system time so far.
fn cpu(processes: impl IntoIterator<Item = u32>) -> Duration {
    let ticks = processes.into_iter().map(|process| {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        times.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    });
    Duration::from_millis(10 * ticks.sum::<u64>())
}

/// The brokers', the collector's and the worker's CPU for each message that arrives during `run`.
fn report(case: &str, rabbit: &Rabbit, sidecars: [&Sidecar; 2], counter: &Counter, run: impl FnOnce()) {
    let used = || [cpu(rabbit.process_ids()), cpu([sidecars[0].child.id()]), cpu([sidecars[1].child.id()])];
    let (began, first, before) = (Instant::now(), counter.count(), used());
    run();
    let (time, count, after) = (began.elapsed(), (counter.count() - first) as f64, used());
    let [brokers, collector, worker] = [0, 1, 2].map(|i| (after[i] - before[i]).as_secs_f64() * 1e6 / count);
    println!(
        "{case}: {:.0} messages a second; µs of CPU each: brokers {brokers:.2}, collector {collector:.2}, \
         worker {worker:.2}; peak MiB: {:?}",
        count / time.as_secs_f64(),
        sidecars.map(Sidecar::peak_memory_mib)
    );
}

fn start_worker(url: &str, counter: &Counter) -> Sidecar {
    let worker = Sidecar::start(&format!("--from {url}&group=g --to {}", counter.url));
    worker.wait_for_log("is connected");
    worker
}

/// Durable syslog lines of 256 bytes from 1,000 sources, as fast as they go through one broker.
fn throughput() {
    const ROUNDS: u64 = 4000;
    let line = |host| {
        format!("{:.<255}\n", format!("<14>1 2026-03-04T05:06:07.123456Z cell-{host} rep 4001 - - text"))
    };
    let (rabbit, lines) = (Rabbit::start(1, ""), (0..1000).map(line).collect::<String>());
    for (case, options) in [("unordered", ""), ("ordered-16", "&partitions=16")] {
        for run in 1..=3 {
            let (url, counter, port) =
                (rabbit.url(&format!("{case}-{run}")) + options, Counter::start(), free_port());
            let worker = start_worker(&url, &counter);
            let collector = Sidecar::start(&format!("--from tcp://127.0.0.1:{port} --to {url}"));
            report(case, &rabbit, [&collector, &worker], &counter, || {
                let mut stream = connect(port);
                (0..ROUNDS).for_each(|_| stream.write_all(lines.as_bytes()).unwrap());
                wait_until("all messages", || counter.count() >= ROUNDS * 1000);
            });
        }
    }
}

/// 50,000 envelopes a second, of which 95 in 100 are metrics, through three nodes.
fn classes() {
    let rabbit = Rabbit::start(3, "");
    let cases = [("all-replicated", "false"), ("metrics-unreplicated", "true")];
    for (run, (case, short_lived)) in cases.into_iter().cycle().take(6).enumerate() {
        let (url, counter, platform) =
            (rabbit.url(&format!("{case}-{run}")), Counter::start(), Platform::start());
        let (worker, dir) = (start_worker(&url, &counter), tempfile::tempdir().unwrap());
        fs::write(dir.path().join("config.yml"), format!("queue: {{short_lived: {short_lived}}}")).unwrap();
        let args = format!("--config {{dir}}/config.yml --from {} --to {url}", platform.firehose_url("all"));
        let collector = Sidecar::start_in(dir, &args, &[("FIREHOSE_TOKEN", &platform.token())]);
        wait_until("the Firehose to be read", || platform.connections() == 1);
        platform.generate(50_000, |number| {
            let sample = match number % 20 {
                0 => Sample::log("5d1e2f3a-8c4b-4e6d-9a7f-0b1c2d3e4f50", [b'x'; 300]),
                1..10 => Sample::counter("gorouter", "total_requests", 1, number),
                _ => Sample::gauge("rep", &[("memoryStats.numBytesAllocated", number as f64, "bytes")]),
            };
            let index = "0f9e8d7c-6b5a-4c3d-8e2f-1a0b9c8d7e6f";
            sample
                .tag("deployment", "cf")
                .tag("job", "diego-cell")
                .tag("index", index)
                .tag("ip", "10.0.16.21")
        });
        wait_until("the load to settle", || counter.count() > 100_000);
        let end = counter.count() + 500_000;
        report(case, &rabbit, [&collector, &worker], &counter, || {
            wait_until("the load", || counter.count() >= end)
        });
    }
}
