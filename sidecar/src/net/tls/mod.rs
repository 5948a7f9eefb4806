//! TLS set-up for both ends of a connection.

mod certificate;
mod explain;
mod handshake;
mod pem;
#[cfg(test)]
mod tests;
mod verifier;

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ClientConfig, ServerConfig, crypto::aws_lc_rs, sign::SingleCertAndKey};

use self::verifier::Verifier;
pub use self::{explain::explain, handshake::connect};
use crate::settings::Tls;

/// Cheap: the system's roots are loaded when the first certificate needs them.
pub fn client_config(tls: &Tls) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(tls, &provider)?));
    Ok(match &tls.identity {
        Some((cert, key)) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
            pem::identity(cert, key, &provider)?,
        ))),
        None => builder.with_no_client_auth(),
    })
}

/// Requires a certificate of each client if there is a CA or a fingerprint to check it against.
pub fn server_config(tls: &Tls) -> Result<ServerConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let (cert, key) = tls.identity.as_ref().context("a TLS listener needs `cert` and `key`")?;
    let builder =
        ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = if tls.ca.is_some() || !tls.fingerprints.is_empty() {
        builder.with_client_cert_verifier(Arc::new(Verifier::new(tls, &provider)?))
    } else {
        builder.with_no_client_auth()
    };
    let mut config =
        builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(pem::identity(cert, key, &provider)?)));
    // Syslog senders never read. One that closed with a ticket unread would reset the connection, and lose its tail.
    config.send_tls13_tickets = 0;
    Ok(config)
}
