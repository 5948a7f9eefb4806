//! `--from`, and the entries of `sources`.

use std::path::Path;

use super::{
    AppName, Files, Firehose, Source, SourceKind, amqp, firehose,
    read::{Field, Link, Section},
    tls::{self, Role},
};

pub const RECEIVE_BUFFER: usize = 8 << 20;
/// What fits in `sockaddr_un`.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Clone, Copy)]
enum Scheme {
    UnixDatagram,
    UnixStream,
    Udp,
    Tcp { secure: bool },
    Relp { secure: bool },
    Files,
    Stdin,
    Firehose { secure: bool, kind: firehose::Kind },
    Amqp { secure: bool },
}

const SCHEMES: &[(&str, Scheme)] = &[
    ("unix", Scheme::UnixDatagram),
    ("unix-stream", Scheme::UnixStream),
    ("udp", Scheme::Udp),
    ("tcp", Scheme::Tcp { secure: false }),
    ("tls", Scheme::Tcp { secure: true }),
    ("relp", Scheme::Relp { secure: false }),
    ("relp+tls", Scheme::Relp { secure: true }),
    ("file", Scheme::Files),
    ("stdin", Scheme::Stdin),
    ("ws", Scheme::Firehose { secure: false, kind: firehose::Kind::WebSocket }),
    ("wss", Scheme::Firehose { secure: true, kind: firehose::Kind::WebSocket }),
    ("http", Scheme::Firehose { secure: false, kind: firehose::Kind::CloudController }),
    ("https", Scheme::Firehose { secure: true, kind: firehose::Kind::CloudController }),
    ("grpcs", Scheme::Firehose { secure: true, kind: firehose::Kind::ReverseLogProxy }),
    ("amqp", Scheme::Amqp { secure: false }),
    ("amqps", Scheme::Amqp { secure: true }),
];

/// The registered ports of syslog and of syslog over TLS. RELP has none.
pub fn syslog_port(secure: bool) -> u16 {
    if secure { 6514 } else { 514 }
}

pub fn read(field: &Field) -> Option<Source> {
    let (link, options) = Section::of_url(field)?;
    let kind = kind(link.kind(SCHEMES)?, &link, &options);
    let name = options.get("name").and_then(|name| self::name(&name));
    options.finish();
    let kind = kind?;
    Some(Source { name: name.unwrap_or_else(|| default_name(&kind)), kind, implied: false })
}

/// A name that the user gives to a source or a destination.
pub fn name(field: &Field) -> Option<String> {
    field.convert("a name of up to 100 bytes without #, \" or \\", |name| {
        let is_reserved = |c: char| c.is_control() || "#\"\\".contains(c);
        ((1..=100).contains(&name.len()) && !name.contains(is_reserved)).then(|| name.into())
    })
}

/// Reads all options before it gives up, so that none of them is then called unknown.
fn kind(scheme: Scheme, link: &Link, options: &Section) -> Option<SourceKind> {
    Some(match scheme {
        Scheme::UnixDatagram => SourceKind::UnixDatagram(socket_path(link)?),
        Scheme::UnixStream => SourceKind::UnixStream(socket_path(link)?),
        Scheme::Udp => {
            let size = options.get("receive_buffer").and_then(|size| size.size(1 << 10..=1 << 30));
            let receive_buffer = size.map_or(RECEIVE_BUFFER, |size| size as usize);
            SourceKind::Udp { address: link.address(Some(syslog_port(false)))?, receive_buffer }
        }
        Scheme::Tcp { secure } => SourceKind::Tcp {
            tls: tls::read(options, secure, Role::Listener),
            address: link.address(Some(syslog_port(secure)))?,
        },
        Scheme::Relp { secure } => {
            SourceKind::Relp { tls: tls::read(options, secure, Role::Listener), address: link.address(None)? }
        }
        Scheme::Files => SourceKind::Files(files(link, options)?),
        Scheme::Amqp { secure } => SourceKind::Amqp(amqp::subscription(link, options, secure)?),
        Scheme::Stdin => link.bare().map(|()| SourceKind::Stdin)?,
        Scheme::Firehose { secure, kind } => {
            SourceKind::Firehose(firehose::read(link, options, secure, kind)?)
        }
    })
}

pub fn default_name(kind: &SourceKind) -> String {
    match kind {
        SourceKind::UnixDatagram(path) => format!("unix://{}", path.display()),
        SourceKind::UnixStream(path) => format!("unix-stream://{}", path.display()),
        SourceKind::Udp { address, .. } => format!("udp://{address}"),
        SourceKind::Tcp { address, tls } => {
            format!("{}://{address}", if tls.is_some() { "tls" } else { "tcp" })
        }
        SourceKind::Relp { address, tls } => {
            format!("relp{}://{address}", if tls.is_some() { "+tls" } else { "" })
        }
        SourceKind::Files(files) => format!("file://{}", files.glob),
        SourceKind::Amqp(from) => format!("{}#{}", amqp::name(&from.broker), from.group),
        SourceKind::Stdin => "stdin".into(),
        SourceKind::Firehose(Firehose { url, .. }) => {
            url[..url::Position::AfterPath].trim_end_matches('/').into()
        }
    }
}

fn socket_path(link: &Link) -> Option<std::path::PathBuf> {
    let path = link.path()?;
    if path.as_os_str().len() > LONGEST_SOCKET_PATH {
        return link
            .field
            .mistake(format_args!("a socket's path can have at most {LONGEST_SOCKET_PATH} bytes"));
    }
    Some(path)
}

fn files(link: &Link, options: &Section) -> Option<Files> {
    let exclude =
        options.all("exclude").iter().filter_map(|field| glob(field, &field.filled_text()?)).collect();
    let app_name = match (options.get("app_name"), options.switch("log_filename")) {
        (Some(name), _) => AppName::Fixed(name.filled_text().unwrap_or_default()),
        (None, Some(true)) => AppName::Path,
        (None, _) => AppName::Directory,
    };
    Some(Files {
        exclude,
        app_name,
        skip_existing: options.switch("skip_existing").unwrap_or(false),
        join: options.get("join").and_then(|pattern| pattern.pattern()),
        respect_permissions: options.switch("respect_permissions").unwrap_or(false),
        glob: files_glob(&link.field, &link.path()?)?,
    })
}

pub fn files_glob(field: &Field, path: &Path) -> Option<String> {
    if path.is_dir() {
        return field.mistake("names a directory; add a pattern such as /*.log or /**/*.log");
    }
    glob(field, &path.to_string_lossy())
}

fn glob(field: &Field, pattern: &str) -> Option<String> {
    match glob::Pattern::new(pattern) {
        Ok(_) => Some(pattern.into()),
        Err(error) => field.mistake(format_args!("not a valid glob: {}", error.msg)),
    }
}
