//! Settings that have been checked, with what the URL says merged in.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use super::builder::{Login, Tuning};
use super::{Builder, Selection, Selector, Transport};
use crate::auth::{CfConfig, Credentials, Grant, UaaClient};
use crate::envelope::guid;
use crate::error::printable;
use crate::net::{Network, shown};
use crate::{Encoding, Error};

const MIN_BUFFER_SIZE: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 64;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// A base URL, without credentials or query.
#[derive(Clone)]
pub(crate) enum Address {
    /// The Cloud Controller, which knows where the stream is.
    Api(Url),
    Stream(Url),
}

pub(crate) struct Plan {
    pub address: Address,
    pub transport: Transport,
    pub subscription: String,
    pub selection: Selection,
    pub credentials: Credentials,
    pub uaa: Option<Url>,
    pub network: Network,
    pub tuning: Tuning,
}

impl Plan {
    pub fn new(builder: &Builder) -> Result<Self, Error> {
        let (credentials, cf_config) = match &builder.login {
            Login::Given(credentials) => (credentials.clone(), None),
            Login::CfCli(path) => {
                let config = CfConfig::read(path.as_deref())?;
                (config.credentials()?, Some(config))
            }
        };
        let url = builder.url.as_deref().or(cf_config.as_ref().map(CfConfig::target)).unwrap_or_default();
        let mut plan = Self::from_url(url, builder)?;
        if !matches!(credentials, Credentials::None) {
            plan.credentials = credentials;
        }
        if let Some(config) = &cf_config {
            let (Address::Api(url) | Address::Stream(url)) = &plan.address;
            config.check_is_for(url)?;
        }
        let uaa = builder.uaa.as_deref().or(cf_config.as_ref().and_then(CfConfig::uaa));
        plan.uaa = uaa.map(|uaa| parse("UAA's URL", uaa, &["https", "http"])).transpose()?;
        plan.apply(builder)?;
        plan.check()?;
        Ok(plan)
    }

    pub fn encoding(&self) -> Encoding {
        if self.transport == Transport::Firehose { Encoding::V1 } else { Encoding::V2 }
    }

    pub fn needs_token(&self) -> bool {
        match self.transport {
            #[cfg(feature = "rlp")]
            Transport::Rlp(_) => false,
            _ => true,
        }
    }

    fn from_url(text: &str, builder: &Builder) -> Result<Self, Error> {
        let mut url = parse("the nozzle's URL", text, &["https", "http", "wss", "ws", "grpcs"])?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut plan = Self {
            address: Address::Api(url.clone()),
            transport: Transport::Firehose,
            subscription: String::new(),
            selection: Selection::default(),
            credentials: Credentials::None,
            uaa: None,
            network: Network::new(builder.tls.clone(), builder.proxy.as_deref())?,
            tuning: builder.tuning,
        };
        if !url.username().is_empty() {
            let client = UaaClient::new(decode(url.username()), decode(url.password().unwrap_or_default()));
            plan.credentials = Credentials::uaa(client, Grant::ClientCredentials);
        }

        let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (base, direct) = match (url.scheme(), &segments[..]) {
            ("ws" | "wss", [base @ .., "firehose", id]) => {
                plan.subscription = decode(id);
                (base, Some(Transport::Firehose))
            }
            ("ws" | "wss", [base @ .., "apps", app, "stream"]) => {
                plan.selection.app = Some(decode(app));
                (base, Some(Transport::Firehose))
            }
            ("ws" | "wss", [] | ["firehose"]) => (&[][..], Some(Transport::Firehose)),
            ("ws" | "wss", _) => {
                return Err(Error::settings(format!(
                    "{} is not a Firehose address: its path must be /firehose/SUBSCRIPTION-ID or /apps/GUID/stream",
                    shown(&url)
                )));
            }
            ("grpcs", _) => (&[][..], Some(rlp(&url)?)),
            (_, [base @ .., "v2", "read"]) => (base, Some(gateway()?)),
            (_, base) => (base, None),
        };
        let base = base.join("/");
        plan.transport = direct.clone().unwrap_or(Transport::Firehose);
        for (key, value) in url.query_pairs() {
            plan.read_parameter(&key, &value)?;
        }
        if let Some(transport) = &builder.transport {
            plan.transport = transport.clone();
        }
        if direct.as_ref().is_some_and(|direct| *direct != plan.transport) {
            return Err(Error::settings(format!(
                "{} is the address of another stream: to choose the stream, give the API's URL, https://api.SYSTEM-DOMAIN",
                shown(&url)
            )));
        }

        url.set_path(&base);
        url.set_query(None);
        // These fail only for a URL without a host.
        let _ = (url.set_username(""), url.set_password(None));
        plan.address = if direct.is_some() { Address::Stream(url) } else { Address::Api(url) };
        Ok(plan)
    }

