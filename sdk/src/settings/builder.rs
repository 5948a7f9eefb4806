use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;

use super::{Plan, Selection, Selector};
use crate::auth::{Credentials, Grant, UaaClient};
use crate::net::TlsSettings;
use crate::{Error, Nozzle, Overflow, ProbeStep, reader};

/// Which of the platform's streams to read. The envelopes and alerts are the same on each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// The V1 Firehose, over WebSocket. The default.
    Firehose,
    /// The V2 RLP gateway, over server-sent events.
    #[cfg(feature = "gateway")]
    Gateway,
    /// The V2 Reverse Log Proxy at this `HOST:PORT`, over gRPC. It takes a
    /// [client certificate](Builder::client_certificate_pem) and no token.
    #[cfg(feature = "rlp")]
    Rlp(String),
}

/// The settings of a [`Nozzle`]. Mistakes are reported by [`check`](Self::check) and
/// [`connect`](Self::connect).
///
/// | URL | Stream |
/// |---|---|
/// | `https://api.SYSTEM-DOMAIN[?subscription=ID][&stream=gateway][&app=GUID]` | Found through the Cloud Controller |
/// | `wss://HOST/firehose/ID[?filter-type=logs]` | The Firehose |
/// | `wss://HOST/apps/GUID/stream` | One app |
/// | `https://HOST/v2/read?shard_id=ID[&log][&counter]…` | The gateway |
/// | `grpcs://HOST:PORT[?subscription=ID]` | The Reverse Log Proxy |
///
/// `http` and `ws` work too. `CLIENT:SECRET@` before the host gives client credentials. A builder call wins
/// over the URL.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    /// `None` stands for the `cf` CLI's target.
    pub(super) url: Option<String>,
    pub(super) subscription: Option<String>,
    pub(super) transport: Option<Transport>,
    pub(super) selection: Selection,
    pub(super) login: Login,
    pub(super) uaa: Option<String>,
    pub(super) tls: TlsSettings,
    pub(super) proxy: Option<String>,
    pub(super) tuning: Tuning,
}

#[derive(Clone)]
pub(super) enum Login {
    Given(Credentials),
    /// With the path of its `config.json`, unless that is the usual one.
    CfCli(Option<PathBuf>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub connections: usize,
    pub buffer_size: usize,
    pub overflow: Overflow,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_retries: Option<usize>,
    pub gateway_stream_timeout: Duration,
    pub lookup_names: bool,
    #[cfg(feature = "names")]
    pub name_cache_time: Duration,
}

impl Builder {
    pub(crate) fn new(url: Option<String>) -> Self {
        Self {
            url,
            subscription: None,
            transport: None,
            selection: Selection::default(),
            login: Login::Given(Credentials::None),
            uaa: None,
            tls: TlsSettings::default(),
            proxy: None,
            tuning: Tuning {
                connections: 1,
                buffer_size: 64 << 20,
                overflow: Overflow::default(),
                connect_timeout: Duration::from_secs(10),
                // Three of the platform's 15 s pings or heartbeats.
                idle_timeout: Duration::from_secs(45),
                max_retries: None,
                gateway_stream_timeout: Duration::from_secs(14 * 60),
                lookup_names: false,
                #[cfg(feature = "names")]
                name_cache_time: Duration::from_secs(5 * 60),
            },
        }
    }

    /// A builder for the foundation that the `cf` CLI targets, with [its login](Self::cf_cli).
    pub fn from_cf_cli() -> Self {
        Self::new(None).cf_cli()
    }

    /// The subscription id (V2's shard id). Connections with one id and one selection share the stream.
    pub fn subscription(mut self, id: impl Into<String>) -> Self {
        self.subscription = Some(id.into());
        self
    }

    /// Which stream to read.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.transport = Some(transport);
        self
    }

    /// Asks for these envelopes; call it again for more. Without a call, the nozzle gets everything.
    ///
    /// The platform reports its drops in counters, so a nozzle that selects none does not hear of them.
    pub fn select(mut self, selector: Selector) -> Self {
        self.selection.selectors.push(selector);
        self
    }

    /// Reads one app's stream. This needs no subscription id, and no scope but access to the app.
    ///
    /// V1 leaves out the app's counters and gauges, apart from its container metrics.
    pub fn app(mut self, guid: impl Into<String>) -> Self {
        self.selection.app = Some(guid.into());
        self
    }

    /// Keeps only the envelopes of this source; call it again for more.
    pub fn source_id(mut self, id: impl Into<String>) -> Self {
        self.selection.source_ids.push(id.into());
        self
    }

    /// On V2, keeps each counter or gauge on one instance. Give every instance a name of its own.
    pub fn deterministic_name(mut self, name: impl Into<String>) -> Self {
        self.selection.deterministic_name = Some(name.into());
        self
    }

    fn credentials(mut self, credentials: Credentials) -> Self {
        self.login = Login::Given(credentials);
        self
    }

    /// Logs in as a UAA client, which needs the authority `doppler.firehose`.
    pub fn client_credentials(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials(Credentials::uaa(UaaClient::new(id.into(), secret.into()), Grant::ClientCredentials))
    }

    /// Logs in as a user, through the client `cf`.
    pub fn password(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let grant = Grant::Password { user: user.into(), password: password.into().into() };
        self.credentials(Credentials::uaa(UaaClient::cf(), grant))
    }

    /// Logs in with a refresh token of the client `cf`. It ends when that token expires.
    pub fn refresh_token(self, token: impl Into<String>) -> Self {
        self.credentials(Credentials::uaa(UaaClient::cf(), Grant::Refresh(token.into().into())))
    }

