//! What a transport must do: connect, take lines, and say in order what became of them.

mod amqp;
mod duplex;
pub mod http;
pub mod relp;
mod stdout;
mod tcp;
mod udp;

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::BoxFuture;

use crate::{
    format::Lines,
    net::connect::Dialer,
    settings::{Address, Framing, Transport},
};

/// One open connection.
pub trait Link: Send {
    /// Whether [`Self::submit`] may be called now.
    fn has_room(&self) -> bool;

    /// Takes lines to send, without waiting.
    fn submit(&mut self, lines: &Lines);

    /// Sends, and returns when lines have an outcome or there is room again. While idle it watches for a close.
    /// Cancelling it loses nothing.
    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>>;

    /// Ends the connection politely. Success means that the peer has read all that was accepted.
    fn close(&mut self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// For a transport without acknowledgements: how long an accepted line may yet turn out to be lost.
    fn doubt(&self) -> Option<Duration> {
        None
    }

    /// Whether a new connection might help when this one is stuck.
    fn can_time_out(&self) -> bool {
        true
    }

    /// Bytes written since the connection opened, where they can be followed.
    fn written(&self) -> u64 {
        0
    }

    /// How many of those the peer's kernel has acknowledged. This costs a system call.
    fn arrived(&self) -> u64 {
        0
    }
}

/// What became of the oldest lines that had no outcome yet.
#[derive(Debug)]
pub enum Outcome {
    Accepted(usize),
    /// The peer objects to at least one of them.
    Refused {
        lines: usize,
        why: String,
    },
}

/// The end of a connection.
#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    pub error: anyhow::Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The peer closed it after reading everything.
    Closed,
    /// It broke, perhaps over a message.
    Broke,
    /// The peer is unavailable, whatever it is sent.
    Down { retry_after: Option<Duration> },
    /// No retry can help.
    Fatal,
}

impl Cause {
    pub const DOWN: Self = Self::Down { retry_after: None };

    pub fn because(self, error: impl Into<anyhow::Error>) -> Failure {
        Failure { cause: self, error: error.into() }
    }
}

/// Opens links to one endpoint.
pub enum Connector {
    Tcp(Dialer, Framing),
    Udp { address: Address, attempts: AtomicUsize },
    Relp(Dialer),
    Http(http::Client),
    Amqp(std::sync::Arc<amqp::Client>),
    Stdout,
}

impl Connector {
    pub fn new(transport: &Transport) -> anyhow::Result<Self> {
        Ok(match transport {
            Transport::Tcp { address, tls, framing } => {
                Self::Tcp(Dialer::new(address, tls.as_ref())?, *framing)
            }
            Transport::Udp { address } => {
                Self::Udp { address: address.clone(), attempts: AtomicUsize::new(0) }
            }
            Transport::Relp { address, tls } => Self::Relp(Dialer::new(address, tls.as_ref())?),
            Transport::Http(settings) => Self::Http(http::Client::new(settings)?),
            Transport::Amqp(settings) => Self::Amqp(amqp::Client::new(settings)?.into()),
            Transport::Stdout => Self::Stdout,
        })
    }

    pub async fn connect(&self) -> anyhow::Result<Box<dyn Link>> {
        Ok(match self {
            Self::Tcp(dialer, framing) => Box::new(tcp::Tcp::new(dialer.dial().await?, *framing)),
            Self::Udp { address, attempts } => {
                Box::new(udp::Udp::connect(address, attempts.fetch_add(1, Relaxed)).await?)
            }
            Self::Relp(dialer) => Box::new(relp::Relp::open(dialer.dial().await?).await?),
            Self::Http(client) => Box::new(client.link()),
            Self::Amqp(client) => Box::new(amqp::Publisher::open(client.clone()).await?),
            Self::Stdout => Box::new(stdout::Stdout::new()),
        })
    }

    /// Whether a peer that falls behind can slow the sending, rather than lose lines.
    pub fn has_flow_control(&self) -> bool {
        !matches!(self, Self::Udp { .. })
    }

    /// The longest line that the transport can carry.
    pub fn longest_line(&self) -> Option<usize> {
        matches!(self, Self::Udp { .. }).then_some(udp::LONGEST)
    }
}
