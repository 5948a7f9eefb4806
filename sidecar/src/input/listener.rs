//! Accepts stream connections: TCP, TLS and unix.

use std::{
    io::{self, ErrorKind},
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result};
use futures_util::FutureExt;
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    task::JoinSet,
    time::{interval, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{Context, inherited, relp, stream, unix_socket};
use crate::{
    meter::Pulse,
    net::{self, tls},
    settings::{Address, Tls},
};

/// For each listener. One more is closed at once.
const MOST_CONNECTIONS: usize = 10_000;

const BACKLOG: i32 = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy)]
pub enum Protocol {
    Syslog,
    Relp,
}

pub enum Listener {
    Tcp(TcpListener, Option<TlsAcceptor>),
    Unix { listener: UnixListener, _file: Option<unix_socket::SocketFile> },
}

enum Connection {
    Tcp(TcpStream, SocketAddr, Option<TlsAcceptor>),
    Unix(UnixStream),
}

/// Binds the name's first address, IPv4 before IPv6, and says so in the log.
pub fn bind(address: &Address, kind: Type, context: &Context) -> io::Result<Socket> {
    let mut addresses: Vec<_> = (address.host.as_str(), address.port).to_socket_addrs()?.collect();
    if let Some(socket) = inherited::at_address(&addresses, kind)? {
        log::info!("listening on {}, with the socket from systemd", context.name);
        return Ok(socket);
    }
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let address = *addresses.first().ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    // On UDP this would let two daemons share the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.bind(&address.into())?;
    if kind == Type::STREAM {
        socket.listen(BACKLOG)?;
    }
    let port = socket.local_addr()?.as_socket().map_or(0, |bound| bound.port());
    let chosen = if address.port() == 0 { format!(", port {port}") } else { String::new() };
    log::info!("listening on {}{chosen}", context.name);
    Ok(socket)
}

/// A sender's address as a message's label: empty for this machine.
pub fn label(sender: IpAddr) -> String {
    let sender = sender.to_canonical();
    if sender.is_loopback() { String::new() } else { sender.to_string() }
}

impl Listener {
    pub fn tcp(address: &Address, tls: Option<&Tls>, context: &Context) -> Result<Self> {
        let acceptor = tls.map(tls::server_config).transpose()?.map(|config| Arc::new(config).into());
        let socket = bind(address, Type::STREAM, context)?;
        socket.set_nonblocking(true)?;
        Ok(Self::Tcp(TcpListener::from_std(socket.into())?, acceptor))
    }

    pub fn unix(path: &Path, context: &Context) -> Result<Self> {
        let (socket, _file) = unix_socket::bind(path, Type::STREAM)?;
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        log::info!("listening on {}", context.name);
        Ok(Self::Unix { listener: UnixListener::from_std(socket.into())?, _file })
    }

    pub async fn run(self, protocol: Protocol, context: Context) -> Result<()> {
        let (context, mut connections) = (Arc::new(context), JoinSet::new());
        let mut beats = interval(Pulse::EVERY);
        loop {
            context.intake.meter().pulse.beat();
            context.intake.meter().set_connections(connections.len());
            let accepted = tokio::select! {
                _ = beats.tick() => continue,
                () = context.stop.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.accept() => accepted,
            };
            match accepted {
                Ok(_) if connections.len() >= MOST_CONNECTIONS => {
                    log::warn!("{} refuses a connection: it has {MOST_CONNECTIONS} already", context.name);
                }
                Ok(connection) => drop(connections.spawn(connection.serve(protocol, Arc::clone(&context)))),
                Err(error) => {
                    log::warn!("{} cannot accept a connection: {error}", context.name);
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        // Senders that the kernel has let in may have written already.
        while let Some(Ok(connection)) = tokio::task::unconstrained(self.accept()).now_or_never() {
            connections.spawn(connection.serve(protocol, Arc::clone(&context)));
        }
        drop(self);
        while connections.join_next().await.is_some() {}
        Ok(())
    }

    async fn accept(&self) -> io::Result<Connection> {
        match self {
            Self::Tcp(listener, tls) => {
                listener.accept().await.map(|(s, peer)| Connection::Tcp(s, peer, tls.clone()))
            }
            Self::Unix { listener, .. } => {
                listener.accept().await.map(|(stream, _)| Connection::Unix(stream))
            }
        }
    }
}

impl Connection {
    async fn serve(self, protocol: Protocol, context: Arc<Context>) {
        let (peer, result) = match self {
            Self::Unix(stream) => ("a local sender".to_owned(), protocol.serve(stream, "", &context).await),
            Self::Tcp(socket, peer, tls) => {
                let tls = context.renewed_tls.borrow().clone().or(tls);
                (peer.to_string(), serve_tcp(socket, peer, tls, protocol, &context).await)
            }
        };
        let Err(error) = result else { return };
        // Health checks end like this all day.
        let is_routine =
            |e: &io::Error| matches!(e.kind(), ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof);
        let level =
            if error.downcast_ref().is_some_and(is_routine) { log::Level::Debug } else { log::Level::Warn };
        log::log!(level, "{} dropped the connection from {peer}: {:#}", context.name, net::explained(error));
    }
}

async fn serve_tcp(
    socket: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    protocol: Protocol,
    context: &Context,
) -> Result<()> {
    net::keep_alive(&socket)?;
    socket.set_nodelay(true)?;
    let label = label(peer.ip());
    let Some(acceptor) = tls else { return protocol.serve(socket, &label, context).await };
    let handshake = Box::pin(timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)));
    let Some(secured) = context.stop.run_until_cancelled(handshake).await else { return Ok(()) };
    protocol.serve(Box::new(secured.context("no TLS handshake in time")??), &label, context).await
}

impl Protocol {
    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        label: &str,
        context: &Context,
    ) -> Result<()> {
        match self {
            Self::Syslog => Ok(stream::syslog(stream, label, context).await?),
            Self::Relp => relp::serve(stream, label, context).await,
        }
    }
}
