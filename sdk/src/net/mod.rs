//! Reaching a server: TCP, a proxy, TLS, then one HTTP request.

mod http;
mod socket;
mod tls;

use std::net::IpAddr;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncRead, AsyncWrite};
use url::{Host, Url};

#[cfg(feature = "names")]
pub(crate) use self::http::Reply;
pub(crate) use self::http::{read_reply, request};
pub(crate) use self::socket::HalfClose;
use self::socket::Socket;
use self::tls::Tls;
pub(crate) use self::tls::TlsSettings;
use crate::error::{chain, seconds};
use crate::{Error, ErrorKind};

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) struct Network {
    tls: Tls,
    proxies: Matcher,
    proxies_loopback: bool,
}

/// What to ask of the server in the TLS handshake, when it is not the URL's host and HTTP/1.1.
pub(crate) struct Peer {
    pub name: &'static str,
    pub protocol: &'static [u8],
}

impl Network {
    pub fn new(tls: TlsSettings, proxy: Option<&str>) -> Result<Self, Error> {
        let proxies = match proxy {
            Some(proxy) => {
                Matcher::builder().all(proxy.to_owned()).build_strict().map_err(|_| bad_proxy())?
            }
            None => Matcher::from_env(),
        };
        Ok(Self { tls: Tls::new(tls)?, proxies, proxies_loopback: proxy.is_some() })
    }

    pub fn may_have_identity(&self) -> bool {
        self.tls.may_have_identity()
    }

    pub async fn dial(&self, url: &Url, peer: Option<Peer>) -> Result<(Box<dyn Io>, HalfClose), Error> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443));
        let authority = format!("{host}:{port}");
        let scheme = if is_secure(url) { "https" } else { "http" };
        let proxy = Uri::try_from(format!("{scheme}://{authority}"))
            .ok()
            .filter(|_| self.proxies_loopback || !is_loopback(url))
            .and_then(|destination| self.proxies.intercept(&destination));

        let (io, half_close): (Box<dyn Io>, _) = match proxy {
            None => {
                let (socket, half_close) =
                    Socket::connect(&authority).await.map_err(|error| failure(url, &error))?;
                (Box::new(socket), half_close)
            }
            Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
                http::tunnel(&proxy, &authority).await?
            }
            Some(_) => return Err(bad_proxy()),
        };
        if !is_secure(url) {
            return Ok((io, half_close));
        }
        let (name, protocol) = peer.map_or((host, &b"http/1.1"[..]), |peer| (peer.name, peer.protocol));
        Ok((self.tls.connect(url, name.trim_matches(['[', ']']), protocol, io).await?, half_close))
    }
}

fn bad_proxy() -> Error {
    Error::settings("the proxy must be written http://[USER:PASSWORD@]HOST:PORT")
}

pub(crate) fn is_secure(url: &Url) -> bool {
    !matches!(url.scheme(), "http" | "ws")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// The URL without credentials or query.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

/// `base` with these segments added to its path, each percent-encoded.
pub(crate) fn join(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// A failure below HTTP. Under TLS 1.3 a refused client certificate shows only after the handshake.
pub(crate) fn failure(url: &Url, error: &(dyn std::error::Error + 'static)) -> Error {
    tls::explain(url, error).unwrap_or_else(|| {
        let message =
            format!("cannot reach {}: {}; check the address and the network", shown(url), chain(error));
        Error::new(ErrorKind::Unreachable, message)
    })
}

pub(crate) async fn within<T>(
    limit: Duration,
    url: &Url,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let message = format!(
            "{} did not answer within {}; check the address, the firewall and the proxy",
            shown(url),
            seconds(limit)
        );
        Err(Error::new(ErrorKind::Unreachable, message))
    })
}
