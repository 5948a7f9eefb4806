//! Outgoing connections: the name is resolved each time, and every address is tried.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::select_ok;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;

use super::{Stream, keep_alive, tls};
use crate::settings::{Address, Tls};

/// An address that has not answered by now gets the next one as a rival (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub async fn resolve(address: &Address) -> Result<Vec<SocketAddr>> {
    let unknown = || format!("cannot resolve {}; check the name and the DNS", address.host);
    let found: Vec<_> =
        tokio::net::lookup_host((address.host.as_str(), address.port)).await.with_context(unknown)?.collect();
    ensure!(!found.is_empty(), unknown());
    Ok(found)
}

/// Opens TCP connections to one address, in TLS if that is set.
#[derive(Clone)]
pub struct Dialer {
    address: Address,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Dialer {
    pub fn new(address: &Address, tls: Option<&Tls>) -> Result<Self> {
        let secure = |settings| {
            let name =
                ServerName::try_from(address.host.clone()).context("the host is not a valid name for TLS")?;
            anyhow::Ok((Arc::new(tls::client_config(settings)?), name))
        };
        Ok(Self { address: address.clone(), tls: tls.map(secure).transpose()? })
    }

    pub async fn dial(&self) -> Result<Stream> {
        self.secure(self.reach(resolve(&self.address).await?).await?).await
    }

    /// Connects to whichever of the name's addresses answers first.
    pub async fn reach(&self, addresses: Vec<SocketAddr>) -> Result<TcpStream> {
        let attempts = addresses.into_iter().zip(0..).map(|(address, rank)| {
            Box::pin(async move {
                tokio::time::sleep(HEAD_START * rank).await;
                TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))
            })
        });
        let (socket, _) = select_ok(attempts).await?;
        // Retrying a closed local port sooner or later connects the socket to itself, which would swallow messages.
        ensure!(socket.local_addr()? != socket.peer_addr()?, "nothing listens on {}", self.address);
        socket.set_nodelay(true)?;
        keep_alive(&socket)?;
        Ok(socket)
    }

    pub async fn secure(&self, socket: TcpStream) -> Result<Stream> {
        let Some((config, name)) = &self.tls else { return Ok(Stream::Left(socket)) };
        let secured = tls::connect(config, name.clone(), socket).await;
        Ok(Stream::Right(Box::new(
            secured.map_err(|error| anyhow!(error).context("the TLS handshake failed"))?.into(),
        )))
    }
}
