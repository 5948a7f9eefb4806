//! Certificates and keys from PEM text. No error repeats the text, which may hold a key.

use anyhow::{Result, anyhow, ensure};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use secrecy::ExposeSecret;

use super::certificate::Certificate;
use crate::settings::Pem;

/// Pasting into YAML leaves indentation behind.
fn unindented(pem: &Pem) -> String {
    pem.text.expose_secret().lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

pub fn certificates(pem: &Pem) -> Result<Vec<CertificateDer<'static>>> {
    let origin = &pem.origin;
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(unindented(pem).as_bytes()).collect::<Result<_, _>>().map_err(
            |_| anyhow!("{origin} is damaged: PEM needs its BEGIN and END lines, with Base64 lines between"),
        )?;
    ensure!(!certificates.is_empty(), "{origin} holds no PEM certificate (-----BEGIN CERTIFICATE-----)");
    Ok(certificates)
}

pub fn identity(cert: &Pem, key: &Pem, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let chain = certificates(cert)?;
    let own = Certificate::parse(&chain[0])
        .map_err(|error| anyhow!("the certificate in {} {error}", cert.origin))?;
    let (text, origin) = (unindented(key), &key.origin);
    ensure!(
        !text.contains("ENCRYPTED"),
        "the key in {origin} has a passphrase; remove it with `openssl pkey`"
    );
    let der = PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| anyhow!("{origin} holds no whole PEM key (-----BEGIN PRIVATE KEY-----)"))?;
    let key = provider.key_provider.load_private_key(der).map_err(|_| {
        anyhow!("the key in {origin} is damaged, or is not RSA of 2048 bits or more, ECDSA or Ed25519")
    })?;
    // The library's own comparison refuses X.509 version 1.
    ensure!(
        key.public_key().is_none_or(|public| public == own.public_key),
        "the key in {origin} does not belong to the first certificate in {} ({})",
        cert.origin,
        own.subject
    );
    Ok(CertifiedKey::new(chain, key))
}
