//! The validated settings.

use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    filter::{FilterSettings, Pattern},
    format::FormatSettings,
};

#[derive(Debug, Clone)]
pub struct Settings {
    pub sources: Vec<Source>,
    /// A balanced group appears as one destination for each member; see [`Share`].
    pub destinations: Vec<Destination>,
    pub data_dir: PathBuf,
    /// Whether the user named `data_dir`, rather than leaving the default.
    pub data_dir_chosen: bool,
    pub queue: QueueSettings,
    /// A longer message is cut and counted.
    pub max_message_size: usize,
    /// The HOSTNAME of messages that bring none.
    pub hostname: String,
    /// How long a stop may spend delivering the backlog.
    pub drain_timeout: Duration,
    pub metrics: Option<SocketAddr>,
    pub webhooks: Vec<Webhook>,
    pub log: LogSettings,
    /// Things to say once at start.
    pub notes: Vec<String>,
}

/// How long a halted destination may take to hear the last outcomes and close its connection.
pub const WIND_DOWN: Duration = Duration::from_secs(2);

impl Settings {
    /// The part of a stop in which messages are still sent.
    pub fn delivery_time(&self) -> Duration {
        self.drain_timeout.saturating_sub(WIND_DOWN)
    }
}

/// Where alerts are posted.
#[derive(Debug, Clone, PartialEq)]
pub struct Webhook {
    /// Safe to show: no path and no query.
    pub name: String,
    pub format: WebhookFormat,
    pub http: Http,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WebhookFormat {
    Plain,
    Alertmanager,
    Slack,
}

/// The sidecar's own log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogSettings {
    pub level: log::LevelFilter,
    pub json: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct QueueSettings {
    /// Bytes on disk, for both classes together.
    pub size: u64,
    pub short_lived: Option<ShortLived>,
}

/// The class of messages that goes stale: kept in a smaller log that is never synced.
#[derive(Debug, Clone, PartialEq)]
pub struct ShortLived {
    /// The messages that this filter keeps are short-lived, beside those that come from a broker as such.
    pub select: Option<FilterSettings>,
    /// Its part of [`QueueSettings::size`].
    pub size: u64,
    pub expire_after: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    /// Safe to show: no secret and no query.
    pub name: String,
    pub kind: SourceKind,
    /// A manifest brought it, so it is skipped if its socket or port is another daemon's.
    pub implied: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SourceKind {
    UnixDatagram(PathBuf),
    UnixStream(PathBuf),
    Udp { address: Address, receive_buffer: usize },
    Tcp { address: Address, tls: Option<Tls> },
    Relp { address: Address, tls: Option<Tls> },
    Files(Files),
    Stdin,
    Firehose(Firehose),
    Amqp(Subscription),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Files {
    /// Absolute. `*` stays within a directory and `**` crosses them.
    pub glob: String,
    pub exclude: Vec<String>,
    pub app_name: AppName,
    /// Leave out what the files hold when this source first runs.
    pub skip_existing: bool,
    /// A line that matches belongs to the message before it.
    pub join: Option<Pattern>,
    /// Take only files that everyone, the user `syslog` or the group `vcap` may read.
    pub respect_permissions: bool,
}

/// The APP-NAME of a file's lines. Paths count from the last directory before the glob's first wildcard.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum AppName {
    #[default]
    Directory,
    /// The directory and the file's name.
    Path,
    Fixed(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Firehose {
    /// As the SDK's builder takes it, less the credentials and the TLS options.
    pub url: Url,
    /// The Reverse Log Proxy takes none. Otherwise `None` is only for `tail`, which then uses the `cf` CLI's login.
    pub login: Option<Login>,
    /// For a login at the Firehose's own address.
    pub uaa: Option<Url>,
    pub connections: Option<usize>,
    pub buffer_size: Option<usize>,
    /// Ask the Cloud Controller for the names that envelopes lack.
    pub names: bool,
    pub tls: Tls,
}

#[derive(Debug, Clone)]
pub enum Login {
    Token(SecretString),
    Client { id: String, secret: SecretString },
    User { name: String, password: SecretString },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Destination {
    /// Unique, and safe to show. The queue knows a backlog by it.
    pub name: String,
    /// The primary, then its fallbacks in order.
    pub endpoints: Vec<Endpoint>,
    pub filter: FilterSettings,
    pub share: Option<Share>,
    /// Messages a second.
    pub rate_limit: Option<u32>,
    /// Keep its backlog while it is down, even if that fills the queue for the others.
    pub wait: bool,
}

/// A member of a balanced group takes the messages whose source hashes to `index`. Its fallbacks are the other
/// members, starting with the next, and its name is `GROUP#INDEX/OF` with the index counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    /// From 0.
    pub index: u32,
    pub of: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// Safe to show: no secret and no query.
    pub name: String,
    pub transport: Transport,
    pub format: FormatSettings,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Transport {
    Tcp { address: Address, tls: Option<Tls>, framing: Framing },
    Udp { address: Address },
    Relp { address: Address, tls: Option<Tls> },
    Http(Http),
    Amqp(Publishing),
    Stdout,
}

/// How lines are told apart on a byte stream (RFC 6587).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// A line ends in LF; one inside it is escaped.
    Lf,
    /// A line is preceded by its length and a space.
    Octet,
}

#[derive(Debug, Clone)]
pub struct Http {
    /// `http` or `https`, with the query that is sent on and no user info. Secret, since a query may hold a key.
    pub url: SecretString,
    pub body: HttpBody,
    /// A URL's user info arrives here as `Authorization`.
    pub headers: Vec<(String, SecretString)>,
    pub tls: Tls,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HttpBody {
    /// One request for each line: Cloud Foundry's `https://` drain.
    Line,
    /// Many lines in a request: its `https-batch://` drain.
    Lines,
    /// Many lines of JSON in a request.
    JsonLines,
    /// The same as one array, for Solr.
    JsonArray,
}

/// A RabbitMQ cluster, and the exchange on it that joins collectors to workers.
#[derive(Debug, Clone)]
pub struct Broker {
    /// Tried in turn. There is at least one.
    pub nodes: Vec<Address>,
    pub tls: Option<Tls>,
    pub vhost: String,
    pub user: String,
    pub password: SecretString,
    pub exchange: String,
    /// Set where each source's order is to hold.
    pub partitions: Option<u16>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Publishing {
    pub broker: Broker,
    /// Groups whose queues are declared ahead of their first worker.
    pub groups: Vec<String>,
    /// How long the broker keeps a short-lived message.
    pub time_to_live: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Subscription {
    pub broker: Broker,
    pub group: String,
    /// This worker's part of the partitions.
    pub worker: Share,
    /// How long a stopping worker may keep its partitions while it delivers what it has taken from them.
    pub hand_over: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// TLS for either end of a connection.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tls {
    /// Replaces the system's roots. On a listener it makes client certificates required.
    pub ca: Option<Pem>,
    /// Our certificate chain and its key. A listener must have them.
    pub identity: Option<(Pem, Pem)>,
    /// Names, with wildcards, of which the peer's certificate must have one. Empty means the host that was dialled.
    pub peers: Vec<String>,
    /// SHA-1 or SHA-256 digests of the only certificates to accept, in place of all other checks.
    pub fingerprints: Vec<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct Pem {
    /// The file or the property that it came from, for errors.
    pub origin: String,
    pub text: SecretString,
}

// A reload restarts only what has changed, secrets included.

fn same(a: &SecretString, b: &SecretString) -> bool {
    a.expose_secret() == b.expose_secret()
}

impl PartialEq for Pem {
    fn eq(&self, other: &Self) -> bool {
        same(&self.text, &other.text)
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Token(a), Self::Token(b)) => same(a, b),
            (Self::Client { id, secret }, Self::Client { id: b, secret: c })
            | (Self::User { name: id, password: secret }, Self::User { name: b, password: c }) => {
                id == b && same(secret, c)
            }
            _ => false,
        }
    }
}

impl PartialEq for Broker {
    fn eq(&self, other: &Self) -> bool {
        let Self { nodes, tls, vhost, user, password, exchange, partitions } = self;
        (nodes, tls, vhost, user, exchange, partitions)
            == (&other.nodes, &other.tls, &other.vhost, &other.user, &other.exchange, &other.partitions)
            && same(password, &other.password)
    }
}

impl PartialEq for Http {
    fn eq(&self, other: &Self) -> bool {
        let Self { url, body, headers, tls } = self;
        (body, tls, headers.len()) == (&other.body, &other.tls, other.headers.len())
            && same(url, &other.url)
            && headers.iter().zip(&other.headers).all(|(a, b)| a.0 == b.0 && same(&a.1, &b.1))
    }
}
