//! The V1 Firehose and app streams.

use std::io::ErrorKind::UnexpectedEof;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{
    AUTHORIZATION, CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::frame::{CloseFrame, Frame, FrameHeader};
use url::Url;

use super::frames::{Frames, Message};
use super::{End, Source, Stream, accepted_scopes};
use crate::auth::Token;
use crate::error::chain;
use crate::net::{failure, join, read_reply, request, shown, within};
use crate::reader::Intake;
use crate::settings::Plan;
use crate::{Error, ErrorKind};

/// The server's pings queue behind its data, so it also gets a pong this often unasked. Any pong counts.
const PONG_INTERVAL: Duration = Duration::from_secs(3);
/// After a stall the server may have closed. A pong would then draw a reset, which destroys the backlog and
/// the close frame, so those get this long to arrive.
const SILENCE_AFTER_STALL: Duration = Duration::from_secs(1);

struct WebSocket {
    url: Url,
    io: TokioIo<Upgraded>,
    frames: Frames,
    /// Frames still to be written. Reading never waits for them.
    outbox: Vec<u8>,
    needs_flush: bool,
    /// The payload of the pong that is due.
    pong: Option<Vec<u8>>,
    unasked_pong_at: Instant,
    silent_until: Option<Instant>,
    is_closing: bool,
}

pub(super) async fn open(plan: &Plan, base: &Url, token: &Token) -> Result<Source, Error> {
    let url = match &plan.selection.app {
        Some(app) => join(base, &["apps", app, "stream"]),
        None => {
            let mut url = join(base, &["firehose", &plan.subscription]);
            url.set_query(
                plan.selection.filter_type().map(|filter| format!("filter-type={filter}")).as_deref(),
            );
            url
        }
    };
    let io = within(plan.tuning.connect_timeout, &url, upgrade(plan, &url, token)).await?;
    Ok(Box::new(WebSocket {
        url,
        io: TokioIo::new(io),
        frames: Frames::new(),
        outbox: Vec::new(),
        needs_flush: false,
        pong: None,
        unasked_pong_at: Instant::now() + PONG_INTERVAL,
        silent_until: None,
        is_closing: false,
    }))
}

async fn upgrade(plan: &Plan, url: &Url, token: &Token) -> Result<Upgraded, Error> {
    let key = generate_key();
    let request = request(url)
        .header(AUTHORIZATION, &token.header)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let (response, _) = plan.network.send(url, request, String::new()).await?;
    let accepted = response
        .headers()
        .get(SEC_WEBSOCKET_ACCEPT)
        .is_some_and(|accept| *accept == derive_accept_key(key.as_bytes()));
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS if accepted => {
            hyper::upgrade::on(response).await.map_err(|error| failure(url, &error))
        }
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(token.refusal(url, accepted_scopes(plan))),
        StatusCode::NOT_FOUND if plan.selection.app.is_some() => Err(Error::new(
            ErrorKind::NotFound,
            format!("{} answered 404: check the app's GUID, and that this login may see the app", shown(url)),
        )),
        _ => Err(read_reply(url, response).await?.unexpected("the Firehose, wss://doppler.SYSTEM-DOMAIN")),
    }
}

impl WebSocket {
    fn queue(&mut self, mut frame: Frame) {
        // Masks keep a browser's scripts from choosing the bytes on the wire; ours are all fixed.
        let mask = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) as u32;
        *frame.header_mut() = FrameHeader { mask: Some(mask.to_le_bytes()), ..frame.header().clone() };
        // Writing to a vector cannot fail.
        let _ = frame.format(&mut self.outbox);
    }

    /// A failed write is not reported: the read that follows says how the connection ended.
    fn write_what_can_be(&mut self, cx: &mut Context<'_>) {
        if self.outbox.is_empty()
            && self.silent_until.is_none()
            && !self.is_closing
            && let Some(payload) = self.pong.take()
        {
            self.queue(Frame::pong(payload));
        }
        while !self.outbox.is_empty() {
            match Pin::new(&mut self.io).poll_write(cx, &self.outbox) {
                Poll::Ready(Ok(written @ 1..)) => drop(self.outbox.drain(..written)),
                Poll::Ready(_) => self.outbox.clear(),
                Poll::Pending => break,
            }
            self.needs_flush = true;
        }
        self.needs_flush = self.needs_flush && Pin::new(&mut self.io).poll_flush(cx).is_pending();
    }
}

impl Stream for WebSocket {
    fn url(&self) -> &Url {
        &self.url
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, intake: &mut Intake) -> Poll<Result<usize, End>> {
        self.write_what_can_be(cx);
        let mut space = ReadBuf::new(self.frames.space());
        let count = match ready!(Pin::new(&mut self.io).poll_read(cx, &mut space)) {
            Err(error) if error.kind() != UnexpectedEof => return Poll::Ready(Err(cut(&chain(&error)))),
            _ if space.filled().is_empty() => return Poll::Ready(Err(cut("end of stream"))),
            _ => space.filled().len(),
        };
        let outcome = self.frames.advance(count, |message| match message {
            Message::Data(envelope) => intake.envelope(envelope),
            Message::Ping(payload) => self.pong = Some(payload.to_vec()),
        });
        if matches!(outcome, Err(End::Closed { .. })) {
            self.close();
            self.write_what_can_be(cx);
        }
        Poll::Ready(outcome.map(|()| count))
    }

    fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.queue(Frame::close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })));
        }
    }

    fn keep_alive(&mut self, now: Instant, stalled: bool, quiet: bool) {
        // A run of stalls must not silence us for good.
        self.silent_until = match self.silent_until {
            None if stalled => Some(now + SILENCE_AFTER_STALL),
            until => until.filter(|until| now < *until),
        };
        if now >= self.unasked_pong_at {
            self.unasked_pong_at = now + PONG_INTERVAL;
            self.pong.get_or_insert_default();
        }
        // The answer tells a quiet stream from a dead one, even under a short idle timeout.
        if quiet && self.outbox.is_empty() && self.silent_until.is_none() {
            self.queue(Frame::ping(Vec::new()));
        }
    }
}

fn cut(detail: &str) -> End {
    End::Cut(format!("the connection ended with no close frame, code 1006: {detail}"))
}
