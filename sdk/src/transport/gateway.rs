//! The RLP gateway: V2 batches as JSON in server-sent events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use url::Url;

use super::json::Transcoder;
use super::sse::Events;
use super::{End, Source, Stream, accepted_scopes};
use crate::Error;
use crate::auth::Token;
use crate::error::chain;
use crate::net::{HalfClose, join, read_reply, request, within};
use crate::reader::Intake;
use crate::settings::Plan;

const EVENT_STREAM: &str = "text/event-stream";

struct Gateway {
    url: Url,
    body: Incoming,
    half_close: HalfClose,
    events: Events,
    transcoder: Transcoder,
}

pub(super) async fn open(plan: &Plan, base: &Url, token: &Token) -> Result<Source, Error> {
    let url = read_url(plan, base);
    let (body, half_close) = within(plan.tuning.connect_timeout, &url, async {
        let request = request(&url).header(AUTHORIZATION, &token.header).header(ACCEPT, EVENT_STREAM);
        let (response, half_close) = plan.network.send(&url, request, String::new()).await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        if response.status() == StatusCode::OK
            && content_type.is_some_and(|value| value.as_bytes().starts_with(EVENT_STREAM.as_bytes()))
        {
            return Ok((response.into_body(), half_close));
        }
        let reply = read_reply(&url, response).await?;
        // The gateway answers 404 to every token that it does not like. A router's 404 has other words.
        let is_routers =
            || [&b"404 page not found"[..], b"404 Not Found"].iter().any(|text| reply.body.starts_with(text));
        Err(match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => token.refusal(&url, accepted_scopes(plan)),
            StatusCode::NOT_FOUND if !is_routers() => token.refusal(&url, accepted_scopes(plan)),
            _ => reply.unexpected("the RLP gateway, https://log-stream.SYSTEM-DOMAIN"),
        })
    })
    .await?;
    Ok(Box::new(Gateway {
        url,
        body,
        half_close,
        events: Events::default(),
        transcoder: Transcoder::default(),
    }))
}

fn read_url(plan: &Plan, base: &Url) -> Url {
    let mut url = join(base, &["v2", "read"]);
    let mut query = url.query_pairs_mut();
    query.append_pair("shard_id", &plan.subscription);
    query.extend_pairs(plan.selection.v2_source_ids().into_iter().map(|id| ("source_id", id)));
    query.extend_pairs(plan.selection.deterministic_name.iter().map(|name| ("deterministic_name", name)));
    for (kind, names) in plan.selection.v2_selectors() {
        if names.is_empty() {
            query.append_key_only(kind.as_str());
        } else {
            query.append_pair(&format!("{}.name", kind.as_str()), &names.join(","));
        }
    }
    drop(query);
    url
}

impl Stream for Gateway {
    fn url(&self) -> &Url {
        &self.url
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, intake: &mut Intake) -> Poll<Result<usize, End>> {
        let bytes = ready!(Pin::new(&mut self.body).poll_frame(cx))
            .ok_or_else(|| End::Cut("the gateway ended the stream, as it does when it loses the RLP".into()))?
            .map_err(|error| End::Cut(format!("the connection to the gateway broke: {}", chain(&error))))?
            .into_data()
            .unwrap_or_default();
        let mut is_closing = false;
        self.events.feed(&bytes, |name, data| match name {
            b"" | b"message" => self.transcoder.batch(data, |envelope| match envelope {
                Some(envelope) => intake.envelope(envelope),
                None => intake.undecodable(),
            }),
            b"closing" => is_closing = true,
            _ => {}
        })?;
        Poll::Ready(if is_closing { Err(End::Routine) } else { Ok(bytes.len()) })
    }

    fn close(&mut self) {
        self.half_close.close();
    }

    fn closes_routinely(&self) -> bool {
        true
    }
}
