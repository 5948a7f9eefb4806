//! One address that a destination sends to, and the look of its lines.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::SecretString;

use super::{
    Address, Endpoint, Framing, Http, HttpBody, Transport, amqp, format,
    read::{Link, Section},
    sources::syslog_port,
    tls::{self, Role},
};
use crate::format::{Format, Instance};

/// Milliseconds. Without a commit, Solr takes documents and finds none of them.
const SOLR_COMMIT_WITHIN: &str = "2000";

#[derive(Clone, Copy)]
enum Scheme {
    Tcp { secure: bool, framing: Framing },
    Udp,
    Relp { secure: bool },
    Http { secure: bool, body: HttpBody },
    Amqp { secure: bool },
    Stdout,
}

const SCHEMES: &[(&str, Scheme)] = &[
    ("tcp", Scheme::Tcp { secure: false, framing: Framing::Lf }),
    ("tls", Scheme::Tcp { secure: true, framing: Framing::Lf }),
    ("syslog", Scheme::Tcp { secure: false, framing: Framing::Octet }),
    ("syslog-tls", Scheme::Tcp { secure: true, framing: Framing::Octet }),
    ("udp", Scheme::Udp),
    ("relp", Scheme::Relp { secure: false }),
    ("relp+tls", Scheme::Relp { secure: true }),
    ("http", Scheme::Http { secure: false, body: HttpBody::Line }),
    ("https", Scheme::Http { secure: true, body: HttpBody::Line }),
    ("http-batch", Scheme::Http { secure: false, body: HttpBody::Lines }),
    ("https-batch", Scheme::Http { secure: true, body: HttpBody::Lines }),
    ("amqp", Scheme::Amqp { secure: false }),
    ("amqps", Scheme::Amqp { secure: true }),
    ("stdout", Scheme::Stdout),
];

/// Reads the last of the options: an HTTP endpoint takes those that are left for its server.
pub fn read(link: &Link, options: &Section, instance: &Instance) -> Option<Endpoint> {
    let scheme = link.kind(SCHEMES)?;
    let format = format::read(options, instance);
    let transport = transport(scheme, link, options, format.format);
    if format.format == Format::Solr && (format.max_line_size.is_some() || matches!(scheme, Scheme::Udp)) {
        link.field.refuse("a Solr document cannot be split; leave out `max_size`, and send over HTTP");
    }
    options.finish();
    let transport = transport?;
    Some(Endpoint { name: name(&link.scheme, &transport), transport, format })
}

/// Whether it is one of Cloud Foundry's drains, which get only logs and events unless they ask for more.
pub fn is_drain(link: &Link, endpoint: &Endpoint) -> bool {
    match &endpoint.transport {
        Transport::Http(http) => matches!(http.body, HttpBody::Line | HttpBody::Lines),
        _ => link.scheme.starts_with("syslog"),
    }
}

/// Leaves out the path too, where many services put their token.
pub fn name(scheme: &str, transport: &Transport) -> String {
    match transport {
        Transport::Tcp { address, .. } | Transport::Udp { address } | Transport::Relp { address, .. } => {
            format!("{scheme}://{address}")
        }
        Transport::Http(http) => {
            let url = secrecy::ExposeSecret::expose_secret(&http.url);
            format!("{scheme}://{}", url.split('/').nth(2).unwrap_or_default())
        }
        Transport::Amqp(to) => amqp::name(&to.broker),
        Transport::Stdout => scheme.into(),
    }
}

fn transport(scheme: Scheme, link: &Link, options: &Section, format: Format) -> Option<Transport> {
    Some(match scheme {
        Scheme::Tcp { secure, framing } => {
            let framings =
                [("lf", Framing::Lf), ("octet", Framing::Octet), ("octet-counted", Framing::Octet)];
            Transport::Tcp {
                framing: options
                    .get("framing")
                    .and_then(|chosen| chosen.choice(&framings))
                    .unwrap_or(framing),
                tls: tls::read(options, secure, Role::Client),
                address: address(link, Some(syslog_port(secure)))?,
            }
        }
        Scheme::Udp => Transport::Udp { address: address(link, Some(syslog_port(false)))? },
        Scheme::Relp { secure } => {
            Transport::Relp { tls: tls::read(options, secure, Role::Client), address: address(link, None)? }
        }
        Scheme::Http { secure, body } => Transport::Http(http(
            link,
            options,
            secure,
            match format {
                Format::Json => HttpBody::JsonLines,
                Format::Solr => HttpBody::JsonArray,
                _ => body,
            },
        )?),
        Scheme::Amqp { secure } => Transport::Amqp(amqp::publishing(link, options, secure)?),
        Scheme::Stdout => link.bare().map(|()| Transport::Stdout)?,
    })
}

fn address(link: &Link, default_port: Option<u16>) -> Option<Address> {
    let address = link.address(default_port)?;
    if address.port == 0 { link.field.mistake("nothing can be sent to port 0") } else { Some(address) }
}

pub fn http(link: &Link, options: &Section, secure: bool, body: HttpBody) -> Option<Http> {
    let tls = tls::read(options, secure, Role::HttpClient).unwrap_or_default();
    let mapping = |key| options.get_in_yaml(key).and_then(|field| field.section());
    let mut headers = mapping("headers").map(|section| headers(&section)).unwrap_or_default();
    let (more_query, query) = (mapping("query"), options.take_other_options().join("&"));

    let (mut url, login) = link.url(if secure { "https" } else { "http" })?;
    url.set_query(Some(&query[..]).filter(|query| !query.is_empty()));
    for (key, value) in more_query.iter().flat_map(Section::pairs) {
        url.query_pairs_mut().append_pair(key, &value.text().unwrap_or_default());
    }
    if body == HttpBody::JsonArray && !url.query_pairs().any(|(key, _)| key == "commitWithin") {
        url.query_pairs_mut().append_pair("commitWithin", SOLR_COMMIT_WITHIN);
    }
    if let Some((user, password)) = login {
        if headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
            link.field.refuse("has a user although there is an Authorization header; keep one of them");
        }
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        headers.push(("Authorization".into(), basic.into()));
    }
    Some(Http { url: String::from(url).into(), body, headers, tls })
}

fn headers(section: &Section) -> Vec<(String, SecretString)> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let headers = section.pairs().filter_map(|(name, field)| {
        let value = field.text()?;
        if name.is_empty() || !name.bytes().all(is_token) {
            field.mistake("is not a valid header name")
        } else if ["content-length", "transfer-encoding"].iter().any(|own| own.eq_ignore_ascii_case(name)) {
            field.mistake("is set for each request, and cannot be given")
        } else if value.contains(|c: char| c.is_control() && c != '\t') {
            field.mistake("a header's value cannot hold a line break or a control character")
        } else {
            Some((name.into(), value.into()))
        }
    });
    headers.collect()
}
