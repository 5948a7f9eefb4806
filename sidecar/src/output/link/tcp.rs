//! Syslog over TCP or TLS. The peer acknowledges nothing, so the way that a connection ends is the only evidence.

use std::{pin::Pin, time::Duration};

use anyhow::{anyhow, ensure};
use futures_util::future::BoxFuture;
use tokio::{
    io::AsyncWriteExt,
    time::{Sleep, sleep},
};

use super::{
    Cause, Failure, Link, Outcome,
    duplex::{Duplex, Event},
};
use crate::{
    format::Lines,
    net::{self, Stream, kernel},
    settings::Framing,
    wire::framing,
};

/// A peer that stops reading for this long and then dies can lose what its kernel had taken.
const DOUBT: Duration = Duration::from_secs(60);

/// A peer that closes with data unread sends a reset, which may trail its goodbye by this much.
const RESET_GRACE: Duration = Duration::from_millis(100);

pub struct Tcp {
    duplex: Duplex,
    framing: Framing,
    lines: usize,
    /// Runs once the peer has closed its side.
    ended: Option<Pin<Box<Sleep>>>,
}

impl Tcp {
    pub fn new(stream: Stream, framing: Framing) -> Self {
        Self { duplex: Duplex::new(stream, 1024), framing, lines: 0, ended: None }
    }

    /// After the peer's end of stream: a close with no reset, and nothing on its way, means that it read everything.
    fn peer_read_everything(&self, own_goodbye: u64) -> bool {
        let socket = net::socket(&self.duplex.stream);
        matches!(socket.take_error(), Ok(None)) && kernel::unacknowledged(socket) <= own_goodbye
    }
}

/// A server of another protocol reads our lines, complains and closes, which would otherwise pass for delivery.
fn check_protocol(said: &[u8]) -> anyhow::Result<()> {
    ensure!(!said.starts_with(b"\x15\x03"), "the peer expects TLS; use tls://");
    ensure!(!said.starts_with(b"HTTP/"), "the peer speaks HTTP; use http:// or https://");
    ensure!(!said.starts_with(b"0 serverclose"), "the peer speaks RELP; use relp://");
    Ok(())
}

impl Link for Tcp {
    fn has_room(&self) -> bool {
        self.lines == 0 && self.ended.is_none()
    }

    fn submit(&mut self, lines: &Lines) {
        let out = &mut self.duplex.outgoing;
        match self.framing {
            Framing::Lf => lines.iter().for_each(|line| framing::write_lf(out, line)),
            Framing::Octet => lines.iter().for_each(|line| framing::write_counted(out, line)),
        }
        self.lines = lines.len();
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async {
            loop {
                if let Some(grace) = &mut self.ended {
                    grace.await;
                    return Err(match self.peer_read_everything(0) {
                        true => Cause::Closed.because(anyhow!("the peer closed the connection")),
                        false => {
                            Cause::Broke.because(anyhow!("the peer closed the connection with data unread"))
                        }
                    });
                }
                match self.duplex.next().await.map_err(|error| Cause::Broke.because(error))? {
                    Event::Flushed => return Ok(Outcome::Accepted(std::mem::take(&mut self.lines))),
                    Event::Read([]) => self.ended = Some(Box::pin(sleep(RESET_GRACE))),
                    Event::Read(said) => check_protocol(said).map_err(|error| Cause::DOWN.because(error))?,
                }
            }
        })
    }

    fn close(&mut self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async {
            self.duplex.stream.shutdown().await?;
            loop {
                match self.duplex.next().await? {
                    Event::Read([]) => break,
                    Event::Read(said) => check_protocol(said)?,
                    Event::Flushed => {}
                }
            }
            // Our FIN counts as a byte, and may have crossed the peer's.
            ensure!(self.peer_read_everything(1), "the peer closed the connection with data unread");
            Ok(())
        })
    }

    fn doubt(&self) -> Option<Duration> {
        Some(DOUBT)
    }

    fn written(&self) -> u64 {
        self.duplex.written
    }

    fn arrived(&self) -> u64 {
        self.duplex.written.saturating_sub(kernel::unacknowledged(net::socket(&self.duplex.stream)))
    }
}
