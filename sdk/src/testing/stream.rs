//! One open stream of the fake: a WebSocket or server-sent events.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::StreamExt;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role};

use super::doppler::{Ending, Outbox, Subscription};
use super::platform::Shared;
use super::signals;
use crate::net::Io;
use crate::{Encoding, lock};

const GATEWAY_BATCH: usize = 100;
const HEARTBEAT: Duration = Duration::from_secs(15);
const LATE_PONG: &str = "Client did not respond to ping before keep-alive timeout expired.";
/// How long the socket stays open for the client's own close, so that no reset destroys the last bytes.
const LINGER: Duration = Duration::from_secs(2);

/// Fails with `TimedOut` if the reader was cut off as slow.
pub(super) async fn run(
    io: Box<dyn Io>,
    head: String,
    subscription: &Subscription,
    shared: &Shared,
) -> io::Result<()> {
    // Joined before the head is sent, so that a nozzle that has connected misses no push.
    let outbox = shared.doppler.join(subscription);
    let (from_client, io) = tokio::io::split(io);
    let writer = Writer { io, encoding: subscription.encoding, shared };
    let mut listening = std::pin::pin!(async {
        match subscription.encoding {
            Encoding::V1 => listen_to_websocket(from_client, &outbox, shared).await,
            Encoding::V2 => listen_to_http(from_client, &outbox, shared).await,
        }
    });
    let mut writing = std::pin::pin!(writer.run(head, subscription, &outbox));
    let (outcome, client_is_done) = tokio::select! {
        outcome = &mut writing => (outcome, false),
        () = &mut listening => (writing.await, true),
    };
    shared.doppler.end(&outbox, Ending::Cut);
    if outcome.is_ok() && !client_is_done {
        let _ = timeout(LINGER, listening).await;
    }
    outcome
}

async fn listen_to_websocket(from_client: ReadHalf<Box<dyn Io>>, outbox: &Arc<Outbox>, shared: &Shared) {
    // The writer sends the answers, in their place behind the data.
    let io = tokio::io::join(from_client, tokio::io::sink());
    let mut client = WebSocketStream::from_raw_socket(io, Role::Server, None).await;
    let (pong, deadline) = (Notify::new(), shared.behavior.pong_deadline);
    let ping = async {
        loop {
            outbox.change(|waiting| waiting.ping = true);
            if timeout(deadline, pong.notified()).await.is_err() {
                shared.doppler.end(outbox, Ending::Close(1008));
            }
            sleep(deadline / 2).await;
        }
    };
    let read = async {
        loop {
            match client.next().await {
                Some(Ok(Message::Pong(_))) => pong.notify_one(),
                Some(Ok(Message::Ping(payload))) => {
                    outbox.change(|waiting| waiting.pong = Some(payload.into()))
                }
                Some(Ok(Message::Close(frame))) => {
                    return Ending::Close(frame.map_or(1000, |frame| frame.code.into()));
                }
                Some(Ok(_)) => {}
                _ => return Ending::Cut,
            }
        }
    };
    tokio::select! {
        ending = read => shared.doppler.end(outbox, ending),
        () = ping => {}
    }
}

async fn listen_to_http(mut from_client: ReadHalf<Box<dyn Io>>, outbox: &Arc<Outbox>, shared: &Shared) {
    let mut nowhere = tokio::io::sink();
    let ending =
        timeout(shared.behavior.stream_timeout, tokio::io::copy(&mut from_client, &mut nowhere)).await;
    shared.doppler.end(outbox, if ending.is_ok() { Ending::Close(1000) } else { Ending::Timeout });
}

struct Writer<'a> {
    io: WriteHalf<Box<dyn Io>>,
    encoding: Encoding,
    shared: &'a Shared,
}

impl Writer<'_> {
    async fn run(mut self, head: String, subscription: &Subscription, outbox: &Outbox) -> io::Result<()> {
        self.write(head.as_bytes()).await?;
        let flood: Vec<_> =
            self.shared.behavior.flood.iter().flat_map(|envelope| subscription.messages(envelope)).collect();
        let flood = self.framed(flood);
        loop {
            let waiting = std::mem::take(&mut *lock(&outbox.state));
            let mut bytes = self.framed(waiting.messages);
            if let Some(ending) = waiting.ending {
                self.write(&bytes).await?;
                return self.end(ending).await;
            }
            if waiting.ping {
                bytes.extend(frame(Frame::ping(Vec::new())));
            }
            bytes.extend(waiting.pong.map(|payload| frame(Frame::pong(payload))).unwrap_or_default());
            self.write(&bytes).await?;
            if waiting.dropped > 0 {
                self.shared.doppler.push(&signals::dropped(self.encoding, waiting.dropped).v2());
            }
            if !flood.is_empty() {
                self.write(&flood).await?;
            } else if timeout(HEARTBEAT, outbox.changed.notified()).await.is_err()
                && self.encoding == Encoding::V2
            {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
                self.write(&chunk(format!("event: heartbeat\ndata: {now}\n\n").as_bytes())).await?;
            }
        }
    }

    fn framed(&self, messages: Vec<Vec<u8>>) -> Vec<u8> {
        let pieces: Vec<_> = match self.encoding {
            Encoding::V1 => messages
                .into_iter()
                .map(|bytes| frame(Frame::message(bytes, OpCode::Data(Data::Binary), true)))
                .collect(),
            Encoding::V2 => messages
                .chunks(GATEWAY_BATCH)
                .map(|batch| chunk(&[&b"data: {\"batch\":["[..], &batch.join(&b','), b"]}\n\n"].concat()))
                .collect(),
        };
        pieces.concat()
    }

    async fn end(mut self, ending: Ending) -> io::Result<()> {
        let last = match (ending, self.encoding) {
            (Ending::Silence, _) => std::future::pending().await,
            (Ending::Close(code), Encoding::V1) => {
                let reason = if code == 1008 { LATE_PONG } else { "" };
                frame(Frame::close(Some(CloseFrame { code: code.into(), reason: reason.into() })))
            }
            (Ending::Close(_), Encoding::V2) => chunk(b""),
            (Ending::Timeout, _) => {
                [chunk(b"event: closing\ndata: closing due to stream timeout\n\n"), chunk(b"")].concat()
            }
            (Ending::Cut, _) => Vec::new(),
        };
        self.write(&last).await?;
        self.io.shutdown().await
    }

    /// Only the Firehose has a deadline.
    async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let deadline =
            if self.encoding == Encoding::V1 { self.shared.behavior.write_deadline } else { Duration::MAX };
        while !bytes.is_empty() {
            bytes = &bytes[timeout(deadline, self.io.write(bytes)).await??..];
        }
        timeout(deadline, self.io.flush()).await?
    }
}

fn frame(frame: Frame) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(frame.len());
    // Writing to a vector cannot fail.
    let _ = frame.format(&mut bytes);
    bytes
}

fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
