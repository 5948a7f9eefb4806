//! TLS failures as sentences that name the cause and the remedy.

use std::{error::Error as StdError, fmt, io, sync::Arc};

use rustls::{AlertDescription as Alert, CertificateError, Error, OtherError};

/// Why the verifier refused a certificate.
struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The library shows a custom error through `Debug`.
impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl StdError for Refusal {}

/// `sentence` quotes the peer's certificate, which may hold any character.
pub(super) fn refusal(sentence: String) -> Error {
    CertificateError::Other(OtherError(Arc::new(Refusal(sentence.replace(char::is_control, "?"))))).into()
}

/// What to tell the operator, if TLS is anywhere among the causes of `error`. Under TLS 1.3 a server's refusal of our
/// certificate arrives on the first read, after the handshake.
pub fn explain(error: &(dyn StdError + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref::<Error>() {
        return Some(sentence(error));
    }
    // An I/O error's `source` skips the error that it wraps.
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => explain(wrapped),
        None => explain(error.source()?),
    }
}

fn sentence(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(CertificateError::Other(OtherError(refusal))) => refusal.to_string(),
        Error::InvalidCertificate(CertificateError::BadSignature) => {
            "the peer does not hold the key of the certificate that it sent, or that key is RSA under 2048 bits".into()
        }
        Error::NoCertificatesPresented => "the peer sent no certificate, and one is required".into(),
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the server requires a client certificate; give `cert` and `key`".into()
        }
        Error::AlertReceived(
            alert @ (Alert::BadCertificate
            | Alert::UnsupportedCertificate
            | Alert::CertificateRevoked
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::AccessDenied),
        ) => format!("the peer refused the certificate in our `cert` ({alert:?}); check its CA and its permitted names"),
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => {
            "the peer broke off the TLS handshake: it wants a client certificate, has no certificate of its own \
             (anonymous TLS), or shares no cipher with us"
                .into()
        }
        Error::AlertReceived(Alert::ProtocolVersion) | Error::PeerIncompatible(_) => {
            format!("the peer must offer TLS 1.2 or 1.3 with ECDHE and a certificate ({error})")
        }
        Error::InvalidMessage(_) => format!("the peer does not speak TLS; check the port and the scheme ({error})"),
        _ => format!("TLS failed: {error}"),
    }
}
