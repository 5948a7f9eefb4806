//! A client's handshake, up to the server's verdict on the client's certificate.

use std::{
    io::{self, ErrorKind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rustls::{
    ClientConfig, SignatureScheme, client::ResolvesClientCert, pki_types::ServerName, sign::CertifiedKey,
};
use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};

/// What a server gets to refuse us in, on top of the time that the handshake took.
const VERDICT: Duration = Duration::from_millis(200);

/// A server that asks for a certificate refuses it only after the handshake has ended for us. Waiting for that keeps
/// messages from being written, and counted as delivered, to a connection that was never accepted.
pub async fn connect(
    config: &ClientConfig,
    name: ServerName<'static>,
    socket: TcpStream,
) -> io::Result<TlsStream<TcpStream>> {
    let (mut config, began) = (config.clone(), Instant::now());
    let request =
        Arc::new(Request { resolver: config.client_auth_cert_resolver.clone(), was_made: false.into() });
    config.client_auth_cert_resolver = request.clone();
    // A resumed session would skip the request, and the check of the server's certificate.
    config.resumption = rustls::client::Resumption::disabled();
    let mut stream = TlsConnector::from(Arc::new(config)).connect(name, socket).await?;
    if !request.was_made.load(Relaxed) {
        return Ok(stream);
    }
    // Neither syslog nor RELP has the server speak first, so this read takes nothing from them.
    match timeout(VERDICT + began.elapsed(), stream.read_u8()).await {
        Ok(Err(error)) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            Err(io::Error::other(
                "the server asked for a client certificate and then closed the connection; check `cert` and `key` \
                 against its CA and its permitted names",
            ))
        }
        Ok(Err(error)) => Err(error),
        Ok(Ok(_)) | Err(_) => Ok(stream),
    }
}

/// Notes whether the server asks for a certificate.
#[derive(Debug)]
struct Request {
    resolver: Arc<dyn ResolvesClientCert>,
    was_made: AtomicBool,
}

impl ResolvesClientCert for Request {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_made.store(true, Relaxed);
        self.resolver.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.resolver.has_certs()
    }
}
