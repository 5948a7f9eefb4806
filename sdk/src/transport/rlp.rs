//! The Reverse Log Proxy: one server-streaming gRPC call, whose messages are passed on undecoded.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, TE};
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use percent_encoding::percent_decode;
use tokio::io::{AsyncBufReadExt, BufReader};
use url::Url;

use super::{End, MAX_MESSAGE, Source, Stream, too_large};
use crate::envelope::wire::{self, Put};
use crate::error::{chain, printable};
use crate::net::{HalfClose, Peer, failure, shown, within};
use crate::reader::Intake;
use crate::settings::Plan;
use crate::{Error, ErrorKind, Kind};

/// The name in every RLP's certificate, whatever its address.
const PEER: Peer = Peer { name: "reverselogproxy", protocol: b"h2" };
const DEFAULT_PORT: u16 = 8082;
const GRPC: &str = "application/grpc";
/// The type of the frame with which an HTTP/2 server opens.
const SETTINGS: u8 = 4;
/// The RLP sends its response's head only with the first batch, but a refusal at once.
const REFUSAL_WAIT: Duration = Duration::from_millis(500);
/// The RLP hangs up on pings that are less than 10 s apart.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// HTTP/2's default of 64 KiB would stall a fast stream at every round trip.
const WINDOW: u32 = 4 << 20;

struct Rlp {
    url: Url,
    response: Response,
    half_close: HalfClose,
    unread: BytesMut,
}

