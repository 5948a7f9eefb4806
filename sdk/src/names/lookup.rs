//! Asks the Cloud Controller for names, in batches and within its rate limits.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hyper::StatusCode;
use hyper::header::{ACCEPT, AUTHORIZATION};
use serde_json::Value;
use tokio::time::sleep;
use url::Url;

use super::Values;
use crate::envelope::{Uuid, guid};
use crate::net::{Reply, join, request};
use crate::reader::{Backoff, Reader};
use crate::settings::Address;

/// Keeps the URL near 2 KB, and the answer on one page.
const BATCH: usize = 50;
/// Gathers a batch, and holds an instance to ten requests a second.
const PAUSE: Duration = Duration::from_millis(100);
/// The pause when the limit is nearly used up: the count of remaining requests is only an estimate.
const NEAR_LIMIT_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Never returns.
pub(crate) async fn look_up(reader: &Reader) {
    let Address::Api(api) = &reader.plan.address else { return std::future::pending().await };
    let (names, mut backoff) = (&reader.names, Backoff::new());
    loop {
        while names.next_batch(1).is_empty() {
            names.wanted.notified().await;
        }
        sleep(PAUSE).await;
        let asked = names.next_batch(BATCH);
        let reply = ask(reader, api, &asked).await;
        let mut pause = reply.as_ref().and_then(requested_pause).unwrap_or_default();
        match reply.and_then(|reply| reply.json::<Value>("the Cloud Controller").ok()) {
            Some(page) => {
                names.answered(&asked, apps(&page), Instant::now());
                backoff = Backoff::new();
            }
            None => {
                reader.buffer.counters.failed_name_lookups.fetch_add(1, Relaxed);
                pause = pause.max(backoff.next_delay());
            }
        }
        sleep(pause.min(LONGEST_PAUSE)).await;
    }
}

async fn ask(reader: &Reader, api: &Url, ids: &[Uuid]) -> Option<Reply> {
    let mut url = join(api, &["v3", "apps"]);
    let ids: Vec<_> = ids.iter().map(Uuid::to_string).collect();
    url.set_query(Some(&format!("guids={}&include=space.organization&per_page={BATCH}", ids.join(","))));
    let reply = reader.tokens.with(async |token| {
        let request = request(&url).header(AUTHORIZATION, &token.header).header(ACCEPT, "application/json");
        let reply = reader
            .plan
            .network
            .fetch(&url, request, String::new(), reader.plan.tuning.connect_timeout)
            .await?;
        if reply.status == StatusCode::UNAUTHORIZED { Err(token.refusal(&url, &[])) } else { Ok(reply) }
    });
    reply.await.ok()
}

fn requested_pause(reply: &Reply) -> Option<Duration> {
    let seconds = |name| reply.headers.get(name)?.to_str().ok()?.trim().parse().ok().map(Duration::from_secs);
    let until_reset = || {
        Some(seconds("x-ratelimit-reset")?.saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?))
    };
    if !reply.status.is_success() {
        // Older Cloud Controllers put the time of the reset, not a delay, in `Retry-After`.
        return seconds("retry-after")
            .filter(|delay| Some(*delay) != seconds("x-ratelimit-reset"))
            .or_else(|| until_reset().filter(|_| reply.status == StatusCode::TOO_MANY_REQUESTS));
    }
    seconds("x-ratelimit-remaining")
        .filter(Duration::is_zero)
        .and(until_reset())
        .map(|time| time.min(NEAR_LIMIT_PAUSE))
}

/// An app that is deleted, or that this login may not see, is simply not on the page.
fn apps(page: &Value) -> HashMap<Uuid, Values> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let parent = |child: &Value, relation: &str, list: &str| {
        let id = &child["relationships"][relation]["data"]["guid"];
        items(&page["included"][list]).find(|parent| parent["guid"] == *id).unwrap_or(&Value::Null)
    };
    let named = |app: &Value| {
        let space = parent(app, "space", "spaces");
        let org = parent(space, "organization", "organizations");
        let values = [&app["name"], &space["name"], &org["name"], &space["guid"], &org["guid"]];
        Some((
            guid(app["guid"].as_str()?.into())?,
            values.map(|value| value.as_str().unwrap_or_default().into()),
        ))
    };
    items(&page["resources"]).filter_map(named).collect()
}

#[cfg(test)]
mod tests {
    use hyper::header::{HeaderName, RETRY_AFTER};

    use super::*;

    #[test]
    fn retry_after_is_a_delay_or_the_time_of_the_reset() {
        let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 100;
        for (retry_after, seconds) in [(7, 7..=7), (reset, 40..=100)] {
            let headers = [(RETRY_AFTER, retry_after), (HeaderName::from_static("x-ratelimit-reset"), reset)];
            let reply = Reply {
                url: "https://api.example.com".parse().unwrap(),
                status: StatusCode::TOO_MANY_REQUESTS,
                headers: headers.into_iter().map(|(name, value)| (name, value.into())).collect(),
                body: Default::default(),
            };
            assert!(seconds.contains(&requested_pause(&reply).unwrap().as_secs()));
        }
    }
}
