use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hyper::header::HeaderValue;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use crate::net::shown;
use crate::{Error, ErrorKind};

/// An access token, and what is known about it. That only times renewals and explains refusals: the
/// server is the judge.
pub(crate) struct Token {
    pub header: HeaderValue,
    pub scopes: Option<Vec<String>>,
    pub renew_at: Option<Instant>,
    expires_at: Option<Instant>,
}

#[derive(Default, Deserialize)]
struct Claims {
    exp: Option<u64>,
    scope: Option<Vec<String>>,
}

impl Token {
    pub fn new(text: &str) -> Result<Self, Error> {
        let token = match text.trim_start_matches('\u{feff}').split_whitespace().collect::<Vec<_>>()[..] {
            [scheme, token] if scheme.eq_ignore_ascii_case("bearer") => token,
            [token] if !token.eq_ignore_ascii_case("bearer") => token,
            _ => "",
        };
        // The platform strips the scheme only in lower case.
        let mut header = HeaderValue::try_from(format!("bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty() && token.is_ascii())
            .ok_or_else(|| {
                Error::settings("the token is empty or is not one word; `cf oauth-token` prints one")
            })?;
        header.set_sensitive(true);

        let claims = claims(token).unwrap_or_default();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let expires_at = claims
            .exp
            .and_then(|exp| Instant::now().checked_add(Duration::from_secs(exp).saturating_sub(now)));
        Ok(Self { header, scopes: claims.scope, renew_at: None, expires_at })
    }

    /// UAA's word on the lifetime, which does not depend on this machine's clock.
    pub fn expires_in(&mut self, lifetime: Duration) {
        self.expires_at = Instant::now().checked_add(lifetime);
        self.renew_at = self.expires_at.map(|end| end - lifetime / 4);
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Instant::now())
    }

    /// Fails if the token is known to have none of the `accepted` scopes.
    pub fn check_scope(&self, accepted: &[&str]) -> Result<(), Error> {
        match (&self.scopes, accepted) {
            (Some(scopes), [first, ..]) if !scopes.iter().any(|scope| accepted.contains(&scope.as_str())) => {
                Err(Error::new(
                    ErrorKind::MissingScope,
                    format!(
                        "the token lacks the scope {}: add it to the client's authorities (`uaac client update ID \
                         --authorities {first}`), or add the user to that group",
                        accepted.join(" or ")
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Why the server at `url` may have refused this token.
    pub fn refusal(&self, url: &Url, accepted: &[&str]) -> Error {
        let (kind, reason) = match (self.check_scope(accepted), accepted) {
            _ if self.has_expired() => (
                ErrorKind::Unauthorized,
                "it has expired; get a new one, or log in with a client id and secret".into(),
            ),
            (Err(missing), _) => (missing.kind(), missing.to_string()),
            (Ok(()), []) => (ErrorKind::Unauthorized, "check that it is current and may see the app".into()),
            (Ok(()), [scope, ..]) => (
                ErrorKind::Unauthorized,
                format!(
                    "check that it is current, is from this platform and has the scope {scope}, and that UAA is up"
                ),
            ),
        };
        Error::new(kind, format!("{} refused the token: {reason}", shown(url)))
    }
}

fn claims(jwt: &str) -> Option<Claims> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()
}
