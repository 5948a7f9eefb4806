//! Senders of numbered syslog messages.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::{Ipv4Addr, Shutdown, TcpStream, UdpSocket},
    os::unix::net::UnixDatagram,
    path::Path,
    thread::{sleep, spawn},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use nozzle_sidecar::wire::relp::{self, Command};

use crate::{
    messages::Messages,
    scenarios::{Input, Scenario},
};

/// A write that blocks this long fails the trial.
const STUCK: Duration = Duration::from_secs(30);

/// The lines in one write, when there are many connections.
const TURN: u64 = 32;

#[derive(Default)]
pub struct Sent {
    pub count: u64,
    /// The time of each paced write, and `count` after it.
    pub writes: Vec<(Instant, u64)>,
}

pub fn send(scenario: &Scenario, port: u16, dir: &Path, time: Duration) -> Result<Sent> {
    let address = (Ipv4Addr::LOCALHOST, port);
    let connect = || {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(STUCK))?;
        stream.set_read_timeout(Some(STUCK)).map(|()| stream)
    };
    match scenario.from {
        Input::Tcp { connections } => {
            let streams = (0..connections).map(|_| connect()).collect::<io::Result<Vec<_>>>()?;
            let (mut turns, per_write) =
                (streams.iter().cycle(), if connections > 1 { TURN } else { 1 << 20 });
            pump(scenario, time, per_write, |lines| turns.next().map_or(Ok(()), |mut to| to.write_all(lines)))
        }
        Input::Udp => {
            let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            socket.connect(address)?;
            pump(scenario, time, 1, |line| socket.send(line.trim_ascii_end()).map(drop))
        }
        Input::Unix => {
            let socket = UnixDatagram::unbound()?;
            socket.connect(dir.join("in.sock"))?;
            socket.set_write_timeout(Some(STUCK))?;
            pump(scenario, time, 1, |line| socket.send(line.trim_ascii_end()).map(drop))
        }
        Input::Relp => send_relp(scenario, time, connect()?),
        Input::Backlog => {
            let mut stream = connect()?;
            let sent = pump(scenario, Duration::MAX, 1 << 20, |lines| stream.write_all(lines))?;
            // The close comes when all is in the queue.
            stream.shutdown(Shutdown::Write)?;
            io::copy(&mut stream, &mut io::sink())?;
            Ok(sent)
        }
        Input::Files(files) => write_files(scenario, files, &dir.join("logs")),
        Input::Firehose { .. } | Input::Gateway | Input::Rlp => {
            unreachable!("envelopes come from the fake platform")
        }
    }
}

fn pump(
    scenario: &Scenario,
    time: Duration,
    per_write: u64,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<Sent> {
    let (mut messages, mut writes, start) = (Messages::new(scenario.size), Vec::new(), Instant::now());
    while messages.count < scenario.most && start.elapsed() < time {
        let due =
            scenario.pace.map_or(u64::MAX, |pace| (start.elapsed().as_secs_f64() * pace as f64) as u64 + 1);
        match due.min(scenario.most) - messages.count {
            0 => sleep(Duration::from_millis(1)),
            due => {
                let now = scenario.pace.map(|_| Instant::now());
                write(messages.next(due.min(per_write)))?;
                writes.extend(now.map(|now| (now, messages.count)));
            }
        }
    }
    Ok(Sent { count: messages.count, writes })
}

/// A client with no window of its own.
fn send_relp(scenario: &Scenario, time: Duration, mut stream: TcpStream) -> Result<Sent> {
    let mut replies = stream.try_clone()?;
    let listener = spawn(move || io::copy(&mut replies, &mut io::sink()));
    let (mut frames, mut txnr) = (Vec::new(), 1);
    relp::write(&mut frames, txnr, Command::Open, relp::OFFERS.as_bytes());
    let sent = pump(scenario, time, 1 << 20, |lines| {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            txnr += 1;
            relp::write(&mut frames, txnr, Command::Syslog, &lines[start..end]);
            start = end + 1;
        }
        stream.write_all(&frames).map(|()| frames.clear())
    })?;
    stream.shutdown(Shutdown::Write)?;
    listener.join().map_err(|_| anyhow!("the reader of replies panicked"))??;
    Ok(sent)
}

fn write_files(scenario: &Scenario, files: usize, dir: &Path) -> Result<Sent> {
    let mut messages = Messages::new(scenario.size);
    for index in 0..files as u64 {
        let job = dir.join(format!("job-{}", index / 50));
        fs::create_dir_all(&job)?;
        let mut file = File::create(job.join(format!("{index}.log")))?;
        while let left @ 1.. = scenario.most * (index + 1) / files as u64 - messages.count {
            file.write_all(messages.next(left))?;
        }
    }
    // Writing them back would otherwise fall into the measurement.
    nix::unistd::syncfs(File::open(dir)?)?;
    Ok(Sent { count: messages.count, ..Sent::default() })
}
