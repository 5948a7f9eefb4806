//! Walks one path a step at a time, as far as the first step that fails. No message is sent or taken.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener, UdpSocket},
    os::unix::net::UnixDatagram,
    path::Path,
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use hyper_util::client::proxy::matcher::Matcher;
use nix::unistd::{AccessFlags, access};
use secrecy::ExposeSecret;
use tokio::time::timeout;
use url::Url;

use crate::{
    input::firehose,
    net::{
        self, Stream,
        amqp::Cluster,
        connect::{Dialer, resolve},
    },
    output::link::{Link, http::Client, relp::Relp},
    settings::{Address, Broker, Firehose, Http, Source, SourceKind, Tls, Transport},
};

const STEP_TIMEOUT: Duration = Duration::from_secs(10);

/// Each step's name, and what it found or what is wrong.
#[derive(Default)]
pub struct Steps(pub Vec<(&'static str, Result<String, String>)>);

impl Steps {
    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|(_, outcome)| outcome.is_err())
    }

    fn note<T>(&mut self, name: &'static str, outcome: Result<(T, String)>) -> Option<T> {
        let (value, outcome) = match outcome {
            Ok((value, found)) => (Some(value), Ok(found)),
            Err(error) => (None, Err(format!("{:#}", net::explained(error)))),
        };
        self.0.push((name, outcome));
        value
    }

    /// `if_silent` is the remedy for a step that gets no answer.
    async fn take<T>(
        &mut self,
        name: &'static str,
        if_silent: &str,
        step: impl Future<Output = Result<(T, String)>>,
    ) -> Option<T> {
        let outcome = timeout(STEP_TIMEOUT, step).await;
        self.note(name, outcome.unwrap_or_else(|_| bail!("no answer within {STEP_TIMEOUT:?}; {if_silent}")))
    }

    async fn name(&mut self, address: &Address) -> Option<Vec<SocketAddr>> {
        let step = async {
            let found = resolve(address).await?;
            let shown = found.iter().map(|address| address.ip().to_string()).collect::<Vec<_>>().join(", ");
            Ok((found, shown))
        };
        self.take("name", "check the DNS", step).await
    }

    async fn dial(&mut self, address: &Address, tls: Option<&Tls>) -> Option<Stream> {
        let found = self.name(address).await?;
        let connect = async {
            let dialer = Dialer::new(address, tls)?;
            let socket = dialer
                .reach(found)
                .await
                .map_err(|error| anyhow!("{error:#}; check the port, and that the server runs"))?;
            let shown = socket.peer_addr()?.to_string();
            Ok(((dialer, socket), shown))
        };
        let (dialer, socket) =
            self.take("connect", "check the route and the firewalls on it", connect).await?;
        if tls.is_none() {
            return Some(Stream::Left(socket));
        }
        let handshake = async { Ok((dialer.secure(socket).await?, "the certificate is trusted".into())) };
        self.take("TLS", "check that this port speaks TLS", handshake).await
    }

    async fn relp(&mut self, address: &Address, tls: Option<&Tls>) -> Option<()> {
        let (stream, remedy) =
            (self.dial(address, tls).await?, "check that this port speaks RELP, and TLS or not");
        let open = async {
            let mut session =
                Relp::open(stream).await.map_err(|error| anyhow!("{:#}; {remedy}", net::explained(error)))?;
            // It has opened, which is all that was asked.
            let _ = timeout(STEP_TIMEOUT / 10, session.close()).await;
            Ok(((), "the session was accepted".into()))
        };
        self.take("RELP open", remedy, open).await
    }

    async fn http(&mut self, http: &Http) -> Option<()> {
        let url = Url::parse(http.url.expose_secret()).ok();
        let proxy = |url: &Url| Matcher::from_system().intercept(&url.as_str().parse().ok()?);
        // Behind a proxy, the first steps are the proxy's to take.
        if let Some(url) = url.filter(|url| proxy(url).is_none()) {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).into();
            let address = Address { host, port: url.port_or_known_default().unwrap_or_default() };
            self.dial(&address, (url.scheme() == "https").then_some(&http.tls)).await?;
        }
        let ask = async {
            let status = Client::new(http)?.head().await?;
            match status.as_u16() {
                401 | 403 | 407 => bail!("HTTP {status}; check the credentials"),
                300..=399 => bail!("HTTP {status}; messages do not follow redirects, so check the URL"),
                502..=504 => bail!("HTTP {status}; check the server behind the gateway"),
                _ => Ok((
                    (),
                    format!("HTTP {status} to a HEAD; only a POST would show that the path is right"),
                )),
            }
        };
        self.take("request", "check that this port speaks HTTP", ask).await
    }

    /// Every node is tried, since one that works would hide the others until it fails. Nothing is declared.
    async fn broker(&mut self, settings: &Broker) -> Option<()> {
        for node in &settings.nodes {
            self.dial(node, settings.tls.as_ref()).await?;
            let log_in = async {
                let alone = Broker { nodes: vec![node.clone()], ..settings.clone() };
                Cluster::new(&alone)?.connect("probe").await?.close().await;
                Ok(((), format!("{} may use the vhost {}", settings.user, settings.vhost)))
            };
            self.take("login", "check that this port speaks AMQP", log_in).await?;
        }
        Some(())
    }

    async fn firehose(&mut self, settings: &Firehose) {
        match firehose::builder(settings) {
            Ok(builder) => {
                let steps = builder.probe().await.into_iter();
                self.0.extend(steps.map(|step| (step.name, step.outcome.map_err(|error| error.to_string()))));
            }
            Err(error) => drop(self.note::<()>("settings", Err(error))),
        }
    }
}

