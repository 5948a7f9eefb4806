use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::sync::{oneshot, watch};

use super::api::{Api, App};
use super::doppler::{Doppler, Ending};
use super::{Sample, server, signals};
use crate::{Builder, Encoding, Envelope, Nozzle, lock};

/// How a [`Platform`] behaves. The times default to the real platform's.
#[derive(Clone, Debug)]
pub struct Behavior {
    /// The port on 127.0.0.1; a free one by default.
    pub port: u16,
    /// Serves TLS with this configuration, whose certificate must name `127.0.0.1`.
    pub tls: Option<Arc<ServerConfig>>,
    /// The Firehose closes with 1008 when a ping goes unanswered for this long, and pings at half of it.
    pub pong_deadline: Duration,
    /// The Firehose cuts off a reader that holds up a write for this long.
    pub write_deadline: Duration,
    /// How many envelopes may wait for one connection; the rest are dropped, and reported in Doppler's or
    /// the RLP's counter. The real Firehose holds about 2,000. The default is a million, so that a test can push
    /// in a loop.
    pub backlog: usize,
    /// The gateway ends each stream after this long.
    pub stream_timeout: Duration,
    /// How long an access token is good for.
    pub token_lifetime: Duration,
    /// The scopes of every token.
    pub scopes: Vec<String>,
    /// The links of the root document to set otherwise, or to `null`.
    pub links: Vec<(String, Option<String>)>,
    /// Envelopes that every connection gets over and over, as fast as it reads; for benchmarks.
    pub flood: Vec<Envelope<'static>>,
}

impl Default for Behavior {
    fn default() -> Self {
        Self {
            port: 0,
            tls: None,
            pong_deadline: Duration::from_secs(30),
            write_deadline: Duration::from_secs(5),
            backlog: 1_000_000,
            stream_timeout: Duration::from_secs(14 * 60),
            token_lifetime: Duration::from_secs(1200),
            scopes: vec!["doppler.firehose".into(), "cloud_controller.admin_read_only".into()],
            links: Vec::new(),
            flood: Vec::new(),
        }
    }
}

/// A fake Cloud Controller, UAA, Firehose and gateway on one loopback port.
///
/// It has a thread of its own, so it carries on while the test blocks, and stops when it is dropped. Like
/// the real platform, it keeps nothing for a nozzle that is not connected. So that tests can count exactly, it
/// differs in two ways: a subscription is in force as soon as the connection opens, and all that was queued for
/// a connection is sent before a polite or routine close.
pub struct Platform {
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

pub(super) struct Shared {
    pub behavior: Behavior,
    /// `127.0.0.1:PORT`
    pub authority: String,
    pub api: Mutex<Api>,
    pub doppler: Doppler,
}

impl Shared {
    /// The base URL for `http` or `ws`, with an `s` under TLS.
    pub fn base(&self, scheme: &str) -> String {
        format!("{scheme}{}://{}", if self.behavior.tls.is_some() { "s" } else { "" }, self.authority)
    }
}

impl Platform {
    /// The id of the UAA client that it knows.
    pub const CLIENT_ID: &str = "nozzle";
    /// That client's secret.
    pub const CLIENT_SECRET: &str = "nozzle+secret";
    /// The name of the user that it knows.
    pub const USER: &str = "admin";
    /// That user's password.
    pub const PASSWORD: &str = "admin password";

    /// Starts a platform with the default [`Behavior`].
    ///
    /// # Panics
    ///
    /// If no loopback port or thread can be had.
    pub fn start() -> Self {
        Self::with(Behavior::default()).expect("the fake platform cannot start")
    }

