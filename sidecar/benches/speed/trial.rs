//! One program through one scenario, once.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Command,
    sync::Arc,
    thread::{sleep, spawn},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nozzle_sdk::{
    Envelope,
    testing::{Behavior, Platform},
};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider};

use crate::{
    envelopes,
    load::{self, Sent},
    process::Process,
    report::Figures,
    rlp,
    scenarios::{Input, Output, Scenario},
    sink,
    tally::Tally,
};

/// The time that a listener gets to start.
const START: Duration = Duration::from_millis(500);

/// After this long with no arrival, the rest count as lost.
const SILENCE: Duration = Duration::from_secs(3);

/// The Firehose does not wait, so no more than this many rounds of envelopes are let out ahead of the sink.
const ROUNDS_AHEAD: u64 = 3;

/// Where a program is to read and write.
pub struct Wiring<'a> {
    pub scenario: &'a Scenario,
    pub dir: &'a Path,
    pub port: u16,
    pub sinks: Vec<u16>,
    /// The fake platform's stream.
    pub url: String,
}

pub struct Rig {
    time: Duration,
    envelopes: Vec<Envelope<'static>>,
    /// Self-signed, and used by every end.
    certificate: String,
    key: String,
    tls: Arc<ServerConfig>,
}

impl Rig {
    pub fn new(time: Duration, envelopes: Vec<Envelope<'static>>) -> Result<Self> {
        let own = rcgen::generate_simple_self_signed(
            ["localhost", "127.0.0.1", "reverselogproxy"].map(String::from),
        )?;
        let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let tls = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
        Ok(Self { time, envelopes, certificate, key, tls: Arc::new(tls) })
    }

    pub fn run(&self, scenario: &Scenario, program: impl Fn(&Wiring) -> Result<Command>) -> Result<Figures> {
        // The default for temporary files may be memory, and the queue belongs on a disk.
        let scratch = tempfile::tempdir_in("/var/tmp")?;
        let (dir, ca) = (scratch.path(), scratch.path().join("ca.pem"));
        fs::write(&ca, &self.certificate)?;
        fs::write(dir.join("key.pem"), &self.key)?;
        let platform = Platform::with(Behavior {
            tls: (scenario.from == Input::Firehose { tls: true }).then(|| Arc::clone(&self.tls)),
            flood: if scenario.to == Output::Count { self.envelopes.clone() } else { Vec::new() },
            ..Behavior::default()
        })?;
        let url = match (scenario.from, scenario.to) {
            (Input::Gateway, Output::Count) => platform.gateway_url("bench"),
            (Input::Gateway, _) => platform.api_url() + "?subscription=bench&stream=gateway",
            _ => platform.firehose_url("bench"),
        };
        let mut sinks =
            free_ports(if let Output::Tcp { destinations } = scenario.to { destinations + 1 } else { 2 })?;
        let wiring = Wiring { scenario, dir, port: sinks.remove(0), sinks, url };
        let mut command = program(&wiring)?;
        command.env("FIREHOSE_TOKEN", platform.token()).env("FIREHOSE_CA", ca);
        match (scenario.from, scenario.to) {
            (_, Output::Count) => count(&wiring, &mut command),
            (Input::Firehose { .. } | Input::Gateway, _) => {
                self.forward_envelopes(&wiring, &mut command, self.envelopes.len(), || {
                    platform.replay(&self.envelopes)
                })
            }
            (Input::Rlp, _) => {
                let round: Vec<_> = envelopes::samples().map(|sample| sample.v2()).collect();
                let rounds = rlp::serve(wiring.port, &self.tls, &round)?;
                self.forward_envelopes(&wiring, &mut command, round.len(), || rounds.add_permits(1))
            }
            _ => self.forward_syslog(&wiring, &mut command),
        }
    }

    fn forward_syslog(&self, wiring: &Wiring, command: &mut Command) -> Result<Figures> {
        let Wiring { scenario, dir, port, .. } = *wiring;
        let send = || load::send(scenario, port, dir, self.time);
        let stored = match scenario.from {
            Input::Files(_) => Some(send()?),
            Input::Backlog => Some(started(command, dir).and_then(|_earlier| send())?),
            _ => None,
        };
        let tallies = self.listen(wiring, true)?;
        match stored {
            Some(sent) => {
                let since = (Instant::now(), Duration::ZERO);
                finish(&Process::start(command, dir)?, since, &sent, &tallies, 1.0)
            }
            None => {
                let process = started(command, dir)?;
                let since = (Instant::now(), process.cpu()?);
                finish(&process, since, &send()?, &tallies, 1.0)
            }
        }
    }

