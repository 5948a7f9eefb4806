//! The login that the `cf` CLI has saved.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::Url;

use super::{Credentials, Grant, UaaClient};
use crate::Error;
use crate::error::printable;
use crate::net::{is_secure, shown};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct CfConfig {
    target: String,
    uaa_endpoint: String,
    doppler_end_point: String,
    access_token: String,
    refresh_token: String,
    #[serde(rename = "UAAOAuthClient")]
    client: String,
    #[serde(rename = "UAAOAuthClientSecret")]
    client_secret: String,
    #[serde(rename = "UAAGrantType")]
    grant_type: String,
}

impl CfConfig {
    pub fn read(path: Option<&Path>) -> Result<Self, Error> {
        let path = path.map(PathBuf::from).unwrap_or_else(|| {
            let cf_home = std::env::var_os("CF_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
            cf_home.or_else(std::env::home_dir).unwrap_or_default().join(".cf").join("config.json")
        });
        let unreadable = |cause: String| {
            Error::settings(format!(
                "cannot read the cf CLI's login in {}: {cause}; run `cf login`",
                path.display()
            ))
        };
        let text = std::fs::read_to_string(&path).map_err(|error| unreadable(error.to_string()))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| unreadable(format!("unexpected content at line {}", error.line())))
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn uaa(&self) -> Option<&str> {
        Some(self.uaa_endpoint.as_str()).filter(|uaa| !uaa.is_empty())
    }

    pub fn credentials(&self) -> Result<Credentials, Error> {
        let grant = if self.grant_type == "client_credentials" && !self.client_secret.is_empty() {
            Grant::ClientCredentials
        } else if !self.refresh_token.is_empty() {
            Grant::Refresh(self.refresh_token.as_str().into())
        } else if !self.access_token.is_empty() {
            return Ok(Credentials::Fixed(self.access_token.as_str().into()));
        } else {
            return Err(Error::settings("the cf CLI is not logged in: run `cf login`"));
        };
        let client = match self.client.as_str() {
            "" => UaaClient::cf(),
            id => UaaClient::new(id.into(), self.client_secret.clone()),
        };
        Ok(Credentials::Uaa { client, grant, saved: Some(self.access_token.as_str().into()) })
    }

    /// The user's token must not go to another foundation, or lose its TLS, through a slip in the URL.
    pub fn check_is_for(&self, url: &Url) -> Result<(), Error> {
        // The CLI does not save the gateway's address, which by convention is beside the API's.
        let gateway = self.target.replacen("://api.", "://log-stream.", 1);
        let mut known = [&self.target, &self.doppler_end_point, &gateway]
            .into_iter()
            .filter_map(|url| Url::parse(url).ok());
        if known.any(|known| known.host() == url.host() && (is_secure(url) || !is_secure(&known))) {
            return Ok(());
        }
        Err(Error::settings(format!(
            "the cf CLI is logged in to {}, not to {}: log in there, or give a client id and secret",
            printable(&self.target),
            shown(url)
        )))
    }
}
