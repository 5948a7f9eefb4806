//! lapin takes its socket type from a reactor. This one names ours, so that AMQP dials and checks certificates as
//! every other transport does.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_util::{AsyncRead, AsyncWrite, Stream};
use tokio_util::compat::Compat;

#[derive(Debug, Clone)]
pub struct Dialled(Tokio);

pub fn runtime() -> Runtime<RuntimeParts<Tokio, Dialled>> {
    Runtime::new(RuntimeParts::new(Tokio::current(), Dialled(Tokio::current())))
}

impl Reactor for Dialled {
    type TcpStream = Compat<crate::net::Stream>;
    type Sleep = tokio::time::Sleep;

    fn sleep(&self, time: Duration) -> Self::Sleep {
        self.0.sleep(time)
    }

    fn interval(&self, time: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(time)
    }

    /// Not called: lapin is handed an open connection.
    fn register<H>(&self, _: H) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Self::TcpStream, _>(ErrorKind::Unsupported.into())
    }

    /// Nor is this.
    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        std::future::ready(Err(ErrorKind::Unsupported.into()))
    }
}
