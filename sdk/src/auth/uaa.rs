//! UAA's token endpoint.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::{Grant, Token, UaaClient};
use crate::error::printable;
use crate::net::{join, request, shown};
use crate::settings::Plan;
use crate::{Error, ErrorKind};

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    expires_in: Option<u64>,
    scope: Option<String>,
    refresh_token: Option<String>,
}

/// Uses the refresh token while UAA takes it, then repeats the first grant.
pub(super) async fn log_in(
    plan: &Plan,
    uaa: &Url,
    client: &UaaClient,
    first: &Grant,
    refresh: &mut Option<SecretString>,
) -> Result<Token, Error> {
    let url = join(uaa, &["oauth", "token"]);
    let granted = match refresh.clone() {
        Some(token) => match ask(plan, &url, client, &Grant::Refresh(token)).await {
            Err(error) if error.kind() == ErrorKind::Unauthorized && !matches!(first, Grant::Refresh(_)) => {
                *refresh = None;
                ask(plan, &url, client, first).await?
            }
            outcome => outcome?,
        },
        None => ask(plan, &url, client, first).await?,
    };

    let mut token = Token::new(&granted.access_token)
        .map_err(|_| Error::new(ErrorKind::Server, format!("{} gave an unusable token", shown(&url))))?;
    if let Some(seconds) = granted.expires_in {
        token.expires_in(Duration::from_secs(seconds));
    }
    if let Some(scope) = granted.scope {
        token.scopes = Some(scope.split_whitespace().map(Into::into).collect());
    }
    if let Some(newer) = granted.refresh_token {
        *refresh = Some(newer.into());
    }
    Ok(token)
}

async fn ask(plan: &Plan, url: &Url, client: &UaaClient, grant: &Grant) -> Result<Granted, Error> {
    let form = match grant {
        Grant::ClientCredentials => vec![("grant_type", "client_credentials")],
        Grant::Password { user, password } => {
            vec![("grant_type", "password"), ("username", user), ("password", password.expose_secret())]
        }
        Grant::Refresh(token) => {
            vec![("grant_type", "refresh_token"), ("refresh_token", token.expose_secret())]
        }
    };
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let basic =
        BASE64_STANDARD.encode(format!("{}:{}", encode(&client.id), encode(client.secret.expose_secret())));
    let request = request(url)
        .method(Method::POST)
        .header(AUTHORIZATION, format!("Basic {basic}"))
        // A UAA in compatibility mode decodes the id and the secret only when told to.
        .header("X-CF-ENCODED-CREDENTIALS", "true")
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(ACCEPT, "application/json");

    let reply = plan.network.fetch(url, request, body, plan.tuning.connect_timeout).await?;
    if !matches!(reply.status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return reply.json("UAA");
    }
    // UAA's description of the error may quote the refresh token, so it is left out.
    let problem = match grant {
        Grant::ClientCredentials => format!(
            "the client `{}`: check its id and secret, and that it has the grant type client_credentials",
            printable(&client.id)
        ),
        Grant::Password { user, .. } => {
            format!("the user `{}`: check the name and the password", printable(user))
        }
        Grant::Refresh(_) => {
            "the refresh token: log in again (`cf login`), or use a client id and secret".into()
        }
    };
    Err(Error::new(ErrorKind::Unauthorized, format!("{} refused {problem}", shown(url))))
}
