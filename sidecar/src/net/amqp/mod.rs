//! Connections to RabbitMQ, for collectors and workers alike.

mod reactor;
pub mod topology;

use std::{
    io,
    net::Shutdown,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use lapin::{
    AsyncTcpStream, Connection, ConnectionProperties, ErrorKind,
    uri::{AMQPUri, AMQPUserInfo},
};
use secrecy::ExposeSecret;
use socket2::{SockRef, Socket};
use tokio::time::timeout;
use tokio_util::compat::TokioAsyncReadCompatExt;

use super::connect::Dialer;
use crate::settings::Broker;

/// Seconds. A node that is silent for twice this long is given up.
const HEARTBEAT: u16 = 10;

/// For one node to take the connection and the login, when it is the only one and when there are others to try.
const PATIENCE: Duration = Duration::from_secs(9);
const PATIENCE_AMONG_OTHERS: Duration = Duration::from_secs(3);

pub const REPLY_SUCCESS: u16 = 200;

pub struct Cluster {
    pub settings: Broker,
    dialers: Vec<Dialer>,
    /// Moves on with every attempt, so that a node which fails in any way is not the next one tried.
    attempts: AtomicUsize,
}

pub struct Session {
    pub connection: Connection,
    _socket: HangUp,
}

/// lapin closes a dropped connection politely, which never ends while the broker is not reading.
struct HangUp(Socket);

impl Drop for HangUp {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Cluster {
    pub fn new(settings: &Broker) -> Result<Self> {
        let dialers = settings.nodes.iter().map(|node| Dialer::new(node, settings.tls.as_ref()));
        Ok(Self { dialers: dialers.collect::<Result<_>>()?, settings: settings.clone(), attempts: 0.into() })
    }

    /// Logs in to the first node that answers. `role` is shown in the broker's list of connections.
    pub async fn connect(&self, role: &str) -> Result<Session> {
        let patience = if self.dialers.len() > 1 { PATIENCE_AMONG_OTHERS } else { PATIENCE };
        let mut failures = Vec::new();
        for _ in &self.dialers {
            let node = self.attempts.fetch_add(1, Relaxed) % self.dialers.len();
            let late = |_| anyhow!("{} did not answer within {patience:?}", self.settings.nodes[node]);
            match timeout(patience, self.log_in(node, role)).await.map_err(late).flatten() {
                Ok(session) => return Ok(session),
                Err(error) => failures.push(format!("{:#}", super::explained(error))),
            }
        }
        Err(anyhow!(failures.join("; ")))
    }

    async fn log_in(&self, node: usize, role: &str) -> Result<Session> {
        let Broker { nodes, vhost, user, password, .. } = &self.settings;
        let stream = self.dialers[node].dial().await?;
        let socket = HangUp(SockRef::from(super::socket(&stream)).try_clone()?);
        let mut uri = AMQPUri { vhost: vhost.clone(), ..AMQPUri::default() };
        uri.authority.userinfo =
            AMQPUserInfo { username: user.clone(), password: password.expose_secret().into() };
        uri.query.heartbeat = Some(HEARTBEAT);
        let stream = Mutex::new(Some(stream));
        let hand_over = async move |_, _| {
            let stream = stream.lock().ok().and_then(|mut stream| stream.take());
            Ok(AsyncTcpStream::Plain(stream.ok_or(io::Error::from(io::ErrorKind::NotConnected))?.compat()))
        };
        let name = format!("nozzle-sidecar {role}");
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let connection = Connection::connector(uri, reactor::runtime(), hand_over, properties).await;
        let connection = connection.map_err(explain).with_context(|| {
            format!(
                "cannot log in to {} (check the user, the password, the vhost, and amqp or amqps)",
                nodes[node]
            )
        })?;
        Ok(Session { connection, _socket: socket })
    }
}

impl Session {
    /// How the goodbye goes does not matter: what is not confirmed or acknowledged comes again.
    pub async fn close(&self) {
        let _ = self.connection.close(REPLY_SUCCESS, "stopping".into()).await;
    }
}

/// The broker's own words, or the socket's, without lapin's wrapping.
pub fn explain(error: lapin::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => anyhow!("the broker says {}", refusal.get_message()),
        ErrorKind::IOError(cause) => {
            anyhow!(super::tls::explain(&**cause).unwrap_or_else(|| format!("the connection broke: {cause}")))
        }
        _ => anyhow!("{error}"),
    }
}
