//! The one place where a TLS configuration is built, and its failures explained.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::ResolvesClientCert;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;
use url::Url;

use super::{Io, failure, shown};
use crate::error::printable;
use crate::{Error, ErrorKind};

/// rustls asks for 4 KiB at a time, which would be a system call for every six envelopes.
const READ_AHEAD: usize = 128 << 10;

#[derive(Clone, Default)]
pub(crate) struct TlsSettings {
    pub ca_pems: Vec<Vec<u8>>,
    /// A certificate chain and its key, as PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    pub config: Option<Arc<ClientConfig>>,
}

pub(super) struct Tls {
    roots: Vec<CertificateDer<'static>>,
    identity: Option<Arc<dyn ResolvesClientCert>>,
    /// Built on first use, as loading the system's roots is slow and a plain stream needs none.
    config: OnceLock<Result<Arc<ClientConfig>, Error>>,
}

impl Tls {
    pub fn new(settings: TlsSettings) -> Result<Self, Error> {
        if settings.config.is_some() && (settings.identity.is_some() || !settings.ca_pems.is_empty()) {
            return Err(Error::settings(
                "a TLS configuration is set, so put the CA and the client certificate in it",
            ));
        }
        let mut roots = Vec::new();
        for pem in &settings.ca_pems {
            roots.extend(certificates("the CA", pem)?);
        }
        if RootCertStore::empty().add_parsable_certificates(roots.iter().cloned()).1 > 0 {
            return Err(Error::settings("the CA's PEM holds something that is not an X.509 certificate"));
        }
        Ok(Self {
            roots,
            identity: settings.identity.map(|(chain, key)| identity(&chain, &key)).transpose()?,
            config: settings.config.map(Ok).map(OnceLock::from).unwrap_or_default(),
        })
    }

    pub fn may_have_identity(&self) -> bool {
        self.identity.is_some() || self.config.get().is_some()
    }

    pub async fn connect(
        &self,
        url: &Url,
        name: &str,
        protocol: &[u8],
        io: Box<dyn Io>,
    ) -> Result<Box<dyn Io>, Error> {
        let mut config = ClientConfig::clone(&*self.config.get_or_init(|| self.build()).clone()?);
        config.alpn_protocols = vec![protocol.to_vec()];
        let name = ServerName::try_from(name.to_owned()).map_err(|_| {
            Error::settings(format!("the host of {} cannot be checked against a certificate", shown(url)))
        })?;
        let stream = TlsConnector::from(Arc::new(config))
            .connect(name, BufReader::with_capacity(READ_AHEAD, io))
            .await;
        Ok(Box::new(stream.map_err(|error| failure(url, &error))?))
    }

    fn build(&self) -> Result<Arc<ClientConfig>, Error> {
        let unusable = |error| {
            Error::settings(format!("TLS cannot be set up: {error}; give the platform's CA certificate"))
        };
        let provider = Arc::new(default_provider());
        let verifier =
            Verifier::new_with_extra_roots(self.roots.iter().cloned(), provider.clone()).map_err(unusable)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(Arc::new(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(identity.clone()),
            None => builder.with_no_client_auth(),
        }))
    }
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Error::settings(format!("{what} must be PEM text, from -----BEGIN CERTIFICATE----- to its END line"))
    })
}

fn identity(chain: &[u8], key: &[u8]) -> Result<Arc<dyn ResolvesClientCert>, Error> {
    let key = PrivateKeyDer::from_pem_slice(without_bom(key))
        .map_err(|_| Error::settings("the client key must be an unencrypted private key, as PEM text"))?;
    let certified =
        CertifiedKey::from_der(certificates("the client certificate", chain)?, key, &default_provider())
            .map_err(|error| {
                Error::settings(format!("the client certificate and key do not make a pair: {error}"))
            })?;
    Ok(Arc::new(SingleCertAndKey::from(certified)))
}

/// The TLS failure behind `error`, if there is one, with its remedy.
pub(super) fn explain(url: &Url, error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    let cause = std::iter::successors(Some(error), |error| error.source())
        .find_map(|error| error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<rustls::Error>())?;
    let remedy = match cause {
        rustls::Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        ) => "its certificate is not signed by a trusted CA; give the platform's CA certificate",
        rustls::Error::InvalidCertificate(_) => {
            "check the host name, this machine's clock and the server's certificate"
        }
        rustls::Error::InvalidMessage(_) => {
            "the server does not speak TLS on this port; check the scheme and the port"
        }
        rustls::Error::AlertReceived(
            AlertDescription::CertificateRequired
            | AlertDescription::BadCertificate
            | AlertDescription::CertificateExpired
            | AlertDescription::DecryptError
            | AlertDescription::UnknownCA,
        ) => "the server wants a current client certificate that the platform's CA has signed",
        _ => "check the address and the server's TLS settings",
    };
    let message = format!("TLS with {} failed ({}): {remedy}", shown(url), printable(cause.to_string()));
    Some(Error::new(ErrorKind::Tls, message))
}