/// `is_running` if a sidecar has this source open already.
pub async fn source(source: &Source, is_running: bool) -> Steps {
    let mut steps = Steps::default();
    let opened = match &source.kind {
        SourceKind::Stdin => return steps,
        SourceKind::Firehose(settings) => {
            steps.firehose(settings).await;
            return steps;
        }
        SourceKind::Amqp(from) => {
            steps.broker(&from.broker).await;
            return steps;
        }
        SourceKind::Files(files) => {
            let count =
                glob::glob(&files.glob).map(|paths| paths.flatten().filter(|path| path.is_file()).count());
            steps.note(
                "files",
                count.map(|count| ((), format!("the pattern matches {count} now"))).map_err(Into::into),
            );
            return steps;
        }
        _ if is_running => Ok("the running sidecar does"),
        SourceKind::Udp { address, .. } => {
            UdpSocket::bind((&*address.host, address.port)).map(|_| "the port is free")
        }
        SourceKind::Tcp { address, .. } | SourceKind::Relp { address, .. } => {
            TcpListener::bind((&*address.host, address.port)).map(|_| "the port is free")
        }
        SourceKind::UnixDatagram(path) | SourceKind::UnixStream(path) => {
            unix_socket(path).map(|()| "the path is free")
        }
    };
    let outcome = match opened {
        Ok(found) => Ok(((), found.into())),
        Err(error) if source.implied => Ok(((), format!("it would be left out: {error}"))),
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(anyhow!(
            "{error}; unless systemd holds it for the sidecar, stop what uses it or choose another address"
        )),
        Err(error) => Err(anyhow!("{error}; check the address, and run this as the sidecar's user")),
    };
    steps.note("listen", outcome);
    steps
}

fn unix_socket(path: &Path) -> io::Result<()> {
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            Ok(access(path.parent().unwrap_or(path), AccessFlags::W_OK)?)
        }
        _ => Err(ErrorKind::AddrInUse.into()),
    }
}

pub fn data_dir(dir: &Path) -> Steps {
    let (mut steps, nearest) =
        (Steps::default(), dir.ancestors().find(|path| path.exists()).unwrap_or(Path::new(".")));
    let shown = nearest.display();
    // The dot makes a file fail.
    let outcome = access(&nearest.join("."), AccessFlags::W_OK).map_err(io::Error::from);
    let outcome = outcome.map_err(|error| {
        anyhow!(
            "cannot write in {shown}: {error}; choose another --data-dir, or run this as the sidecar's user"
        )
    });
    steps.note("directory", outcome.map(|()| ((), format!("{shown} is writable"))));
    steps
}

pub async fn transport(transport: &Transport) -> Steps {
    let mut steps = Steps::default();
    match transport {
        Transport::Tcp { address, tls, .. } => drop(steps.dial(address, tls.as_ref()).await),
        Transport::Relp { address, tls } => drop(steps.relp(address, tls.as_ref()).await),
        Transport::Http(http) => drop(steps.http(http).await),
        Transport::Amqp(to) => drop(steps.broker(&to.broker).await),
        Transport::Udp { address } => {
            if steps.name(address).await.is_some() {
                steps.0.push(("connect", Ok("not tried: UDP cannot say whether anything listens".into())));
            }
        }
        Transport::Stdout => {}
    }
    steps
}

pub async fn webhook(http: &Http) -> Steps {
    let mut steps = Steps::default();
    steps.http(http).await;
    steps
}