    /// Uses a fixed token, with or without `bearer `. It cannot be renewed, so a reconnect after its
    /// expiry is refused.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.credentials(Credentials::Fixed(token.into().into()))
    }

    /// Gets tokens from `source`: once at the start, and again when the last one has expired or is refused.
    ///
    /// It runs on a thread of its own inside a tokio runtime, so it may be slow and may block.
    ///
    /// ```
    /// # let builder = nozzle_sdk::Nozzle::builder("wss://doppler.sys.example.com/firehose/my-nozzle");
    /// let builder = builder.token_source(|| async { std::fs::read_to_string("/run/secrets/token") });
    /// ```
    pub fn token_source<F, E>(self, source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + 'static,
        E: fmt::Display,
    {
        self.credentials(Credentials::Source(Arc::new(move || {
            let token = source();
            Box::pin(async { token.await.map_err(|error| error.to_string()) })
        })))
    }

    /// Uses the login in `$CF_HOME/.cf/config.json`, or `~/.cf/config.json`. It is sent only to the
    /// foundation that it is for, and certificates are verified even after `--skip-ssl-validation`.
    pub fn cf_cli(mut self) -> Self {
        self.login = Login::CfCli(None);
        self
    }

    /// As [`cf_cli`](Self::cf_cli), from this `config.json`.
    pub fn cf_cli_config(mut self, path: impl Into<PathBuf>) -> Self {
        self.login = Login::CfCli(Some(path.into()));
        self
    }

    /// UAA's address, for when the URL is not the Cloud Controller's.
    pub fn uaa(mut self, url: impl Into<String>) -> Self {
        self.uaa = Some(url.into());
        self
    }

    /// Trusts these CA certificates as well as the system's.
    pub fn ca_pem(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.ca_pems.push(pem.into());
        self
    }

    /// Presents this certificate chain to servers that ask for one, as the RLP does.
    pub fn client_certificate_pem(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.tls.identity = Some((chain.into(), key.into()));
        self
    }

    /// Uses this TLS configuration instead of building one. The SDK sets its ALPN protocols.
    pub fn tls_config(mut self, config: impl Into<Arc<ClientConfig>>) -> Self {
        self.tls.config = Some(config.into());
        self
    }

    /// Connects through this HTTP proxy. The default follows `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`,
    /// except to loopback addresses.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// Opens this many connections on the subscription, into one buffer; 1 by default. Each has its own
    /// queue on the platform, and the others carry on while one reconnects.
    pub fn connections(mut self, count: usize) -> Self {
        self.tuning.connections = count;
        self
    }

    /// The memory for envelopes that wait for the handler, in bytes; 64 MiB by default.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.tuning.buffer_size = bytes;
        self
    }

    /// What a full buffer drops; the newest by default.
    pub fn overflow(mut self, policy: Overflow) -> Self {
        self.tuning.overflow = policy;
        self
    }

    /// The time allowed for each of discovery, login and connecting; 10 s by default.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.tuning.connect_timeout = timeout;
        self
    }

    /// Reconnects when the server has sent nothing, not even a ping, for this long; 45 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.tuning.idle_timeout = timeout;
        self
    }

    /// Ends the nozzle with an error after this many reconnects in a row have failed. By default it never
    /// gives up.
    pub fn max_retries(mut self, count: usize) -> Self {
        self.tuning.max_retries = Some(count);
        self
    }

    /// How long the gateway keeps a stream open; 14 minutes by default, as on the platform. The next stream
    /// is opened just before. A shorter time is learnt from the gateway's first close.
    #[cfg(feature = "gateway")]
    pub fn gateway_stream_timeout(mut self, timeout: Duration) -> Self {
        self.tuning.gateway_stream_timeout = timeout;
        self
    }

    /// Asks the Cloud Controller for the names that an app's envelopes lack, and adds them as the tags
    /// `app_name`, `space_name`, `space_id`, `organization_name` and `organization_id`.
    ///
    /// No envelope waits for an answer, so an app's first ones stay unnamed. The login needs a scope such as
    /// `cloud_controller.admin_read_only`.
    #[cfg(feature = "names")]
    pub fn lookup_names(mut self, enabled: bool) -> Self {
        self.tuning.lookup_names = enabled;
        self
    }

    /// How long a name is used before it is looked up again; 5 minutes by default. An app that was not
    /// found is asked for again after a tenth of that.
    #[cfg(feature = "names")]
    pub fn name_cache_time(mut self, time: Duration) -> Self {
        self.tuning.name_cache_time = time;
        self
    }

    /// Finds the mistakes in the settings that show without a network.
    pub fn check(&self) -> Result<(), Error> {
        Plan::new(self).map(drop)
    }

    /// Logs in and opens the stream. A failure here is returned at once; later ones are retried, with an
    /// alert.
    pub async fn connect(self) -> Result<Nozzle, Error> {
        reader::start(Plan::new(&self)?).await
    }

    /// Tries discovery, login, scope and connection in turn, and stops at the first step that fails. It
    /// connects under a subscription id of its own, so it takes nothing from a running nozzle.
    pub async fn probe(&self) -> Vec<ProbeStep> {
        reader::probe(Plan::new(self)).await
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every URL may hold a password.
        f.debug_struct("Builder")
            .field("subscription", &self.subscription)
            .field("transport", &self.transport)
            .field("selection", &self.selection)
            .field("tuning", &self.tuning)
            .finish_non_exhaustive()
    }
}