    fn forward_envelopes(
        &self,
        wiring: &Wiring,
        command: &mut Command,
        round: usize,
        send_round: impl Fn(),
    ) -> Result<Figures> {
        let tallies = self.listen(wiring, false)?;
        let (mut process, tally) = (started(command, wiring.dir)?, &tallies[0]);
        let (stdout, printed) = (process.stdout()?, tally.clone());
        spawn(move || sink::lines(stdout, &printed));
        // Some formats write several lines for a gauge, so a first round at leisure shows how many to expect.
        send_round();
        sleep(2 * START);
        let per_round = std::mem::take(&mut tally.lock().arrived);
        ensure!(
            per_round >= round as u64,
            "{per_round} lines came for {round} envelopes:\n{}",
            process.log()
        );
        tally.lock().reads.clear();
        let (since, mut sent) = ((Instant::now(), process.cpu()?), Sent::default());
        while since.0.elapsed() < self.time {
            send_round();
            sent.count += per_round;
            wait_for(tally, sent.count.saturating_sub(ROUNDS_AHEAD * per_round));
        }
        finish(&process, since, &sent, &tallies, round as f64 / per_round as f64)
    }

    fn listen(&self, wiring: &Wiring, is_numbered: bool) -> Result<Vec<Tally>> {
        let listen = |&port| {
            let tally = Tally::new(is_numbered);
            sink::listen(wiring.scenario.to, port, &self.tls, tally.clone()).map(|()| tally)
        };
        wiring.sinks.iter().map(listen).collect()
    }
}

fn free_ports(count: usize) -> Result<Vec<u16>> {
    let held: Vec<_> = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect();
    held.into_iter().map(|listener| Ok(listener?.local_addr()?.port())).collect()
}

fn started(command: &mut Command, dir: &Path) -> Result<Process> {
    let process = Process::start(command, dir)?;
    sleep(START);
    ensure!(process.peak_mib().is_some(), "it exited:\n{}", process.log());
    Ok(process)
}

/// The client counts for itself, and exits when it has enough.
fn count(wiring: &Wiring, command: &mut Command) -> Result<Figures> {
    let (start, process, mut peak_mib) = (Instant::now(), Process::start(command, wiring.dir)?, 0.0);
    while let Some(peak) = process.peak_mib() {
        peak_mib = peak;
        sleep(Duration::from_millis(5));
    }
    let count = wiring.scenario.most as f64;
    let (per_second, cpu) =
        (count / start.elapsed().as_secs_f64(), process.cpu()?.as_secs_f64() * 1e6 / count);
    process.succeed()?;
    Ok(Figures { per_second, cpu, peak_mib, ..Figures::default() })
}

fn wait_for(tally: &Tally, wanted: u64) -> u64 {
    let (mut known, mut since) = (0, Instant::now());
    while known < wanted && since.elapsed() < SILENCE {
        let arrived = tally.lock().arrived;
        if arrived > known {
            (known, since) = (arrived, Instant::now());
        } else {
            sleep(Duration::from_millis(1));
        }
    }
    known
}

/// `weight` is the number of messages that one arrival stands for.
fn finish(
    process: &Process,
    (start, cpu_before): (Instant, Duration),
    sent: &Sent,
    tallies: &[Tally],
    weight: f64,
) -> Result<Figures> {
    let arrived = tallies.iter().map(|tally| wait_for(tally, sent.count)).min().unwrap_or(0).min(sent.count);
    let (cpu, messages) = (process.cpu()? - cpu_before, arrived as f64 * weight);
    let last = tallies.iter().filter_map(|tally| Some(tally.lock().reads.last()?.0)).max();
    let time = last.with_context(|| format!("nothing arrived:\n{}", process.log()))? - start;
    let first = tallies[0].lock().reads.first().map_or(time, |&(first, _)| first - start);
    Ok(Figures {
        first_ms: first.as_secs_f64() * 1e3,
        core_percent: cpu.as_secs_f64() * 100.0 / start.elapsed().as_secs_f64(),
        private_mib: process.private_mib().unwrap_or_default(),
        per_second: messages / time.as_secs_f64(),
        cpu: cpu.as_secs_f64() * 1e6 / messages,
        peak_mib: process.peak_mib().with_context(|| format!("it exited:\n{}", process.log()))?,
        delay_ms: p99_delay(&sent.writes, &tallies[0].lock().reads).unwrap_or_default().as_secs_f64() * 1e3,
        lost_percent: (sent.count - arrived) as f64 * 100.0 / sent.count as f64,
    })
}

/// Messages arrive in order, so the nth to be written is the nth to be read.
fn p99_delay(writes: &[(Instant, u64)], reads: &[(Instant, u64)]) -> Option<Duration> {
    let time_of = |events: &[(Instant, u64)], number| {
        events.get(events.partition_point(|&(_, count)| count <= number)).map(|&(time, _)| time)
    };
    let delay = |number| Some(time_of(reads, number)? - time_of(writes, number)?);
    let mut delays: Vec<_> = (0..writes.last()?.1).filter_map(delay).collect();
    delays.sort();
    delays.get(delays.len() * 99 / 100).copied()
}
