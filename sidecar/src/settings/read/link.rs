//! A URL, split without being shown: it may hold a password anywhere that a slip can put one.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{Field, section::nearest};
use crate::settings::Address;

pub struct Link<'a> {
    pub field: Field<'a>,
    /// In lower case. A bare word such as `stdin` is all scheme.
    pub scheme: String,
    /// Between `://` and `?`.
    target: String,
    query: String,
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl<'a> Link<'a> {
    pub(super) fn read(field: Field<'a>) -> Option<Self> {
        let text = field.filled_text()?;
        let (front, query) = text.split_once('?').unwrap_or((&text, ""));
        let (scheme, target) = front.split_once("://").unwrap_or((front, ""));
        Some(Self { field, scheme: scheme.to_ascii_lowercase(), target: target.into(), query: query.into() })
    }

    /// Each option's key and value, and the two as they were written. A `+` is no space.
    pub(super) fn options(&self) -> impl Iterator<Item = (String, String, &str)> {
        self.query.split('&').filter(|option| !option.is_empty()).map(|option| {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            (decode(key), decode(value), option)
        })
    }

    /// Looks the scheme up.
    pub fn kind<T: Copy>(&self, schemes: &[(&str, T)]) -> Option<T> {
        schemes.iter().find(|(scheme, _)| *scheme == self.scheme).map(|(_, kind)| *kind).or_else(|| {
            let names: Vec<_> = schemes.iter().map(|(scheme, _)| *scheme).collect();
            let is_scheme = !self.target.is_empty()
                && self.scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
            let problem = if is_scheme {
                format!("unknown scheme `{}`", self.scheme)
            } else {
                "not a URL with a scheme".into()
            };
            let guess = nearest(&self.scheme, names.clone()).map(|name| format!(" did you mean `{name}`?"));
            let guess = guess.unwrap_or_default();
            self.field.mistake(format_args!("{problem};{guess} use one of {}", names.join(", ")))
        })
    }

    /// For `stdin` and `stdout`.
    pub fn bare(&self) -> Option<()> {
        if self.target.is_empty() { Some(()) } else { self.field.mistake("takes no address") }
    }

    pub fn path(&self) -> Option<PathBuf> {
        if !["/", "./", "../"].iter().any(|start| self.target.starts_with(start)) {
            let scheme = &self.scheme;
            return self
                .field
                .mistake(format_args!("write {scheme}:///absolute/path or {scheme}://./relative/path"));
        }
        Some(self.field.resolve(Path::new(&decode(&self.target))))
    }

    /// The URL without its query, under `scheme`, and the user and password that are taken out of it.
    pub fn url(&self, scheme: &str) -> Option<(Url, Option<(String, String)>)> {
        // A password with one of these in it ends the host early, and its start would be shown as the address.
        let (authority, rest) =
            self.target.split_at(self.target.find(['/', '#', '\\']).unwrap_or(self.target.len()));
        let stray_at = rest.contains('@')
            || rest.is_empty() && self.query.split(['=', '&']).next().is_some_and(|key| key.contains('@'));
        if rest.contains('#') || stray_at && authority.contains(':') {
            return self.field.mistake("write /, ?, # and @ in a password or path as %2F, %3F, %23 and %40");
        }
        let mut url = match Url::parse(&format!("{scheme}://{}", self.target)) {
            Ok(url) if url.has_host() && !authority.is_empty() => url,
            Ok(_) | Err(url::ParseError::EmptyHost) => {
                return self.field.mistake(
                    "the host is missing (to listen, 127.0.0.1 is this machine and 0.0.0.0 is all)",
                );
            }
            Err(error) => {
                let hint = if authority.matches(':').count() > 1 {
                    "; an IPv6 address goes in [brackets]"
                } else {
                    ""
                };
                return self.field.mistake(format_args!("{error}{hint}"));
            }
        };
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login.then(|| (decode(url.username()), decode(url.password().unwrap_or_default())));
        url.set_username("").and(url.set_password(None)).ok();
        Some((url, login))
    }

    /// For a scheme that takes a host and a port and nothing else.
    pub fn address(&self, default_port: Option<u16>) -> Option<Address> {
        let (url, login) = self.url("socket")?;
        if login.is_some() || !matches!(url.path(), "" | "/") {
            return self
                .field
                .mistake(format_args!("{}:// takes HOST:PORT, and no user or path", self.scheme));
        }
        let host =
            host(url.host_str().unwrap_or_default()).or_else(|| self.field.mistake("not a valid host"))?;
        let port = url.port().or(default_port).or_else(|| self.field.mistake("the port is missing"))?;
        Some(Address { host, port })
    }
}

/// A host name or an IP address, with or without brackets, in the form that [`Address`] keeps.
pub fn host(text: &str) -> Option<String> {
    if let Ok(address) = text.parse::<std::net::IpAddr>() {
        return Some(address.to_string());
    }
    match Host::parse(text).ok()? {
        Host::Ipv6(address) => Some(address.to_string()),
        // The URL standard reads `10.1` and `010.0.0.1` as addresses that nobody meant.
        Host::Ipv4(_) => None,
        Host::Domain(name) => {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)).then_some(name)
        }
    }
}
