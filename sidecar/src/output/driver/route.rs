//! Which endpoint to use and when to try it, and whether the destination counts as down.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::future::BoxFuture;
use nozzle_sdk::AlertKind;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Connectors;
use crate::{
    alerts::Alerts,
    ledger::Health,
    output::link::{Cause, Connector, Failure, Link},
    settings::Destination,
};

/// For the name, the connection and any handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The same, on the first round when there is a fallback to try.
const HASTY_TIMEOUT: Duration = Duration::from_millis(1500);

/// Connections that keep breaking for this long mean that the endpoint is down.
const TROUBLE_ALLOWED: Duration = Duration::from_secs(3);

/// Retries come at least every 1.5 s in the first minute of an outage, and this much further apart after it.
const SHORT_OUTAGE: Duration = Duration::from_secs(60);
const LONG_OUTAGE_EXTRA: Duration = Duration::from_secs(3);

/// The wait before going back from a fallback. It doubles each time that the return does not last.
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(32);
const LASTING_RETURN: Duration = Duration::from_secs(120);

pub struct Route {
    names: Vec<String>,
    connectors: Connectors,
    alerts: Alerts,
    next: usize,
    not_before: Instant,
    /// Failures since a message last got through, and when the first of them was.
    failures: usize,
    trouble_since: Option<Instant>,
    backoff: ExponentialBackoff,
    hold: Duration,
    returned: Option<Instant>,
    health: Health,
}

/// Jitter can double a delay.
fn backoff() -> ExponentialBackoff {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(20));
    delays.with_max_delay(Duration::from_millis(750)).with_jitter().without_max_times().build()
}

async fn connect(connector: &Connector, limit: Duration) -> Result<Box<dyn Link>> {
    timeout(limit, connector.connect())
        .await
        .map_err(|_| anyhow!("no connection and handshake within {limit:?}"))?
}

impl Route {
    pub fn new(destination: &Destination, alerts: Alerts) -> Result<Self> {
        let endpoints = destination.endpoints.iter();
        let connectors =
            endpoints.clone().map(|to| Connector::new(&to.transport).with_context(|| to.name.clone()));
        Ok(Self {
            names: endpoints.map(|endpoint| endpoint.name.clone()).collect(),
            connectors: connectors.collect::<Result<_>>()?,
            alerts,
            next: 0,
            not_before: Instant::now(),
            failures: 0,
            trouble_since: None,
            backoff: backoff(),
            hold: FIRST_HOLD,
            returned: None,
            health: Health::Unknown,
        })
    }

    pub fn connectors(&self) -> &[Connector] {
        &self.connectors
    }

    pub fn name(&self, endpoint: usize) -> &str {
        &self.names[endpoint]
    }

    pub fn has_fallback(&self) -> bool {
        self.names.len() > 1
    }

    /// Whether some endpoint has not failed since a message last got through.
    pub fn is_untried(&self) -> bool {
        self.failures < self.names.len()
    }

    pub fn health(&self) -> Health {
        self.health
    }

    /// The endpoint to try next, and the try, which starts with any wait that is due.
    pub fn attempt(&self) -> (usize, impl Future<Output = Result<Box<dyn Link>>> + use<>) {
        let (endpoint, connectors, not_before) = (self.next, self.connectors.clone(), self.not_before);
        let limit = if self.has_fallback() && self.is_untried() { HASTY_TIMEOUT } else { CONNECT_TIMEOUT };
        let attempt = async move {
            sleep_until(not_before).await;
            connect(&connectors[endpoint], limit).await
        };
        (endpoint, attempt)
    }

    /// Resolves when an endpoint that comes before `current` answers.
    pub fn preferred(&self, current: usize) -> BoxFuture<'static, (usize, Box<dyn Link>)> {
        let (connectors, hold) = (self.connectors.clone(), self.hold);
        Box::pin(async move {
            if current == 0 {
                return std::future::pending().await;
            }
            sleep(hold).await;
            loop {
                for (endpoint, connector) in connectors[..current].iter().enumerate() {
                    if let Ok(link) = connect(connector, CONNECT_TIMEOUT).await {
                        return (endpoint, link);
                    }
                }
                sleep(FIRST_HOLD).await;
            }
        })
    }

    pub fn returned(&mut self) {
        self.returned = Some(Instant::now());
    }

    pub fn connected(&mut self) {
        if self.health == Health::Unknown {
            self.health = Health::Up;
        }
    }

    /// The peer has acknowledged a message, or the connection has proved itself in another way.
    pub fn progressed(&mut self) {
        if self.trouble_since.take().is_some() {
            (self.failures, self.backoff) = (0, backoff());
        }
    }

    /// The connection has been working for a while.
    pub fn works(&mut self, endpoint: usize) {
        self.progressed();
        self.health = Health::Up;
        self.alerts.end(AlertKind::DestinationDown, self.name(endpoint), "takes messages again");
    }

    /// The connection is open, but nothing moves.
    pub fn stalled(&mut self, endpoint: usize, time: Duration) {
        self.health = Health::Down;
        self.raise(endpoint, &anyhow!("it has taken nothing for {} s", time.as_secs()));
    }

    pub fn failed(&mut self, endpoint: usize, Failure { cause, error }: Failure) {
        let (now, error) = (Instant::now(), &crate::net::explained(error));
        let trouble = now - *self.trouble_since.get_or_insert(now);
        let is_down = matches!(cause, Cause::Down { .. }) || trouble >= TROUBLE_ALLOWED;
        let level =
            if self.failures == 0 && cause == Cause::Broke { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "{}: {error:#}", self.name(endpoint));
        self.next = endpoint;
        if is_down {
            self.failures += 1;
            self.raise(endpoint, error);
            self.next = (endpoint + 1) % self.names.len();
            let relapsed = self.returned.take().is_some_and(|returned| now - returned < LASTING_RETURN);
            if relapsed {
                self.hold = (self.hold * 2).min(LONGEST_HOLD);
            } else if self.failures == 1 {
                self.hold = FIRST_HOLD;
            }
            if self.is_untried() {
                return;
            }
            self.health = Health::Down;
        }
        let extra = if trouble > SHORT_OUTAGE { LONG_OUTAGE_EXTRA } else { Duration::ZERO };
        let asked = if let Cause::Down { retry_after } = cause { retry_after } else { None };
        self.not_before =
            now + (self.backoff.next().unwrap_or_default() + extra).max(asked.unwrap_or_default());
    }

    fn raise(&self, endpoint: usize, error: &anyhow::Error) {
        let meanwhile =
            if self.has_fallback() { "go to the next endpoint that answers" } else { "wait in the queue" };
        let text = || {
            format!("is down: {error:#}. Its messages {meanwhile}; check the aggregator and the way to it")
        };
        self.alerts.begin(AlertKind::DestinationDown, self.name(endpoint), text);
    }
}
