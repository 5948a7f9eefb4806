//! Sockets and TLS, shared by sources and destinations.

pub mod amqp;
pub mod connect;
pub mod kernel;
pub mod tls;

use std::{io, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

/// A TCP connection, plain or in TLS.
pub type Stream = tokio_util::either::Either<TcpStream, Box<tokio_rustls::TlsStream<TcpStream>>>;

/// The socket under any TLS.
pub fn socket(stream: &Stream) -> &TcpStream {
    match stream {
        Stream::Left(plain) => plain,
        Stream::Right(secured) => secured.get_ref().0,
    }
}

/// Notices a vanished peer of an idle connection within 30 s, and keeps firewalls from forgetting it.
pub fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(15)).with_interval(Duration::from_secs(5));
    SockRef::from(socket).set_tcp_keepalive(&probes.with_retries(3))
}

/// Puts a TLS failure, wherever it is in the chain of causes, into an operator's words.
pub fn explained(error: anyhow::Error) -> anyhow::Error {
    tls::explain(error.as_ref()).map_or(error, anyhow::Error::msg)
}
