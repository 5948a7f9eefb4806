//! Finding the platform's addresses, and holding a good token for them.

mod cf_cli;
mod credentials;
mod discovery;
mod token;
mod uaa;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

pub(crate) use self::cf_cli::CfConfig;
use self::credentials::TokenSource;
pub(crate) use self::credentials::{Credentials, Grant, UaaClient};
pub(crate) use self::discovery::discover;
pub(crate) use self::token::Token;
use crate::error::{printable, seconds};
use crate::reader::Backoff;
use crate::settings::Plan;
use crate::{Error, ErrorKind};

/// The nozzle's token, shared by its connections.
pub(crate) struct Tokens {
    plan: Rc<Plan>,
    uaa: Option<Url>,
    current: RefCell<Option<Rc<Token>>>,
    changed: Notify,
    /// The latest refresh token. Holding the lock is the right to ask for a token.
    refresh: Mutex<Option<SecretString>>,
}

impl Tokens {
    pub fn new(plan: Rc<Plan>, uaa: Option<Url>) -> Self {
        let (saved, refresh) = match &plan.credentials {
            Credentials::Uaa { saved, grant: Grant::Refresh(refresh), .. } => {
                (saved.clone(), Some(refresh.clone()))
            }
            Credentials::Uaa { saved, .. } => (saved.clone(), None),
            _ => (None, None),
        };
        let current = saved.and_then(|token| Token::new(token.expose_secret()).ok()).map(Rc::new);
        Self {
            plan,
            uaa,
            current: RefCell::new(current),
            changed: Notify::new(),
            refresh: Mutex::new(refresh),
        }
    }

    /// A token that is not known to have expired, if one can be had.
    pub async fn get(&self) -> Result<Rc<Token>, Error> {
        let current = self.current.borrow().clone();
        match current {
            Some(token) if !token.has_expired() => Ok(token),
            stale => self.replace(stale.as_ref()).await,
        }
    }

    /// Runs `attempt` with the token, and once more with a new one if that is refused.
    pub async fn with<T>(&self, attempt: impl AsyncFn(&Token) -> Result<T, Error>) -> Result<T, Error> {
        let token = self.get().await?;
        match attempt(&token).await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Unauthorized | ErrorKind::MissingScope)
                    && !matches!(self.plan.credentials, Credentials::Fixed(_)) =>
            {
                attempt(&*self.replace(Some(&token)).await?).await
            }
            outcome => outcome,
        }
    }

    /// Renews the token ahead of its expiry, so that a reconnect waits for no login and survives a short
    /// outage of UAA. A failure that matters is reported by the reconnect that meets it.
    pub async fn keep_fresh(&self) {
        let mut backoff = Backoff::new();
        loop {
            let current = self.current.borrow().clone();
            let Some(due) = current.as_ref().and_then(|token| token.renew_at) else {
                self.changed.notified().await;
                continue;
            };
            sleep_until(due.max(Instant::now() + Duration::from_millis(500))).await;
            match self.replace(current.as_ref()).await {
                Ok(_) => backoff = Backoff::new(),
                Err(_) => sleep(backoff.next_delay()).await,
            }
        }
    }

    /// Gets a token in place of `stale`, unless someone else just has.
    async fn replace(&self, stale: Option<&Rc<Token>>) -> Result<Rc<Token>, Error> {
        let mut refresh = self.refresh.lock().await;
        let current = self.current.borrow().clone();
        if let Some(current) = current.filter(|current| stale.is_none_or(|stale| !Rc::ptr_eq(current, stale)))
        {
            return Ok(current);
        }
        let token = Rc::new(match (&self.plan.credentials, &self.uaa) {
            (Credentials::Fixed(token), _) => Token::new(token.expose_secret())?,
            (Credentials::Source(source), _) => ask(source.clone(), self.plan.tuning.connect_timeout).await?,
            (Credentials::Uaa { client, grant, .. }, Some(uaa)) => {
                uaa::log_in(&self.plan, uaa, client, grant, &mut refresh).await?
            }
            _ => return Err(Error::settings("there are no credentials, or no UAA to take them")),
        });
        self.current.replace(Some(token.clone()));
        self.changed.notify_one();
        Ok(token)
    }
}

/// Calls the author's source on another thread, where blocking it harms no connection.
async fn ask(source: TokenSource, limit: Duration) -> Result<Token, Error> {
    let runtime = tokio::runtime::Handle::current();
    let (_waiting, abandoned) = oneshot::channel::<()>();
    let call = tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = abandoned => Err(String::new()),
                token = async { source().await } => token,
            }
        })
    });
    let cause = match timeout(limit, call).await {
        Ok(Ok(Ok(token))) => match Token::new(&token) {
            Ok(token) => return Ok(token),
            Err(error) => error.to_string(),
        },
        Ok(Ok(Err(error))) => printable(error),
        Ok(Err(_)) => "it panicked".into(),
        Err(_) => format!("no answer within {}", seconds(limit)),
    };
    Err(Error::new(ErrorKind::Unauthorized, format!("the token source failed: {cause}")))
}
