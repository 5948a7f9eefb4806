//! Decides whether the peer's certificate is acceptable, by the same rules for servers and for clients.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};

use super::{
    certificate::{Certificate, name_matches},
    explain::refusal,
    pem,
};
use crate::settings::Tls;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

#[derive(Debug)]
pub struct Verifier {
    /// `None` is the system's roots.
    ca: Option<Authority>,
    peers: Vec<String>,
    fingerprints: Vec<Vec<u8>>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Authority {
    origin: String,
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

/// What the peer sent, and what for.
struct Offer<'a> {
    der: &'a CertificateDer<'a>,
    intermediates: &'a [CertificateDer<'a>],
    /// The host that we dialled, if the peer is a server.
    host: Option<&'a str>,
    now: UnixTime,
}

impl Verifier {
    pub fn new(tls: &Tls, provider: &CryptoProvider) -> Result<Self> {
        let ca = tls.ca.as_ref().map(|ca| {
            let (certificates, mut roots) = (pem::certificates(ca)?, RootCertStore::empty());
            for (number, certificate) in (1..).zip(&certificates) {
                let added = roots.add(certificate.clone());
                ensure!(added.is_ok(), "certificate {number} in {} is not valid X.509", ca.origin);
            }
            Ok(Authority { origin: ca.origin.clone(), certificates, roots })
        });
        Ok(Self {
            ca: ca.transpose()?,
            peers: tls.peers.clone(),
            fingerprints: tls.fingerprints.clone(),
            algorithms: provider.signature_verification_algorithms,
        })
    }

    fn verify(&self, offer: &Offer) -> Result<(), Error> {
        let whose = if offer.host.is_some() { "server" } else { "client" };
        let certificate = Certificate::parse(offer.der)
            .map_err(|error| refusal(format!("the {whose}'s certificate {error}")))?;
        self.check(offer, &certificate).map_err(|problem| {
            let (subject, print) = (&certificate.subject, digest(&SHA256, offer.der));
            let print: String = print.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            refusal(format!(
                "the {whose}'s certificate {subject:.200} {problem} (its SHA-256 fingerprint is {print})"
            ))
        })
    }

    /// An error completes the sentence "the certificate …".
    fn check(&self, offer: &Offer, certificate: &Certificate) -> Result<()> {
        if !self.fingerprints.is_empty() {
            let prints = [&SHA256, &SHA1_FOR_LEGACY_USE_ONLY].map(|algorithm| digest(algorithm, offer.der));
            let pinned = prints.iter().any(|print| self.fingerprints.iter().any(|pin| pin == print.as_ref()));
            ensure!(pinned, "is not one that `fingerprint` names");
            return Ok(());
        }
        let now = offer.now.as_secs();
        ensure!(now <= certificate.not_after, "expired at {}", date(certificate.not_after));
        ensure!(
            now >= certificate.not_before,
            "is not valid until {}, and this machine's clock says {}",
            date(certificate.not_before),
            date(now)
        );
        let is_the_ca = self.ca.as_ref().is_some_and(|ca| ca.certificates.contains(offer.der));
        let common_name_counts = is_the_ca || self.check_chain(offer, certificate)?;
        self.check_name(offer, certificate, common_name_counts)
    }

