//! One datagram for each line (RFC 5426). A closed port is the only failure that UDP can report.

use std::{
    io::{self, IoSlice},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::AsRawFd,
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use nix::sys::socket::{MsgFlags, MultiHeaders, sendmmsg};
use tokio::{io::Interest, net::UdpSocket};

use super::{Cause, Failure, Link, Outcome};
use crate::{format::Lines, net::connect::resolve, settings::Address};

/// The most that a datagram carries over IPv4.
pub const LONGEST: usize = 65_507;

const PER_CALL: usize = 256;

/// Time for "port unreachable" to come back.
const DOUBT: Duration = Duration::from_millis(300);

pub struct Udp {
    socket: UdpSocket,
    lines: Lines,
    sent: usize,
    /// `sendmmsg` swallows an error that follows a success, so after a short count one line goes alone.
    wary: bool,
}

impl Udp {
    /// Without a handshake there is no telling which address listens, so each `attempt` takes the next.
    pub async fn connect(address: &Address, attempt: usize) -> Result<Self> {
        let mut addresses = resolve(address).await?;
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let address = addresses[attempt % addresses.len()];
        let any = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
        socket.connect(address).await.with_context(|| format!("cannot send to {address}"))?;
        Ok(Self { socket, lines: Lines::default(), sent: 0, wary: true })
    }

    async fn send_some(&mut self) -> io::Result<usize> {
        let lines = self.lines.iter().skip(self.sent).take(if self.wary { 1 } else { PER_CALL });
        let datagrams: Vec<_> = lines.map(|line| [IoSlice::new(line)]).collect();
        let (descriptor, offered) = (self.socket.as_raw_fd(), datagrams.len());
        let send = || {
            let mut headers = MultiHeaders::<()>::preallocate(offered, None);
            Ok(sendmmsg(descriptor, &mut headers, &datagrams, vec![None; offered], [], MsgFlags::empty())?
                .count())
        };
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        self.wary = sent < offered;
        self.socket.take_error()?.map_or(Ok(sent), Err)
    }
}

impl Link for Udp {
    fn has_room(&self) -> bool {
        self.sent == self.lines.len()
    }

    fn submit(&mut self, lines: &Lines) {
        self.lines.clear();
        lines.iter().for_each(|line| self.lines.push_with(|out| out.extend_from_slice(line)));
        self.sent = 0;
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async {
            if self.has_room() {
                let error = self.socket.ready(Interest::ERROR).await.and_then(|_| self.socket.take_error());
                return Err(Cause::DOWN
                    .because(error.ok().flatten().unwrap_or(io::ErrorKind::ConnectionRefused.into())));
            }
            match self.send_some().await {
                Ok(sent) => {
                    self.sent += sent;
                    Ok(Outcome::Accepted(sent))
                }
                Err(error) if error.raw_os_error() == Some(nix::libc::EMSGSIZE) => {
                    self.sent += 1;
                    Ok(Outcome::Refused { lines: 1, why: "it is too long for a datagram".into() })
                }
                Err(error) => Err(Cause::DOWN.because(error)),
            }
        })
    }

    fn doubt(&self) -> Option<Duration> {
        Some(DOUBT)
    }
}
