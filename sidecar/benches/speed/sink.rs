//! Aggregators on loopback that only count.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket},
    sync::{Arc, mpsc},
    thread::{sleep, spawn},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt};
use nozzle_sidecar::wire::relp::{Decoder, Session};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{scenarios::Output, tally::Tally};

const BUFFER: usize = 1 << 20;
const UDP_BUFFER: usize = 64 << 20;

/// A connection that fails ends its thread, and what it should have brought shows as lost.
pub fn listen(output: Output, port: u16, tls: &Arc<ServerConfig>, tally: Tally) -> Result<()> {
    if output == Output::Udp {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
        setsockopt(&socket, sockopt::RcvBufForce, &UDP_BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &UDP_BUFFER))?;
        socket.set_nonblocking(true)?;
        spawn(move || datagrams(&socket, &tally));
        return Ok(());
    }
    let (listener, tls) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, Arc::clone(tls));
    spawn(move || -> Result<()> {
        let (stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        match output {
            Output::Tls => lines(StreamOwned::new(ServerConnection::new(tls)?, stream), &tally),
            Output::Relp { round_trip } => relp(stream, round_trip, &tally),
            Output::Http => http(&stream, &tally),
            _ => lines(stream, &tally),
        }
    });
    Ok(())
}

pub fn lines(mut stream: impl Read, tally: &Tally) -> Result<()> {
    let (mut buffer, mut held) = (vec![0; BUFFER], 0);
    while let size @ 1.. = stream.read(&mut buffer[held..])? {
        let filled = held + size;
        let whole = memchr::memrchr(b'\n', &buffer[..filled]).map_or(0, |end| end + 1);
        let mut counts = tally.lock();
        counts.count(&buffer[..whole]);
        counts.end_read();
        buffer.copy_within(whole..filled, 0);
        held = filled - whole;
    }
    Ok(())
}

/// Polls, so that the sender does not pay for waking it.
fn datagrams(socket: &UdpSocket, tally: &Tally) {
    let mut buffer = vec![0; BUFFER];
    while !tally.is_abandoned() {
        while let Ok(size) = socket.recv(&mut buffer) {
            let mut counts = tally.lock();
            counts.count(&buffer[..size]);
            counts.end_read();
        }
        sleep(Duration::from_micros(500));
    }
}

/// Holds each answer back for `round_trip`.
fn relp(mut stream: TcpStream, round_trip: Duration, tally: &Tally) -> Result<()> {
    let (answers, waiting) = mpsc::channel::<(Instant, Vec<u8>)>();
    let mut writer = stream.try_clone()?;
    spawn(move || {
        waiting.iter().try_for_each(|(read_at, replies)| {
            sleep(round_trip.saturating_sub(read_at.elapsed()));
            writer.write_all(&replies)
        })
    });
    let (mut buffer, mut decoder, mut session) = (vec![0; BUFFER], Decoder::new(BUFFER), Session::default());
    while let size @ 1.. = stream.read(&mut buffer)? {
        let (mut replies, mut counts) = (Vec::new(), tally.lock());
        decoder.feed(&buffer[..size], |txnr, command, frame| {
            if session.answer(txnr, command, frame.bytes, &mut replies)? {
                counts.count(frame.bytes);
            }
            Ok(())
        })?;
        counts.end_read();
        answers.send((Instant::now(), replies))?;
    }
    Ok(())
}

fn http(mut stream: &TcpStream, tally: &Tally) -> Result<()> {
    let (mut reader, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        } else if line == "\r\n" {
            lines(reader.by_ref().take(length), tally)?;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
        }
        line.clear();
    }
    Ok(())
}