    /// Returns whether the operator's own CA vouches for the common name. That name escapes name constraints, so it
    /// does only if there are none on the way.
    fn check_chain(&self, offer: &Offer, certificate: &Certificate) -> Result<bool> {
        const PIN: &str = "replace it, or pin it with `fingerprint`";
        let roots = &self.ca.as_ref().map_or_else(|| &*SYSTEM_ROOTS, |ca| &ca.roots).roots;
        let usage = if offer.host.is_some() { KeyUsage::server_auth() } else { KeyUsage::client_auth() };
        let checked = EndEntityCert::try_from(offer.der).and_then(|own| {
            let path = own.verify_for_usage(
                self.algorithms.all,
                roots,
                offer.intermediates,
                offer.now,
                usage,
                None,
                None,
            )?;
            Ok(path.intermediate_certificates().next().is_none() && path.anchor().name_constraints.is_none())
        });
        let error = match checked {
            Ok(unconstrained) => return Ok(unconstrained && self.ca.is_some()),
            Err(error) => error,
        };

        use webpki::Error::*;
        let trusted = self.ca.as_ref().map_or("the system's roots", |ca| &ca.origin);
        let issuer = &certificate.issuer;
        let other = |wrong: &dyn Fn(&Certificate) -> bool| {
            let mut chain = offer.intermediates.iter().filter_map(|der| Certificate::parse(der).ok());
            chain.find(wrong).map_or("a certificate".into(), |found| found.subject)
        };
        Err(match error {
            _ if certificate.subject == *issuer && !matches!(error, RequiredEkuNotFoundContext(_)) => {
                anyhow!("is self-signed and not in {trusted}; give it as `ca`, or pin it with `fingerprint`")
            }
            UnknownIssuer if roots.is_empty() => {
                anyhow!("cannot be checked: the system has no roots; give `ca`")
            }
            UnknownIssuer => anyhow!(
                "was issued by {issuer:.200}, which does not lead to {trusted}; give that CA as `ca`, or have the peer \
                 send its intermediate certificates"
            ),
            InvalidSignatureForPublicKey => {
                anyhow!(
                    "was not signed by the key that {trusted} has for {issuer:.200}; was the CA replaced?"
                )
            }
            CertExpired { not_after, .. } => {
                let expired = other(&|issuer| issuer.not_after == not_after.as_secs());
                anyhow!("depends on {expired:.200}, which expired at {}", date(not_after.as_secs()))
            }
            CertNotValidYet { not_before, .. } => {
                let early = other(&|issuer| issuer.not_before == not_before.as_secs());
                anyhow!("depends on {early:.200}, which is not valid until {}", date(not_before.as_secs()))
            }
            UnsupportedCertVersion => {
                anyhow!("is X.509 version 1, which cannot be checked against a CA; {PIN}")
            }
            CaUsedAsEndEntity => anyhow!("is a CA's certificate; {PIN}"),
            RequiredEkuNotFoundContext(_) => {
                anyhow!("has an extended key usage that rules out this use; {PIN}")
            }
            UnsupportedSignatureAlgorithmContext(_) | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                anyhow!("is signed with an algorithm that is no longer safe, such as SHA-1; {PIN}")
            }
            other => anyhow!("is refused ({other}); {PIN}"),
        })
    }

    fn check_name(&self, offer: &Offer, certificate: &Certificate, common_name_counts: bool) -> Result<()> {
        let wanted: Vec<&str> = if self.peers.is_empty() {
            offer.host.into_iter().collect()
        } else {
            self.peers.iter().map(|peer| &**peer).collect()
        };
        let names = match &certificate.names[..] {
            [] if common_name_counts => certificate.common_name.as_slice(),
            names => names,
        };
        if wanted.is_empty()
            || names.iter().any(|name| wanted.iter().any(|wanted| name_matches(wanted, name)))
        {
            return Ok(());
        }
        ensure!(!names.is_empty(), "has no subjectAltName; replace it, or pin it with `fingerprint`");
        let (names, wanted) = (names.join(", "), wanted.join(" or "));
        bail!(
            "is for {names:.300}, not for {wanted}; if that is right, say so with `peer` (in a manifest, `permitted_peer`)"
        )
    }

    /// The peer's proof that it holds the key. The library's own check would refuse X.509 version 1.
    fn tls12_signature(
        &self,
        message: &[u8],
        der: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(der)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the curve, so it stands for several algorithms.
        let offered = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = offered.flat_map(|(_, algorithms)| *algorithms);
        let valid =
            algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok());
        valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn tls13_signature(
        &self,
        message: &[u8],
        der: &[u8],
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(der)?, signed, &self.algorithms)
    }
}

fn public_key(der: &[u8]) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    Ok(Certificate::parse(der).map_err(|_| CertificateError::BadEncoding)?.public_key)
}

fn date(unix_seconds: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or(jiff::Timestamp::MAX)
}

/// The methods that the library's two verifier traits have in common.
macro_rules! signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.tls12_signature(message, der, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.tls13_signature(message, der, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(&Offer { der, intermediates, host: Some(&host.to_str()), now })?;
        Ok(ServerCertVerified::assertion())
    }

    signature_methods!();
}

impl ClientCertVerifier for Verifier {
    /// With no hints, a client sends the certificate that it has, and a refusal can then say what is wrong with it.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(&Offer { der, intermediates, host: None, now })?;
        Ok(ClientCertVerified::assertion())
    }

    signature_methods!();
}
