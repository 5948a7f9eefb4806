//! HTTP/1.1, one request a connection. Redirects are not followed, so a token goes only where it was sent.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{HeaderMap, Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::{HalfClose, Io, Network, Socket, failure, shown, within};
use crate::error::{chain, printable};
use crate::{Error, ErrorKind};

/// Far above any reply of UAA or the Cloud Controller.
const MAX_REPLY: usize = 4 << 20;

/// A whole response.
pub(crate) struct Reply {
    pub url: Url,
    pub status: StatusCode,
    #[cfg_attr(not(feature = "names"), expect(dead_code))]
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A GET of `url`, to be added to.
pub(crate) fn request(url: &Url) -> Builder {
    Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("nozzle-sdk/", env!("CARGO_PKG_VERSION")))
}

impl Network {
    /// Returns when the response's head has come.
    pub async fn send(
        &self,
        url: &Url,
        request: Builder,
        body: String,
    ) -> Result<(Response<Incoming>, HalfClose), Error> {
        let request = request
            .body(Full::from(body))
            .map_err(|error| Error::settings(format!("no request can be made of {}: {error}", shown(url))))?;
        let (io, half_close) = self.dial(url, None).await?;
        Ok((exchange(io, request).await.map_err(|error| failure(url, &error))?, half_close))
    }

    pub async fn fetch(
        &self,
        url: &Url,
        request: Builder,
        body: String,
        limit: Duration,
    ) -> Result<Reply, Error> {
        within(limit, url, async { read_reply(url, self.send(url, request, body).await?.0).await }).await
    }
}

async fn exchange(io: impl Io + 'static, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(io))
        .await?;
    tokio::task::spawn_local(connection.with_upgrades());
    sender.send_request(request).await
}

pub(crate) async fn read_reply(url: &Url, response: Response<Incoming>) -> Result<Reply, Error> {
    let (head, body) = response.into_parts();
    let body =
        Limited::new(body, MAX_REPLY).collect().await.map_err(|error| failure(url, &*error))?.to_bytes();
    Ok(Reply { url: url.clone(), status: head.status, headers: head.headers, body })
}

/// A connection to `authority` through an HTTP proxy.
pub(super) async fn tunnel(proxy: &Intercept, authority: &str) -> Result<(Box<dyn Io>, HalfClose), Error> {
    let address =
        format!("{}:{}", proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80));
    let failed = |cause: String| {
        let message = format!(
            "cannot reach {authority} through the proxy {address}: {cause}; check HTTPS_PROXY and NO_PROXY"
        );
        Error::new(ErrorKind::Unreachable, message)
    };
    let mut request = Request::connect(authority).header(HOST, authority);
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request = request.body(Full::default()).map_err(|error| failed(chain(&error)))?;
    let (socket, half_close) = Socket::connect(&address).await.map_err(|error| failed(chain(&error)))?;
    let response = exchange(socket, request).await.map_err(|error| failed(chain(&error)))?;
    if !response.status().is_success() {
        return Err(failed(format!("it answered {}", response.status())));
    }
    let tunnel = hyper::upgrade::on(response).await.map_err(|error| failed(chain(&error)))?;
    Ok((Box::new(TokioIo::new(tunnel)), half_close))
}

impl Reply {
    /// The body of a successful reply. The error never quotes it, as it may hold a token.
    pub fn json<T: DeserializeOwned>(&self, expected: &str) -> Result<T, Error> {
        if !self.status.is_success() {
            return Err(self.unexpected(expected));
        }
        serde_json::from_slice(&self.body).map_err(|_| {
            Error::new(
                ErrorKind::Server,
                format!("{} does not answer like {expected}; check the address", shown(&self.url)),
            )
        })
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        let (url, status) = (shown(&self.url), self.status);
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            let said = printable(&self.body);
            let separator = if said.is_empty() { "" } else { ": " };
            return Error::new(
                ErrorKind::Server,
                format!("{url} is unavailable ({status}{separator}{said})"),
            );
        }
        let kind = if status == StatusCode::NOT_FOUND { ErrorKind::NotFound } else { ErrorKind::Server };
        Error::new(kind, format!("{url} answered {status}; check that this is the address of {expected}"))
    }
}