enum Response {
    Awaited(LocalBoxFuture<'static, Result<Incoming, Error>>),
    Streaming(Incoming),
}

pub(crate) fn rlp_url(address: &str) -> Result<Url, Error> {
    let is_bare = |url: &Url| url.has_host() && url.path().is_empty() && url.username().is_empty();
    let mut url = Url::parse(&format!("grpcs://{address}"))
        .ok()
        .filter(is_bare)
        .ok_or_else(|| Error::settings("the Reverse Log Proxy's address must be HOST:PORT"))?;
    // This fails only for a URL without a host.
    let _ = url.set_port(url.port().or(Some(DEFAULT_PORT)));
    Ok(url)
}

pub(super) async fn open(plan: &Plan, url: Url) -> Result<Source, Error> {
    let request = Request::post(format!("https://{}/loggregator.v2.Egress/BatchedReceiver", PEER.name))
        .header(CONTENT_TYPE, GRPC)
        .header(TE, "trailers")
        .body(Full::new(request_message(plan)))
        .map_err(|error| failure(&url, &error))?;
    let (mut sender, half_close) = within(plan.tuning.connect_timeout, &url, async {
        let (io, half_close) = plan.network.dial(&url, Some(PEER)).await?;
        // hyper's handshake only writes, and a quiet RLP sends no response, so this is the one proof of life.
        let mut io = BufReader::new(io);
        if !matches!(io.fill_buf().await.map_err(|error| failure(&url, &error))?, [_, _, _, SETTINGS, ..]) {
            return Err(not_grpc(&url));
        }
        let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(
                plan.tuning.idle_timeout.saturating_sub(PING_INTERVAL).max(Duration::from_secs(1)),
            )
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .handshake(TokioIo::new(io))
            .await
            .map_err(|error| failure(&url, &error))?;
        tokio::task::spawn_local(connection);
        Ok((sender, half_close))
    })
    .await?;

    let address = url.clone();
    let mut head = async move {
        let response = sender.send_request(request).await.map_err(|error| failure(&address, &error))?;
        let content_type = response.headers().get(CONTENT_TYPE);
        match status(response.headers()) {
            Some(refusal) => Err(Error::new(
                ErrorKind::Server,
                format!("{} refused the stream: {refusal}", shown(&address)),
            )),
            None if content_type.is_some_and(|value| value.as_bytes().starts_with(GRPC.as_bytes())) => {
                Ok(response.into_body())
            }
            None => Err(not_grpc(&address)),
        }
    }
    .boxed_local();
    let response = match tokio::time::timeout(REFUSAL_WAIT, &mut head).await {
        Ok(body) => Response::Streaming(body?),
        Err(_) => Response::Awaited(head),
    };
    Ok(Box::new(Rlp { url, response, half_close, unread: BytesMut::new() }))
}

fn not_grpc(url: &Url) -> Error {
    let message =
        format!("{} does not speak gRPC; check that this is the Reverse Log Proxy's port", shown(url));
    Error::new(ErrorKind::Server, message)
}

/// An `EgressBatchRequest`, in gRPC's framing.
fn request_message(plan: &Plan) -> Bytes {
    let mut message = Vec::new();
    message.put_bytes(1, plan.subscription.as_bytes());
    // `use_preferred_tags`
    message.put_varint(3, 1);
    let mut source_ids = plan.selection.v2_source_ids();
    if source_ids.is_empty() {
        source_ids.insert("");
    }
    for (kind, names) in plan.selection.v2_selectors() {
        let field = match kind {
            Kind::Log => 2,
            Kind::Counter => 3,
            Kind::Gauge => 4,
            Kind::Timer => 5,
            Kind::Event | Kind::Empty => 6,
        };
        let mut of_kind = Vec::new();
        names.iter().for_each(|name| of_kind.put_bytes(1, name.as_bytes()));
        for source_id in &source_ids {
            let mut selector = Vec::new();
            selector.put_bytes(1, source_id.as_bytes());
            selector.put_bytes(field, &of_kind);
            message.put_bytes(4, &selector);
        }
    }
    message.put_bytes(5, plan.selection.deterministic_name.as_deref().unwrap_or_default().as_bytes());
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

/// The call's outcome, if these headers end it.
fn status(headers: &HeaderMap) -> Option<String> {
    let code = printable(headers.get("grpc-status")?);
    let message: Vec<u8> =
        headers.get("grpc-message").map(|text| percent_decode(text.as_bytes()).collect()).unwrap_or_default();
    Some(format!("gRPC status {code} {}", printable(message)).trim_end().into())
}

impl Rlp {
    fn deliver(&mut self, intake: &mut Intake) -> Result<(), End> {
        while let [compressed, a, b, c, d, ref rest @ ..] = *self.unread {
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            if compressed != 0 {
                return Err(End::Broken("the RLP sent a compressed message unasked".into()));
            } else if length > MAX_MESSAGE {
                return Err(too_large());
            }
            let Some(batch) = rest.get(..length) else { break };
            let mut envelopes = wire::fields(batch);
            while let Some(envelope) = envelopes.next_bytes(1) {
                intake.envelope(envelope);
            }
            if !envelopes.rest.is_empty() {
                intake.undecodable();
            }
            self.unread.advance(5 + length);
        }
        Ok(())
    }
}

impl Stream for Rlp {
    fn url(&self) -> &Url {
        &self.url
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, intake: &mut Intake) -> Poll<Result<usize, End>> {
        let body = match &mut self.response {
            Response::Streaming(body) => body,
            Response::Awaited(head) => {
                self.response = Response::Streaming(
                    ready!(head.poll_unpin(cx)).map_err(|error| End::Broken(error.to_string()))?,
                );
                return Poll::Ready(Ok(0));
            }
        };
        let ended = |how: Option<String>| {
            End::Broken(format!("the RLP ended the stream: {}", how.unwrap_or("no status".into())))
        };
        let bytes = ready!(Pin::new(body).poll_frame(cx))
            .ok_or_else(|| ended(None))?
            .map_err(|error| End::Cut(format!("the connection to the RLP broke: {}", chain(&error))))?
            .into_data()
            .map_err(|trailers| ended(trailers.trailers_ref().and_then(status)))?;
        self.unread.extend_from_slice(&bytes);
        Poll::Ready(self.deliver(intake).map(|()| bytes.len()))
    }

    fn close(&mut self) {
        self.half_close.close();
    }

    /// It has no heartbeat; HTTP/2's pings find a dead one.
    fn is_never_silent(&self) -> bool {
        false
    }
}
