use std::fmt;

/// Why a nozzle could not start, or has ended. The text names the address, the cause and the remedy, and
/// never a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings are wrong in themselves; trying again cannot help.
    Settings,
    /// No answer: the name, the network, the proxy or a timeout.
    Unreachable,
    /// The TLS handshake failed, usually over a certificate.
    Tls,
    /// The secret, the password or the token was refused.
    Unauthorized,
    /// The token is good but lacks the scope for this stream.
    MissingScope,
    /// The server has no such path or app, or the platform no such stream.
    NotFound,
    /// The server answered, but with a failure or with something else than its protocol.
    Server,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Settings, message)
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the settings are wrong in themselves. Any other error may pass when the platform changes.
    pub fn is_settings(&self) -> bool {
        self.kind == ErrorKind::Settings
    }
}

/// An error and its causes, on one line.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut texts: Vec<String> = causes.map(ToString::to_string).collect();
    texts.dedup();
    // rustls ends one of its errors with a link that is for programmers.
    printable(texts.join(": ").split(": https://docs.rs/").next().unwrap_or_default())
}

/// Someone else's text made fit for a log line or a terminal: short, and without control characters.
pub(crate) fn printable(text: impl AsRef<[u8]>) -> String {
    const MAX_CHARACTERS: usize = 200;
    let text = String::from_utf8_lossy(text.as_ref());
    text.trim().chars().take(MAX_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A duration for people: `0.3 s`, `42 s`, `7 min`.
pub(crate) fn seconds(duration: std::time::Duration) -> impl fmt::Display {
    fmt::from_fn(move |f| match duration.as_secs_f64() {
        seconds @ ..10.0 => write!(f, "{seconds:.1} s"),
        seconds @ ..120.0 => write!(f, "{seconds:.0} s"),
        seconds => write!(f, "{:.0} min", seconds / 60.0),
    })
}
