//! The options of a Firehose source.

use url::Url;

use super::{
    Firehose, Login,
    read::{Field, Link, Section},
    tls::{self, Role},
};

/// What the URL is the address of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    WebSocket,
    CloudController,
    ReverseLogProxy,
}

const CLIENT_ID: &str = "FIREHOSE_CLIENT_ID";
const CLIENT_SECRET: &str = "FIREHOSE_CLIENT_SECRET";
const TOKEN: &str = "FIREHOSE_TOKEN";

pub fn read(link: &Link, options: &Section, secure: bool, kind: Kind) -> Option<Firehose> {
    let tls = tls::read(options, secure, Role::Client).unwrap_or_default();
    let query = query(options, kind);
    let names = kind == Kind::CloudController && options.switch("names").unwrap_or(true);
    let uaa = (kind == Kind::WebSocket).then(|| options.get("uaa")).flatten();
    let connections = options.get("connections").and_then(|count| count.number(1..=64));
    let buffer_size = options.get("buffer_size").and_then(|size| size.size(64 << 10..=16 << 30));

    let url = link.url(&link.scheme);
    let in_url = url.as_ref().and_then(|(_, login)| login.clone());
    let login = if kind == Kind::ReverseLogProxy {
        if !options.has("cert") || in_url.is_some() {
            options.field.refuse("the Reverse Log Proxy needs `cert` and `key`, and takes no login");
        }
        None
    } else {
        login(options, in_url, kind == Kind::CloudController || uaa.is_some())
    };
    let uaa = uaa.and_then(|field| {
        field.convert("a URL such as https://uaa.SYSTEM-DOMAIN", |text| {
            let is_bare = |url: &Url| url.password().is_none() && url.query().is_none();
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url))
        })
    });
    let (mut url, _) = url?;
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    if kind == Kind::WebSocket && url.path().trim_matches('/').split('/').count() < 2 && !options.has("app") {
        return link.field.mistake("the subscription id is missing; write wss://HOST/firehose/ID");
    }
    Some(Firehose {
        url,
        login,
        uaa,
        connections,
        buffer_size: buffer_size.map(|size| size as usize),
        names,
        tls,
    })
}

/// The options that the SDK takes in its URL.
fn query(options: &Section, kind: Kind) -> Vec<(&'static str, String)> {
    let choice = |key, names: [&'static str; 2]| {
        Some(options.get(key)?.choice(&names.map(|name| (name, name)))?.into())
    };
    let subscription = || options.get("subscription")?.filled_text();
    let app = options.get("app").and_then(|app| {
        app.convert("an app's GUID, which `cf app NAME --guid` prints", |guid| {
            let is_hex = guid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            (is_hex && guid.split('-').map(str::len).eq([8, 4, 4, 4, 12])).then(|| guid.into())
        })
    });
    let query = [
        ("subscription", (kind != Kind::WebSocket).then(subscription).flatten()),
        (
            "stream",
            (kind == Kind::CloudController).then(|| choice("stream", ["firehose", "gateway"])).flatten(),
        ),
        ("app", app),
        ("filter-type", choice("filter_type", ["logs", "metrics"])),
    ];
    query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The first of the YAML keys, the URL's user and password, and the environment.
fn login(options: &Section, in_url: Option<(String, String)>, knows_uaa: bool) -> Option<Login> {
    let (field, variable) = (&options.field, |name| options.field.context.variable(name).map(String::from));
    // A value that cannot be read has its mistake already, and must not earn a second one for being absent.
    let written = |key| options.get_in_yaml(key).map(|field| field.filled_text().unwrap_or_default());
    let [token, id, secret, user, password] =
        ["token", "client_id", "client_secret", "user", "password"].map(written);
    let (url_id, url_secret) = in_url.unzip();
    let (id, secret) = (id.or(url_id), secret.or(url_secret.filter(|secret| !secret.is_empty())));
    let (is_client, is_user) = (id.is_some() || secret.is_some(), user.is_some() || password.is_some());
    if u8::from(token.is_some()) + u8::from(is_client) + u8::from(is_user) > 1 {
        field.refuse("give only one of a token, a client id and secret, and a user and password");
    }

    let (id, secret) = (id.or_else(|| variable(CLIENT_ID)), secret.or_else(|| variable(CLIENT_SECRET)));
    let client_can_log_in = id.is_some() && secret.is_some() && knows_uaa;
    let token = token.or_else(|| variable(TOKEN).filter(|_| !is_client && !is_user && !client_can_log_in));
    let login = match (token, user.zip(password), id, secret) {
        (Some(token), ..) => return Some(Login::Token(token.into())),
        (_, Some((name, password)), ..) => Login::User { name, password: password.into() },
        _ if is_user => return field.mistake("`user` and `password` go together"),
        (.., Some(id), Some(secret)) => Login::Client { id, secret: secret.into() },
        (.., Some(_), None) => {
            return field.mistake(format_args!("the client has no secret; set {CLIENT_SECRET}"));
        }
        (.., None, Some(_)) => return field.mistake(format_args!("the client has no id; set {CLIENT_ID}")),
        (.., None, None) => return None,
    };
    if !knows_uaa {
        field.refuse("to log in, add `uaa` (https://uaa.SYSTEM-DOMAIN), or use https://api.SYSTEM-DOMAIN?subscription=ID");
    }
    Some(login)
}

/// What `run` needs of a Firehose and `tail` can do without.
pub fn require_for_run(Firehose { url, login, .. }: &Firehose, field: &Field) {
    let is_half_set = [CLIENT_ID, CLIENT_SECRET].iter().any(|name| field.context.variable(name).is_some());
    if login.is_none() && !is_half_set && url.scheme() != "grpcs" {
        field.refuse(format_args!("the Firehose needs {CLIENT_ID} and {CLIENT_SECRET}, or {TOKEN}"));
    }
    if !url.scheme().starts_with("ws")
        && !url.query_pairs().any(|(key, _)| key == "subscription" || key == "app")
    {
        field.refuse("add ?subscription=ID; instances with the same id share the stream");
    }
}
