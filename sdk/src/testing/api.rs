//! The fake's Cloud Controller and UAA.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::platform::Shared;
use super::server::{Reply, Request};
use super::{Behavior, Platform};
use crate::envelope::Uuid;

#[derive(Default)]
pub(super) struct Api {
    /// Each with its expiry.
    pub tokens: HashMap<String, Instant>,
    pub refresh_tokens: HashSet<String>,
    pub apps: HashMap<String, App>,
    pub requests: Vec<String>,
    pub is_down: bool,
    pub refuses_logins: bool,
    pub limited_until: Option<Instant>,
    issued: u64,
}

pub(super) struct App {
    pub name: String,
    pub space: String,
    pub organization: String,
}

pub(super) fn root(shared: &Shared) -> Reply {
    let (http, ws) = (json!({"href": shared.base("http")}), json!({"href": shared.base("ws")}));
    let mut links = json!({"self": http, "uaa": http, "login": http, "log_stream": http, "log_cache": null, "logging": ws});
    for (name, href) in &shared.behavior.links {
        links[name] = href.as_ref().map_or(Value::Null, |href| json!({"href": href}));
    }
    Reply::json(200, json!({"links": links}))
}

impl Api {
    /// A JWT without a signature.
    pub fn issue_token(&mut self, behavior: &Behavior) -> String {
        self.issued += 1;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let expiry = (now + behavior.token_lifetime).as_secs();
        let claims = json!({"jti": self.issued, "exp": expiry, "scope": behavior.scopes});
        let token = [json!({"alg": "none"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".")
            .concat();
        self.tokens.insert(token.clone(), Instant::now() + behavior.token_lifetime);
        token
    }

    pub fn issue_refresh_token(&mut self) -> String {
        self.issued += 1;
        let token = format!("refresh-{}", self.issued);
        self.refresh_tokens.insert(token.clone());
        token
    }

    /// Like the real servers, it strips the scheme only in lower case.
    pub fn accepts(&self, request: &Request) -> bool {
        let header = request.header("authorization");
        self.tokens
            .get(header.strip_prefix("bearer ").unwrap_or(header))
            .is_some_and(|expiry| Instant::now() < *expiry)
    }

    pub fn grant(&mut self, request: &Request, behavior: &Behavior) -> Reply {
        let form: HashMap<_, _> = form_urlencoded::parse(&request.body).collect();
        let field = |name| form.get(name).map_or("", |value| &**value);
        let is_client = |id, secret: &str| {
            let secret: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            request.header("authorization")
                == format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")))
        };
        let grant = field("grant_type");
        self.requests.push(format!("/oauth/token?grant_type={grant}"));
        let granted = match grant {
            "client_credentials" => is_client(Platform::CLIENT_ID, Platform::CLIENT_SECRET),
            "password" => {
                is_client("cf", "")
                    && (field("username"), field("password")) == (Platform::USER, Platform::PASSWORD)
            }
            "refresh_token" => is_client("cf", "") && self.refresh_tokens.contains(field("refresh_token")),
            _ => return Reply::json(400, json!({"error": "unsupported_grant_type"})),
        };
        if !granted || self.refuses_logins {
            return Reply::json(
                401,
                json!({"error": if grant == "refresh_token" { "invalid_token" } else { "unauthorized" }}),
            );
        }
        let mut reply = json!({
            "access_token": self.issue_token(behavior),
            "token_type": "bearer",
            "expires_in": behavior.token_lifetime.as_secs(),
            "scope": behavior.scopes.join(" "),
        });
        if grant != "client_credentials" {
            reply["refresh_token"] = self.issue_refresh_token().into();
        }
        Reply::json(200, reply)
    }

    pub fn list_apps(&self, request: &Request) -> Reply {
        if !self.accepts(request) {
            return Reply::json(401, json!({"errors": [{"code": 1000, "title": "CF-InvalidAuthToken"}]}));
        }
        if let Some(left) = self.limited_until.and_then(|until| until.checked_duration_since(Instant::now()))
        {
            let reply = Reply::text(429, r#"{"errors":[{"code":10013,"title":"CF-RateLimitExceeded"}]}"#);
            return reply.with_header("Retry-After", left.as_secs() + 1);
        }
        let (mut apps, mut spaces, mut organizations) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        let guids = request.parameter("guids");
        for (guid, app) in guids.split(',').filter_map(|guid| self.apps.get_key_value(guid)) {
            let (space, org) = (guid_of(&[&app.organization, &app.space]), guid_of(&[&app.organization]));
            let related = |name: &str, guid: &str| json!({name: {"data": {"guid": guid}}});
            apps.push(json!({"guid": guid, "name": app.name, "relationships": related("space", &space)}));
            spaces.insert(
                space.clone(),
                json!({"guid": space, "name": app.space, "relationships": related("organization", &org)}),
            );
            organizations.insert(org.clone(), json!({"guid": org, "name": app.organization}));
        }
        let [spaces, organizations] = [spaces, organizations].map(|map| Vec::from_iter(map.into_values()));
        let included = json!({"spaces": spaces, "organizations": organizations});
        Reply::json(200, json!({"pagination": {"next": null}, "resources": apps, "included": included}))
    }
}

fn guid_of(names: &[&str]) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(names);
    Uuid::from_u64_pair(hash, !hash).to_string()
}
