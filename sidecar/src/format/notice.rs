//! The lines in which the sidecar speaks for itself.

use std::borrow::Cow;

use super::{clock, escape};
use crate::{
    batch,
    wire::syslog::{MAX_HOST, MAX_MSGID, Syslog, structured_data},
};

const APP: &[u8] = b"nozzle-sidecar";
const ELEMENT: &[u8] = b"[notice@47450";

/// An RFC 5424 line of priority user.warning, dated now, with `params` as its structured data.
pub fn notice(hostname: &str, msgid: &str, params: &[(&str, &str)], text: &str) -> Vec<u8> {
    let mut line = b"<12>1 ".to_vec();
    clock::write_utc(&mut line, batch::now(), 6);
    line.extend_from_slice(b"Z ");
    escape::header_field(&mut line, hostname.as_bytes(), MAX_HOST);
    line.extend([b" ", APP, b" - "].concat());
    escape::header_field(&mut line, msgid.as_bytes(), MAX_MSGID);
    line.extend([b" ", ELEMENT].concat());
    for (name, value) in params {
        structured_data::write_param(&mut line, name.as_bytes(), value.as_bytes());
    }
    line.extend_from_slice(b"] ");
    line.extend_from_slice(text.as_bytes());
    line
}

/// The text for a format that discards structured data: a notice's ends with its parameters.
#[inline]
pub fn text_with_params<'a>(syslog: &Syslog<'a>) -> Cow<'a, [u8]> {
    match syslog.data.strip_prefix(ELEMENT).and_then(|rest| rest.strip_suffix(b"]")) {
        Some(params) if syslog.app == APP => [syslog.text, params].concat().into(),
        _ => syslog.text.into(),
    }
}
