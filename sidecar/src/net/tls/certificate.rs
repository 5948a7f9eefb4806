//! What a certificate says of itself. Unlike the path checker, this reads X.509 version 1 too.

use std::net::IpAddr;

use anyhow::{Result, anyhow};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use x509_cert::{
    der::{self, Decode, Encode},
    ext::pkix::{SubjectAltName, name::GeneralName},
};

pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    pub common_name: Option<String>,
    /// Its subjectAltName entries that are host names or IP addresses.
    pub names: Vec<String>,
    /// Unix seconds.
    pub not_before: u64,
    pub not_after: u64,
    pub public_key: SubjectPublicKeyInfoDer<'static>,
}

impl Certificate {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(|error| anyhow!("is not valid X.509 ({error})"))
    }

    fn decode(bytes: &[u8]) -> der::Result<Self> {
        let certificate = x509_cert::Certificate::from_der(bytes)?;
        let fields = certificate.tbs_certificate();
        let names = fields.get_extension::<SubjectAltName>()?.map(|(_, names)| names.0).unwrap_or_default();
        Ok(Self {
            subject: fields.subject().to_string(),
            issuer: fields.issuer().to_string(),
            common_name: fields.subject().common_name().ok().flatten().map(|name| name.value().into()),
            names: names.iter().filter_map(host).collect(),
            not_before: fields.validity().not_before.to_unix_duration().as_secs(),
            not_after: fields.validity().not_after.to_unix_duration().as_secs(),
            public_key: fields.subject_public_key_info().to_der()?.into(),
        })
    }
}

fn host(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(octets) => {
            let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from))
                .ok()
                .map(|ip| ip.to_string())
        }
        _ => None,
    }
}

/// Whether a certificate's `name` is the `wanted` one. In either, a `*` never reaches past a dot.
pub fn name_matches(wanted: &str, name: &str) -> bool {
    if let Ok(address) = wanted.parse::<IpAddr>() {
        return name.parse() == Ok(address);
    }
    let [wanted, name] = [wanted, name].map(|text| text.trim_end_matches('.').to_ascii_lowercase());
    let (wanted, name): (Vec<_>, Vec<_>) = (wanted.split('.').collect(), name.split('.').collect());
    let label_matches = |index: usize| match wanted[index].split_once('*') {
        Some((start, end)) => name[index].strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        // A certificate's own wildcard is its whole first label, and `*.com` is none.
        None => wanted[index] == name[index] || index == 0 && name[0] == "*" && name.len() > 2,
    };
    wanted.len() == name.len() && (0..name.len()).all(label_matches)
}