    /// Starts a platform that behaves like this.
    pub fn with(behavior: Behavior) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, behavior.port))?;
        listener.set_nonblocking(true)?;
        let shared = Arc::new(Shared {
            authority: listener.local_addr()?.to_string(),
            api: Mutex::default(),
            doppler: Doppler::new(behavior.backlog),
            behavior,
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(server::serve(listener, shared.clone()));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("fake-platform".into())
            .spawn(move || drop(runtime.block_on(stopped)))?;
        Ok(Self { shared, running: Some((stop, thread)) })
    }

    /// A builder with this platform's address, its client's credentials and this subscription id.
    pub fn nozzle(&self, subscription: &str) -> Builder {
        Nozzle::builder(self.api_url())
            .client_credentials(Self::CLIENT_ID, Self::CLIENT_SECRET)
            .subscription(subscription)
    }

    /// The Cloud Controller's URL, which is also UAA's.
    pub fn api_url(&self) -> String {
        self.shared.base("http")
    }

    /// The Firehose's own URL.
    pub fn firehose_url(&self, subscription: &str) -> String {
        format!("{}/firehose/{subscription}", self.shared.base("ws"))
    }

    /// The gateway's own URL, for every type of envelope.
    pub fn gateway_url(&self, shard_id: &str) -> String {
        format!("{}/v2/read?shard_id={shard_id}&log&counter&gauge&timer&event", self.api_url())
    }

    /// A new access token, without `bearer `.
    pub fn token(&self) -> String {
        lock(&self.shared.api).issue_token(&self.shared.behavior)
    }

    /// A new refresh token of the client `cf`.
    pub fn refresh_token(&self) -> String {
        lock(&self.shared.api).issue_refresh_token()
    }

    /// Sends an envelope to one connection of each subscription that selects it, converted as its stream needs.
    pub fn push<'a>(&self, envelope: impl Into<Envelope<'a>>) {
        self.shared.doppler.push(&envelope.into());
    }

    /// Pushes each of these, such as the envelopes of [`read_capture`](super::read_capture).
    pub fn replay(&self, envelopes: &[Envelope<'_>]) {
        envelopes.iter().for_each(|envelope| self.shared.doppler.push(envelope));
    }

    /// Sends any bytes to every connection, where an envelope should be.
    pub fn push_garbage(&self, bytes: &[u8]) {
        self.shared.doppler.push_garbage(bytes);
    }

    /// Pushes `make(0)`, `make(1)` and so on at a steady rate, until the platform is dropped.
    pub fn generate(&self, per_second: u32, mut make: impl FnMut(u64) -> Sample + Send + 'static) {
        let shared = Arc::downgrade(&self.shared);
        std::thread::spawn(move || {
            let (start, mut sent) = (std::time::Instant::now(), 0);
            while let Some(shared) = shared.upgrade() {
                let due = (start.elapsed().as_secs_f64() * f64::from(per_second)) as u64;
                // In bounded rounds, so that a rate that cannot be kept still ends with the platform.
                let end = due.min(sent + 10_000);
                (sent..end).for_each(|number| shared.doppler.push(&make(number).v2()));
                sent = end;
                drop(shared);
                std::thread::sleep(Duration::from_millis(5));
            }
        });
    }

    /// Tells every connection, as old Dopplers did, that `dropped` of its messages were lost: first in a log
    /// line, then in a counter.
    pub fn truncating_buffer(&self, dropped: u64) {
        signals::truncating_buffer(dropped)
            .iter()
            .for_each(|sample| self.shared.doppler.push_to_all(&sample.v2()));
    }

    /// Pushes the Traffic Controller's counter of consumers that it has cut off.
    pub fn slow_consumer(&self, delta: u64) {
        self.push(signals::slow_consumer_counter(delta));
    }

    /// Pushes Doppler's counter of envelopes dropped for slow subscribers.
    pub fn platform_drop(&self, delta: u64) {
        self.push(signals::dropped(Encoding::V1, delta));
    }

    /// Closes every connection after its backlog, with 1008 on the Firehose, as if a pong were late.
    pub fn close_policy_violation(&self) {
        self.close(1008);
    }

    /// Closes every connection after its backlog, with this code on the Firehose.
    pub fn close(&self, code: u16) {
        self.shared.doppler.end_all(Ending::Close(code));
    }

    /// Ends every connection after its backlog, with no close frame.
    pub fn cut(&self) {
        self.shared.doppler.end_all(Ending::Cut);
    }

    /// Leaves every connection open but never sends on it again, not even a ping or a pong.
    pub fn go_silent(&self) {
        self.shared.doppler.end_all(Ending::Silence);
    }

    /// While `false`, every request gets 503. Open streams carry on.
    pub fn set_available(&self, available: bool) {
        lock(&self.shared.api).is_down = !available;
    }

    /// While `true`, UAA refuses every grant, as after a change of secret.
    pub fn refuse_logins(&self, refuse: bool) {
        lock(&self.shared.api).refuses_logins = refuse;
    }

    /// Refuses every access token issued so far. Open streams carry on, as they do on the real platform.
    pub fn revoke_tokens(&self) {
        lock(&self.shared.api).tokens.clear();
    }

    /// Refuses every refresh token issued so far.
    pub fn revoke_refresh_tokens(&self) {
        lock(&self.shared.api).refresh_tokens.clear();
    }

    /// Makes an app known to the Cloud Controller, or renames it.
    pub fn add_app(&self, guid: &str, name: &str, space: &str, organization: &str) {
        let app = App { name: name.into(), space: space.into(), organization: organization.into() };
        lock(&self.shared.api).apps.insert(guid.into(), app);
    }

    /// Answers look-ups of apps with 429 and `Retry-After` for this long.
    pub fn rate_limit(&self, time: Duration) {
        lock(&self.shared.api).limited_until = Some(std::time::Instant::now() + time);
    }

    /// The path and query of every request so far, and for a token its `grant_type` as the query.
    pub fn requests(&self) -> Vec<String> {
        lock(&self.shared.api).requests.clone()
    }

    /// How many streams are open.
    pub fn connections(&self) -> usize {
        *self.shared.doppler.count.borrow()
    }

    /// Waits until exactly `count` streams are open.
    pub async fn wait_for_connections(&self, count: usize) {
        let mut open: watch::Receiver<usize> = self.shared.doppler.count.subscribe();
        // The sender lives as long as `self`.
        let _ = open.wait_for(|open| *open == count).await;
    }
}

impl Drop for Platform {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic in it has been printed already.
            let _ = thread.join();
        }
    }
}
