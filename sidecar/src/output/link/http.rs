//! POST requests, one at a time so that order holds: Cloud Foundry's drains, JSON lines, and JSON arrays for Solr.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::{
    Response, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{Cause, Failure, Link, Outcome};
use crate::{
    format::Lines,
    net::tls,
    settings::{Http, HttpBody},
    wire::{framing, text::cut},
};

/// The size at which the platform's syslog agent sends a batch.
const LARGEST_BODY: usize = 512 * 1024;

/// A steady trickle is gathered into requests this far apart.
const REQUEST_SPACING: Duration = Duration::from_millis(100);

/// After a refusal the driver sends small requests to find its cause, and spacing would only slow that down.
const SEARCH_TIME: Duration = Duration::from_secs(5);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const LONGEST_EXPLANATION: usize = 400;
const LONGEST_ERROR_PAGE: usize = 16 * 1024;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: Url,
    body: HttpBody,
}

impl Client {
    pub fn new(settings: &Http) -> Result<Self> {
        let url = Url::parse(settings.url.expose_secret())?;
        let content_type = match settings.body {
            HttpBody::Line | HttpBody::Lines => "text/plain",
            HttpBody::JsonLines => "application/x-ndjson",
            HttpBody::JsonArray => "application/json",
        };
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        for (name, value) in &settings.headers {
            let mut value =
                HeaderValue::from_str(value.expose_secret()).with_context(|| format!("header {name}"))?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).with_context(|| format!("header {name}"))?, value);
        }
        let builder = reqwest::Client::builder()
            .user_agent(concat!("nozzle-sidecar/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // A redirected POST becomes a GET, whose success would lose the messages.
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        let builder = match url.scheme() {
            "https" => builder.tls_backend_preconfigured(tls::client_config(&settings.tls)?),
            _ => builder.tls_certs_only([]),
        };
        Ok(Self { http: builder.build()?, url, body: settings.body })
    }

    pub fn link(&self) -> Requests {
        let (now, client) = (Instant::now(), self.clone());
        let (bytes, ends) = Default::default();
        Requests {
            client,
            bytes,
            ends,
            next: 0,
            largest: LARGEST_BODY,
            due: now,
            searching_until: now,
            request: None,
        }
    }

    /// Asks without sending a message.
    pub async fn head(self) -> Result<StatusCode> {
        Ok(self.http.head(self.url).send().await.map_err(reqwest::Error::without_url)?.status())
    }

    pub async fn post(self, body: Bytes) -> Result<Reply, Failure> {
        // The URL may hold a key.
        let sent = self.http.post(self.url).body(body).send().await;
        let response = sent.map_err(|error| Cause::DOWN.because(error.without_url()))?;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let why = format!("HTTP {status} {}", explanation(response).await).trim_end().to_owned();
        let remedy = match status.as_u16() {
            200..=299 => return Ok(Reply::Accepted),
            400 | 413 | 415 | 422 => {
                return Ok(Reply::Refused { too_large: status == StatusCode::PAYLOAD_TOO_LARGE, why });
            }
            401 | 403 => "; check the credentials",
            300..=399 | 404 | 405 => "; check the URL",
            _ => "",
        };
        Err(Cause::Down { retry_after }.because(anyhow!("{why}{remedy}")))
    }
}

pub enum Reply {
    Accepted,
    Refused { too_large: bool, why: String },
}

/// The start of the body, or of the message in Solr's JSON. Reading it to its end also lets the connection be used again.
async fn explanation(mut response: Response) -> String {
    let (mut start, mut read) = (Vec::new(), 0);
    while read < LARGEST_BODY
        && let Ok(Some(chunk)) = response.chunk().await
    {
        start.extend(chunk.iter().take(LONGEST_ERROR_PAGE - start.len()));
        read += chunk.len();
    }
    let path = response.url()[url::Position::BeforePath..].to_owned();
    let json: Value = serde_json::from_slice(&start).unwrap_or_default();
    let text = json["error"]["msg"].as_str().map_or(&*start, str::as_bytes);
    let text = String::from_utf8_lossy(cut(text, LONGEST_EXPLANATION))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    // Error pages like to quote the request, and its query may hold a key.
    if path.len() > 1 && text.contains(response.url().path()) { String::new() } else { text }
}

/// `Retry-After`, as seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        jiff::fmt::rfc2822::parse(value)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok()
    };
    Some(value.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(LONGEST_RETRY_AFTER))
}

pub struct Requests {
    client: Client,
    /// The lines as they go into bodies, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The first line with no outcome.
    next: usize,
    /// Lowered when the server says that a body is too large.
    largest: usize,
    due: Instant,
    searching_until: Instant,
    /// The request under way, with its number of lines.
    request: Option<(usize, BoxFuture<'static, Result<Reply, Failure>>)>,
}

impl Requests {
    fn start_of(&self, line: usize) -> usize {
        line.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    async fn begin(&mut self) {
        let start = self.start_of(self.next);
        let lines = match self.client.body {
            HttpBody::Line => 1,
            HttpBody::Lines | HttpBody::JsonLines | HttpBody::JsonArray => {
                if self.has_room() && Instant::now() >= self.searching_until {
                    sleep_until(self.due).await;
                }
                self.ends[self.next..].partition_point(|end| end - start <= self.largest).max(1)
            }
        };
        self.due = Instant::now() + REQUEST_SPACING;
        let body = match (self.client.body, &self.bytes[start..self.start_of(self.next + lines)]) {
            (HttpBody::JsonArray, [items @ .., _comma]) => [b"[", items, b"]"].concat().into(),
            (_, lines) => Bytes::copy_from_slice(lines),
        };
        self.request = Some((lines, Box::pin(self.client.clone().post(body))));
    }

    fn pass(&mut self, lines: usize) {
        self.next += lines;
        if self.next == self.ends.len() {
            self.bytes.clear();
            self.ends.clear();
            self.next = 0;
        }
    }
}

impl Link for Requests {
    fn has_room(&self) -> bool {
        self.request.is_none() && self.next == 0 && self.bytes.len() < self.largest / 2
    }

    fn submit(&mut self, lines: &Lines) {
        for line in lines.iter() {
            match self.client.body {
                HttpBody::Line => self.bytes.extend_from_slice(line),
                HttpBody::Lines | HttpBody::JsonLines => framing::write_lf(&mut self.bytes, line),
                HttpBody::JsonArray => {
                    self.bytes.extend_from_slice(line);
                    self.bytes.push(b',');
                }
            }
            self.ends.push(self.bytes.len());
        }
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async {
            loop {
                let Some((lines, request)) = &mut self.request else {
                    if self.ends.is_empty() {
                        return std::future::pending().await;
                    }
                    self.begin().await;
                    continue;
                };
                let (lines, reply) = (*lines, request.await);
                self.request = None;
                let outcome = match reply? {
                    Reply::Accepted => Outcome::Accepted(lines),
                    Reply::Refused { too_large: true, .. } if lines > 1 => {
                        self.largest = (self.start_of(self.next + lines) - self.start_of(self.next)) / 2;
                        continue;
                    }
                    Reply::Refused { why, .. } => {
                        self.searching_until = Instant::now() + SEARCH_TIME;
                        Outcome::Refused { lines, why }
                    }
                };
                self.pass(lines);
                return Ok(outcome);
            }
        })
    }
}
