//! The fake's HTTP front: one request a connection. It writes to the socket itself, so that a stream can
//! end in every way that a real one does.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tungstenite::handshake::derive_accept_key;

use super::doppler::Subscription;
use super::platform::Shared;
use super::{api, signals, stream};
use crate::envelope::guid;
use crate::net::Io;
use crate::settings::Selection;
use crate::{Encoding, lock};

const MAX_REQUEST: usize = 64 << 10;

pub(super) struct Request {
    target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub(super) struct Reply {
    status: u16,
    headers: String,
    body: String,
}

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(converse(socket, shared.clone()));
    }
}

async fn converse(socket: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let peer = socket.peer_addr()?.to_string();
    let mut io: Box<dyn Io> = match &shared.behavior.tls {
        Some(config) => Box::new(TlsAcceptor::from(config.clone()).accept(socket).await?),
        None => Box::new(socket),
    };
    let Ok(request) = Request::read(&mut io).await else { return Reply::text(400, "").send(io).await };
    let (head, subscription) = match route(&request, &shared, &peer) {
        Ok(stream) => stream,
        Err(reply) => return reply.send(io).await,
    };
    let outcome = stream::run(io, head.into_text(), &subscription, &shared).await;
    if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
        shared.doppler.push(&signals::slow_consumer_event(&peer, &request.target).v2());
        shared.doppler.push(&signals::slow_consumer_counter(1).v2());
    }
    outcome
}

/// The head of a stream and its subscription, or else the whole reply.
fn route(request: &Request, shared: &Shared, peer: &str) -> Result<(Reply, Subscription), Reply> {
    let mut api = lock(&shared.api);
    let path = percent_decode_str(request.target.split('?').next().unwrap_or_default()).decode_utf8_lossy();
    if path != "/oauth/token" || api.is_down {
        api.requests.push(request.target.clone());
    }
    let may_read = |scopes: &[&str]| {
        api.accepts(request) && shared.behavior.scopes.iter().any(|scope| scopes.contains(&&**scope))
    };
    let mut selection = Selection::default();
    request.parameters().for_each(|(key, value)| _ = selection.read_parameter(&key, &value));
    // A connection without a subscription id gets everything.
    let alone = format!("/{peer}");

    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        _ if api.is_down => Err(Reply::text(503, "")),
        [""] => Err(api::root(shared)),
        ["v2", "info"] => Err(Reply::text(404, "The V2 API is switched off")),
        ["oauth", "token"] => Err(api.grant(request, &shared.behavior)),
        ["v3", "apps"] => Err(api.list_apps(request)),

        ["firehose", id] if !id.is_empty() => {
            if !may_read(&["doppler.firehose"]) {
                let problem = if request.header("authorization").is_empty() {
                    "authorization not provided"
                } else {
                    "invalid authorization"
                };
                return Err(Reply::text(401, &format!("You are not authorized. {problem}"))
                    .with_header("Www-Authenticate", "Basic"));
            }
            upgrade(request, id.into(), selection)
        }
        ["apps", app, "stream"] if !api.accepts(request) || guid(app.into()).is_none() => {
            Err(Reply::text(401, ""))
        }
        ["apps", app, "stream"] if api.apps.contains_key(app) => {
            let selection =
                Selection { app: Some(app.into()), source_ids: vec![app.into()], ..Selection::default() };
            upgrade(request, alone, selection)
        }
        ["apps", _, "stream"] => Err(Reply::text(404, "")),

        ["v2", "read"] => {
            let sees_sources = !selection.source_ids.is_empty()
                && selection.source_ids.iter().all(|id| api.apps.contains_key(id));
            if !(may_read(&["doppler.firehose", "logs.admin"]) || api.accepts(request) && sees_sources) {
                return Err(Reply::text(
                    404,
                    &json!({"message": "resource not found", "error": "not_found"}).to_string(),
                ));
            } else if selection.selectors.is_empty() {
                return Err(Reply::text(400, &json!({"error": "missing_envelope_type"}).to_string()));
            }
            selection.deterministic_name = None;
            let id = Some(request.parameter("shard_id")).filter(|id| !id.is_empty()).unwrap_or(alone);
            let head = Reply::head(200)
                .with_header("Content-Type", "text/event-stream")
                .with_header("Transfer-Encoding", "chunked");
            Ok((head, Subscription { encoding: Encoding::V2, id, selection }))
        }
        _ => Err(Reply::text(404, "404 page not found\n")),
    }
}

fn upgrade(request: &Request, id: String, selection: Selection) -> Result<(Reply, Subscription), Reply> {
    let key = request.header("sec-websocket-key");
    if key.is_empty() {
        return Err(Reply::text(400, "Bad Request\n"));
    }
    let head = Reply::head(101)
        .with_header("Upgrade", "websocket")
        .with_header("Connection", "Upgrade")
        .with_header("Sec-WebSocket-Accept", derive_accept_key(key.as_bytes()));
    Ok((head, Subscription { encoding: Encoding::V1, id, selection }))
}

impl Request {
    async fn read(io: &mut Box<dyn Io>) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(4096);
        while bytes.len() < MAX_REQUEST && io.read_buf(&mut bytes).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut parsed = httparse::Request::new(&mut headers);
            let httparse::Status::Complete(head) = parsed.parse(&bytes).map_err(io::Error::other)? else {
                continue;
            };
            let text = |header: &httparse::Header<'_>| {
                (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into())
            };
            let request = Self {
                target: parsed.path.unwrap_or_default().into(),
                headers: parsed.headers.iter().map(text).collect(),
                body: bytes[head..].into(),
            };
            if request.body.len() >= request.header("content-length").parse().unwrap_or(0) {
                return Ok(request);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    fn parameters(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(self.target.split_once('?').unwrap_or_default().1.as_bytes())
    }

    pub fn parameter(&self, name: &str) -> String {
        self.parameters().find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }
}

impl Reply {
    fn head(status: u16) -> Self {
        Self { status, headers: String::new(), body: String::new() }
    }

    pub fn text(status: u16, body: &str) -> Self {
        Self { body: body.into(), ..Self::head(status) }.with_header("Content-Type", "text/plain")
    }

    pub fn json(status: u16, body: serde_json::Value) -> Self {
        Self { body: body.to_string(), ..Self::head(status) }.with_header("Content-Type", "application/json")
    }

    pub fn with_header(mut self, name: &str, value: impl Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    async fn send(self, mut io: Box<dyn Io>) -> io::Result<()> {
        let length = self.body.len();
        let whole = self.with_header("Connection", "close").with_header("Content-Length", length);
        io.write_all(whole.into_text().as_bytes()).await?;
        io.shutdown().await
    }

    fn into_text(self) -> String {
        format!(
            "HTTP/1.1 {}\r\n{}\r\n{}",
            StatusCode::from_u16(self.status).unwrap_or_default(),
            self.headers,
            self.body
        )
    }
}
