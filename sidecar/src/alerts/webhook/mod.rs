//! Posts alerts and their recoveries. It runs on the admin thread, so a slow receiver never holds up the data.

mod body;

use std::time::Duration;

use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use nozzle_sdk::AlertKind;
use tokio::{
    sync::broadcast::{Receiver, error::RecvError},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Alert, Alerts};
use crate::{
    output::link::{
        Cause,
        http::{Client, Reply},
    },
    settings::{Webhook, WebhookFormat},
};

/// Alerts that come together go in one request, and requests are at least `SPACING` apart.
const GATHER: Duration = Duration::from_millis(200);
const SPACING: Duration = Duration::from_secs(5);

/// Alertmanager forgets an alert that is not repeated.
const REPEAT: Duration = Duration::from_secs(60);

const TIMEOUT: Duration = Duration::from_secs(10);

/// The latest alert of its kind about a subject, standing for `count` of them.
pub struct Coalesced {
    pub alert: Alert,
    pub count: u64,
}

pub struct Poster {
    webhook: Webhook,
    client: Client,
    hostname: String,
    alerts: Alerts,
    news: Receiver<Alert>,
    /// In the order of their latest alert. There are only so many kinds and subjects, so it cannot grow for ever.
    pending: Vec<Coalesced>,
}

fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(30))
        .with_jitter()
        .without_max_times()
        .build()
}

impl Poster {
    /// Starts with the conditions that are active already.
    pub fn new(webhook: &Webhook, hostname: &str, alerts: &Alerts) -> Result<Self> {
        Ok(Self {
            client: Client::new(&webhook.http)?,
            webhook: webhook.clone(),
            hostname: hostname.to_owned(),
            news: alerts.subscribe(),
            pending: alerts.active().into_iter().map(|alert| Coalesced { alert, count: 1 }).collect(),
            alerts: alerts.clone(),
        })
    }

    /// After `stop`, it makes one more try at what is pending.
    pub async fn run(mut self, stop: CancellationToken) {
        let (mut next, mut delays, mut is_failing) = (Instant::now(), backoff(), false);
        while !stop.is_cancelled() {
            stop.run_until_cancelled(self.gather(next)).await;
            while let Ok(alert) = self.news.try_recv() {
                add(&mut self.pending, alert);
            }
            let body = body::write(self.webhook.format, &self.hostname, &self.pending, &self.alerts.active());
            let Some(body) = body else { continue };
            match self.post(body).await {
                Ok(()) => {
                    self.pending.clear();
                    (next, delays, is_failing) = (Instant::now() + SPACING, backoff(), false);
                }
                Err((error, asked)) => {
                    let level = if is_failing { log::Level::Debug } else { log::Level::Warn };
                    log::log!(
                        level,
                        "the webhook {} fails, and will be tried again: {error:#}",
                        self.webhook.name
                    );
                    (next, is_failing) =
                        (Instant::now() + delays.next().unwrap_or_default().max(asked), true);
                }
            }
        }
    }

    /// Collects alerts until it is time to send them.
    async fn gather(&mut self, not_before: Instant) {
        let repeats = self.webhook.format == WebhookFormat::Alertmanager;
        let mut due = (!self.pending.is_empty()).then_some(not_before);
        let repeat = sleep(REPEAT);
        tokio::pin!(repeat);
        loop {
            tokio::select! {
                () = sleep_until(due.unwrap_or(not_before)), if due.is_some() => return,
                () = &mut repeat, if repeats && due.is_none() => return,
                news = self.news.recv() => match news {
                    Ok(alert) => {
                        add(&mut self.pending, alert);
                        due.get_or_insert(not_before.max(Instant::now() + GATHER));
                    }
                    Err(RecvError::Lagged(count)) => log::warn!("the webhook {} missed {count} alerts", self.webhook.name),
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }

    /// A failure comes with the wait that the receiver asked for.
    async fn post(&self, body: String) -> Result<(), (anyhow::Error, Duration)> {
        let mut asked = None;
        let attempt = async {
            match self.client.clone().post(body.into()).await {
                Ok(Reply::Accepted) => Ok(()),
                Ok(Reply::Refused { why, .. }) => bail!("{why}; check its `format`"),
                Err(failure) => {
                    if let Cause::Down { retry_after } = failure.cause {
                        asked = retry_after;
                    }
                    Err(crate::net::explained(failure.error))
                }
            }
        };
        let result =
            timeout(TIMEOUT, attempt).await.unwrap_or_else(|_| bail!("no answer within {TIMEOUT:?}"));
        result.map_err(|error| (error, asked.unwrap_or_default()))
    }
}

fn add(pending: &mut Vec<Coalesced>, alert: Alert) {
    let is_like = |other: &mut Coalesced| {
        other.alert.kind == alert.kind && other.alert.condition() == alert.condition()
    };
    let earlier: u64 = pending.extract_if(.., is_like).map(|other| other.count).sum();
    pending.push(Coalesced { alert, count: earlier + 1 });
}

/// Whether messages are lost or not moving, rather than at risk. The shipped Prometheus rules agree.
fn is_critical(kind: AlertKind) -> bool {
    !matches!(
        kind,
        AlertKind::Lagging | AlertKind::QueueFilling | AlertKind::PlatformDrop | AlertKind::Disconnected
    )
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn body(format: WebhookFormat, raise: impl Fn(&Alerts)) -> Value {
        let (alerts, mut pending) = (Alerts::default(), Vec::new());
        let mut news = alerts.subscribe();
        raise(&alerts);
        std::iter::from_fn(|| news.try_recv().ok()).for_each(|alert| add(&mut pending, alert));
        body::write(format, "cell-1", &pending, &alerts.active()).unwrap().parse().unwrap()
    }

    fn flap(alerts: &Alerts) {
        for _ in 0..50 {
            alerts.begin(AlertKind::DestinationDown, "logs", || "is down: <!channel> & co".into());
            alerts.end(AlertKind::DestinationDown, "logs", "is back");
        }
    }

    #[test]
    fn flapping_is_two_entries_with_the_present_state_last() {
        let body = body(WebhookFormat::Plain, flap);
        let alerts = body["alerts"].as_array().unwrap();
        let seen: Vec<_> =
            alerts.iter().map(|a| (a["kind"].as_str().unwrap(), a["count"].as_u64().unwrap())).collect();
        assert_eq!(seen, [("destination_down", 50), ("recovered", 50)]);
        assert_eq!(alerts[1]["ended"], "destination_down");
    }

    #[test]
    fn a_peers_words_cannot_ping_a_slack_channel() {
        let text = body(WebhookFormat::Slack, flap)["text"].as_str().unwrap().to_owned();
        assert!(text.contains("&lt;!channel&gt; &amp; co (50 times)") && !text.contains('<'), "{text}");
    }

    #[test]
    fn alertmanager_gets_only_the_present_state_of_each_condition() {
        let ends = |alert: &Value| alert["endsAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let over = body(WebhookFormat::Alertmanager, flap);
        assert!(over.as_array().unwrap().len() == 1 && ends(&over[0]) <= jiff::Timestamp::now());
        let active = body(WebhookFormat::Alertmanager, |alerts| {
            flap(alerts);
            alerts.begin(AlertKind::DestinationDown, "logs", || "is down".into());
        });
        assert!(active.as_array().unwrap().len() == 1 && ends(&active[0]) > jiff::Timestamp::now());
        assert_eq!(active[0]["labels"], over[0]["labels"]);
    }
}
