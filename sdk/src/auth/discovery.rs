//! Asks the Cloud Controller where the stream and UAA are.

use hyper::header::ACCEPT;
use serde_json::Value;
use url::Url;

use super::Credentials;
use crate::net::{is_secure, join, request, shown};
use crate::settings::{Address, Plan};
use crate::{Error, ErrorKind, Transport};

const EXPECTED: &str = "the Cloud Controller, https://api.SYSTEM-DOMAIN";

pub(crate) struct Links {
    /// The base of the stream's URL.
    pub stream: Url,
    pub uaa: Option<Url>,
}

struct Link {
    what: &'static str,
    name: &'static str,
    /// Its name in `/v2/info`, which is all that old platforms have.
    old_name: Option<&'static str>,
    schemes: [&'static str; 2],
    remedy: &'static str,
}

const FIREHOSE: Link = Link {
    what: "V1 Firehose",
    name: "logging",
    old_name: Some("doppler_logging_endpoint"),
    schemes: ["wss", "ws"],
    remedy: "read the gateway instead (stream=gateway), or give the Firehose's own address",
};
#[cfg(feature = "gateway")]
const GATEWAY: Link = Link {
    what: "RLP gateway",
    name: "log_stream",
    old_name: None,
    schemes: ["https", "http"],
    remedy: "read the Firehose instead, or give the gateway's own address",
};
const UAA: Link = Link {
    what: "UAA",
    name: "uaa",
    old_name: Some("token_endpoint"),
    schemes: ["https", "http"],
    remedy: "set UAA's URL, or use a token",
};

pub(crate) async fn discover(plan: &Plan) -> Result<Links, Error> {
    let api = match &plan.address {
        Address::Stream(stream) => return Ok(Links { stream: stream.clone(), uaa: plan.uaa.clone() }),
        Address::Api(api) => api,
    };
    let root = get(plan, api).await?;
    let stream = match &plan.transport {
        Transport::Firehose => FIREHOSE.find(plan, api, &root).await?,
        #[cfg(feature = "gateway")]
        Transport::Gateway => GATEWAY.find(plan, api, &root).await?,
        #[cfg(feature = "rlp")]
        Transport::Rlp(address) => crate::transport::rlp_url(address)?,
    };
    let uaa = match (&plan.uaa, &plan.credentials) {
        (None, Credentials::Uaa { .. }) => Some(UAA.find(plan, api, &root).await?),
        (given, _) => given.clone(),
    };
    Ok(Links { stream, uaa })
}

async fn get(plan: &Plan, url: &Url) -> Result<Value, Error> {
    let request = request(url).header(ACCEPT, "application/json");
    plan.network.fetch(url, request, String::new(), plan.tuning.connect_timeout).await?.json(EXPECTED)
}

impl Link {
    async fn find(&self, plan: &Plan, api: &Url, root: &Value) -> Result<Url, Error> {
        let parse =
            |href: &Value| Url::parse(href.as_str()?).ok().filter(|url| self.schemes.contains(&url.scheme()));
        let mut found = parse(&root["links"][self.name]["href"]);
        if let (None, Some(old_name)) = (&found, self.old_name) {
            found = get(plan, &join(api, &["v2", "info"])).await.ok().and_then(|info| parse(&info[old_name]));
        }
        let (what, name, api_shown) = (self.what, self.name, shown(api));
        match found {
            Some(url) if is_secure(api) && !is_secure(&url) => Err(Error::new(
                ErrorKind::Tls,
                format!(
                    "{api_shown} gives {} for the {what}, which would send secrets without TLS; correct links.{name} on the platform",
                    shown(&url)
                ),
            )),
            Some(url) => Ok(url),
            None if root["links"].is_object() => Err(Error::new(
                ErrorKind::NotFound,
                format!("{api_shown} lists no {what} (links.{name} is not set): {}", self.remedy),
            )),
            None => Err(Error::new(
                ErrorKind::Server,
                format!("{api_shown} does not answer like {EXPECTED}; check the address"),
            )),
        }
    }
}
