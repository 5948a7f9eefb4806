use std::pin::Pin;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::Token;
use crate::Error;

pub(crate) type TokenSource =
    Arc<dyn Fn() -> Pin<Box<dyn Future<Output = Result<String, String>>>> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Credentials {
    None,
    Fixed(SecretString),
    Source(TokenSource),
    Uaa {
        client: UaaClient,
        grant: Grant,
        /// An access token to start with.
        saved: Option<SecretString>,
    },
}

#[derive(Clone)]
pub(crate) struct UaaClient {
    pub id: String,
    pub secret: SecretString,
}

#[derive(Clone)]
pub(crate) enum Grant {
    ClientCredentials,
    Password { user: String, password: SecretString },
    Refresh(SecretString),
}

impl Credentials {
    pub fn uaa(client: UaaClient, grant: Grant) -> Self {
        Self::Uaa { client, grant, saved: None }
    }

    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::Fixed(token) => Token::new(token.expose_secret()).map(drop),
            Self::Uaa { client, .. } if client.id.is_empty() => {
                Err(Error::settings("the client id is empty"))
            }
            _ => Ok(()),
        }
    }
}

impl UaaClient {
    pub fn new(id: String, secret: String) -> Self {
        Self { id, secret: secret.into() }
    }

    /// The client through which users log in.
    pub fn cf() -> Self {
        Self::new("cf".into(), String::new())
    }
}
