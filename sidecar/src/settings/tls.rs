//! The TLS options of a source or a destination.

use super::{
    Pem, Tls,
    read::{Field, Section},
};

const KEYS: [&str; 5] = ["ca", "cert", "key", "peer", "fingerprint"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Client,
    /// A client whose URL may have a `key` that is meant for the server.
    HttpClient,
    Listener,
}

/// Reads the options if the scheme is `secure`, and otherwise refuses them: they would promise what is not done.
pub fn read(section: &Section, secure: bool, role: Role) -> Option<Tls> {
    let takes = |key: &&str| *key != "key" || role != Role::HttpClient || section.has("cert");
    if !secure {
        for key in KEYS.into_iter().filter(takes).filter(|key| section.has_own(key)) {
            section
                .all(key)
                .iter()
                .for_each(|field| field.refuse("has no effect without TLS; use a TLS scheme"));
        }
        return None;
    }
    // A template that left one of these empty must not turn a check off.
    for key in ["ca", "peer", "fingerprint"]
        .into_iter()
        .filter(|key| section.has(key) && section.all(key).is_empty())
    {
        section.field.refuse(format_args!("`{key}` has no value"));
    }
    let (cert, key) = (section.get("cert"), takes(&"key").then(|| section.get("key")).flatten());
    if role == Role::Listener && cert.is_none() && key.is_none() {
        section.field.refuse("a TLS listener needs `cert` and `key`");
    }
    let (ca, peers, fingerprints) = (section.get("ca"), section.all("peer"), section.all("fingerprint"));
    if let Some(pin) = fingerprints.first().filter(|_| section.has_own("ca") || section.has_own("peer")) {
        pin.refuse("takes the place of all other checks; leave out `ca` and `peer`");
    } else if let Some(peer) = peers.first().filter(|_| role == Role::Listener && ca.is_none()) {
        peer.refuse("needs `ca`, to check the client certificates that the names are in");
    }
    let tls = Tls {
        ca: ca.as_ref().and_then(pem),
        identity: identity(cert, key),
        peers: peers.iter().filter_map(peer).collect(),
        fingerprints: fingerprints.iter().filter_map(fingerprint).collect(),
    };
    Some(checked(tls, &section.field))
}

/// Finds bad PEM, or a key of another certificate, now rather than at the first connection.
pub fn checked(tls: Tls, field: &Field) -> Tls {
    if let Err(error) = crate::net::tls::client_config(&tls) {
        field.refuse(error);
    }
    tls
}

pub fn identity(cert: Option<Field>, key: Option<Field>) -> Option<(Pem, Pem)> {
    match (cert, key) {
        (Some(cert), Some(key)) => pem(&cert).zip(pem(&key)),
        (Some(cert), None) => cert.mistake("is given without its key"),
        (None, Some(key)) => key.mistake("is given without its certificate"),
        (None, None) => None,
    }
}

/// PEM text, or the path of a file that holds it.
pub fn pem(field: &Field) -> Option<Pem> {
    let text = field.filled_text()?;
    if text.contains("-----") || text.contains('\n') {
        return Some(Pem { origin: field.name().into(), text: text.into() });
    }
    let (path, text) = field.file_text()?;
    Some(Pem { origin: path.display().to_string(), text: text.into() })
}

pub fn peer(field: &Field) -> Option<String> {
    field.convert("a name such as logs.example.com or *.example.com", |name| {
        (!name.is_empty() && !name.contains([',', '/'])).then(|| name.to_ascii_lowercase())
    })
}

/// As rsyslog (`SHA1:AB:CD…`) and OpenSSL (`sha256 Fingerprint=AB:CD…`) print it, or plain hex.
fn fingerprint(field: &Field) -> Option<Vec<u8>> {
    field.convert("a SHA-256 or SHA-1 fingerprint in hex", |text| {
        let text = text.rsplit('=').next()?.to_ascii_lowercase().replace([':', '-', ' '], "");
        let hex = text.strip_prefix("sha256").or(text.strip_prefix("sha1")).unwrap_or(&text);
        let digits: Vec<u32> = hex.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
        matches!(digits.len(), 40 | 64)
            .then(|| digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
    })
}