    fn read_parameter(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let wrong = |choices| {
            Error::settings(format!("{key}={} in the nozzle's URL: use {choices}", printable(value)))
        };
        match (key.to_ascii_lowercase().as_str(), value.to_ascii_lowercase().as_str()) {
            ("subscription" | "shard_id", _) => self.subscription = value.into(),
            ("stream", "firehose" | "v1") => self.transport = Transport::Firehose,
            ("stream", "gateway" | "v2") => self.transport = gateway()?,
            ("stream", _) => return Err(wrong("firehose or gateway")),
            (key, _) if self.selection.read_parameter(key, value) => {}
            ("filter-type", _) => return Err(wrong("logs or metrics")),
            _ => {
                return Err(Error::settings(format!(
                    "the nozzle's URL has the unknown parameter `{}`: use subscription, stream, app, source_id, \
                     filter-type, log, counter, counter.name, gauge, gauge.name, timer, event or deterministic_name",
                    printable(key)
                )));
            }
        }
        Ok(())
    }

    fn apply(&mut self, builder: &Builder) -> Result<(), Error> {
        let (given, selection) = (builder.selection.clone(), &mut self.selection);
        if !given.selectors.is_empty() {
            selection.selectors = given.selectors;
        }
        if !given.source_ids.is_empty() {
            selection.source_ids = given.source_ids;
        }
        selection.app = given.app.or(selection.app.take()).map(|app| app.to_ascii_lowercase());
        selection.deterministic_name = given.deterministic_name.or(selection.deterministic_name.take());
        if let Some(subscription) = &builder.subscription {
            self.subscription.clone_from(subscription);
        }
        match &selection.app {
            Some(app) if guid(app.as_str().into()).is_none() => Err(Error::settings(format!(
                "`{}` is not an app's GUID: `cf app NAME --guid` prints it",
                printable(app)
            ))),
            Some(_) if !selection.source_ids.is_empty() => Err(Error::settings(
                "both an app and source ids are set: give the app's GUID as one more source id",
            )),
            Some(_) if self.subscription.is_empty() => {
                // Overlapping gateway streams must share their envelopes, not both get them.
                self.subscription = unique_id("app");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Moves to a subscription that nobody else reads.
    pub fn leave_subscription(&mut self) {
        self.subscription = unique_id(&format!("{}-probe", self.subscription));
    }

    fn check(&self) -> Result<(), Error> {
        let (tuning, selectors) = (&self.tuning, &self.selection.selectors);
        let is_v1 = self.encoding() == Encoding::V1;
        let is_direct = matches!(self.address, Address::Stream(_));
        let times = [
            tuning.connect_timeout,
            tuning.idle_timeout,
            tuning.gateway_stream_timeout,
            #[cfg(feature = "names")]
            tuning.name_cache_time,
        ];
        let mistakes = [
            (
                self.subscription.is_empty(),
                "there is no subscription id: end a wss:// URL in /firehose/ID, or add ?subscription=ID to the API's",
            ),
            (
                is_v1 && (self.subscription.contains('/') || matches!(&*self.subscription, "." | "..")),
                "the Firehose takes no subscription id that contains `/`, or is `.` or `..`",
            ),
            (
                is_v1
                    && !selectors.is_empty()
                    && selectors.iter().all(|selector| *selector == Selector::Events),
                "only events are selected, and the V1 Firehose carries none: use the gateway",
            ),
            (
                is_v1 && self.selection.deterministic_name.is_some(),
                "the V1 Firehose has no deterministic routing: use the gateway",
            ),
            (
                is_v1 && self.selection.app.is_some() && tuning.connections > 1,
                "each connection to a V1 app stream gets every envelope: use one connection",
            ),
            (
                matches!(self.credentials, Credentials::None) && (self.needs_token() || tuning.lookup_names),
                "there are no credentials: give a client id and secret, or a token",
            ),
            (
                matches!(self.credentials, Credentials::Uaa { .. }) && is_direct && self.uaa.is_none(),
                "logging in needs UAA's address: give the API's URL, https://api.SYSTEM-DOMAIN?subscription=ID, \
                 or set UAA's URL, or use a token",
            ),
            (
                tuning.lookup_names && is_direct,
                "looking up names needs the Cloud Controller: give the API's URL, https://api.SYSTEM-DOMAIN",
            ),
            (
                !self.needs_token() && !self.network.may_have_identity(),
                "the Reverse Log Proxy needs a client certificate and its key",
            ),
            (
                !(1..=MAX_CONNECTIONS).contains(&tuning.connections),
                "the number of connections must be 1 to 64",
            ),
            (
                tuning.buffer_size < MIN_BUFFER_SIZE,
                "the buffer size is in bytes, and must be at least 64 KiB",
            ),
            (
                times.iter().any(|time| time.is_zero() || *time > MAX_TIME),
                "a timeout or cache time must be above zero, and at most a year",
            ),
        ];
        let found: Vec<_> = mistakes.iter().filter(|(made, _)| *made).map(|(_, text)| *text).collect();
        if !found.is_empty() {
            return Err(Error::settings(found.join("; ")));
        }
        #[cfg(feature = "rlp")]
        if let Transport::Rlp(address) = &self.transport {
            crate::transport::rlp_url(address)?;
        }
        self.credentials.check()
    }
}

/// The text is never repeated in an error, as it may hold a password.
fn parse(what: &str, text: &str, schemes: &[&str]) -> Result<Url, Error> {
    let wrong_start =
        || Error::settings(format!("{what} must start with {}://, and name a host", schemes.join("://, ")));
    match Url::parse(text) {
        Ok(url) if !schemes.contains(&url.scheme()) || !url.has_host() => Err(wrong_start()),
        // Both are signs of a password with a `/`, `?` or `#` in it, which would be taken for a host or a path.
        Ok(url) if url.fragment().is_some() || url.path().contains('@') || query_has_bare_at(&url) => {
            Err(Error::settings(format!("{what} has a stray `#` or `@`: percent-encode special characters")))
        }
        Ok(url) => Ok(url),
        Err(url::ParseError::RelativeUrlWithoutBase) => Err(wrong_start()),
        Err(error) => Err(Error::settings(format!("{what} cannot be read: {error}"))),
    }
}

fn query_has_bare_at(url: &Url) -> bool {
    url.query_pairs().any(|(key, _)| key.contains('@'))
}

fn gateway() -> Result<Transport, Error> {
    #[cfg(feature = "gateway")]
    return Ok(Transport::Gateway);
    #[cfg(not(feature = "gateway"))]
    Err(Error::settings("this build cannot read the gateway: enable nozzle-sdk's feature `gateway`"))
}

fn rlp(url: &Url) -> Result<Transport, Error> {
    #[cfg(feature = "rlp")]
    return Ok(Transport::Rlp(url[url::Position::BeforeHost..url::Position::AfterPort].into()));
    #[cfg(not(feature = "rlp"))]
    Err(Error::settings(format!("this build cannot read {}: enable nozzle-sdk's feature `rlp`", shown(url))))
}

fn unique_id(prefix: &str) -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{prefix}-{:016x}", RandomState::new().hash_one(std::process::id()))
}
