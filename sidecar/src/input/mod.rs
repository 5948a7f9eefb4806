//! From the sources into the queue.

mod amqp;
mod datagram;
mod files;
pub mod firehose;
mod hand_over;
pub mod inherited;
mod listener;
mod reading;
mod relp;
mod stream;
mod unix_socket;

use std::io::ErrorKind;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::listener::{Listener, Protocol};
use crate::{
    alerts::Alerts,
    queue::Intake,
    settings::{Settings, Source, SourceKind},
};

/// What every source works with.
#[derive(Clone)]
pub struct Context {
    /// The source's name, for the log.
    pub name: String,
    pub intake: Intake,
    pub alerts: Alerts,
    pub max_message_size: usize,
    /// Once this is cancelled, a source queues what it has already been sent and ends.
    pub stop: CancellationToken,
    /// A listener's certificates since the last reload.
    pub renewed_tls: watch::Receiver<Option<TlsAcceptor>>,
}

/// A source whose socket is open. It runs until it is stopped, its input ends, or it fails.
pub type Running = BoxFuture<'static, Result<()>>;

/// Sources that run as one: all the files, or any other by itself.
#[derive(Clone, PartialEq)]
pub struct Group(Vec<Source>);

impl Group {
    pub fn all(settings: &Settings) -> Vec<Self> {
        let is_files = |source: &Source| matches!(source.kind, SourceKind::Files(_));
        let (files, others): (Vec<_>, Vec<_>) = settings.sources.iter().cloned().partition(is_files);
        let groups = others.into_iter().map(|source| vec![source]).chain([files]);
        groups.filter(|sources| !sources.is_empty()).map(Self).collect()
    }

    pub fn first(&self) -> &Source {
        &self.0[0]
    }

    pub fn name(&self) -> String {
        if self.0.len() == 1 { self.first().name.clone() } else { format!("{} file patterns", self.0.len()) }
    }

    /// `None` for an implied source whose address is another daemon's.
    pub fn open(&self, settings: &Settings, context: Context) -> Result<Option<Running>> {
        let source = self.first();
        let glob = |source: &Source| {
            if let SourceKind::Files(files) = &source.kind { Some(files.clone()) } else { None }
        };
        if let Some(globs) = self.0.iter().map(glob).collect() {
            let Context { intake, max_message_size, stop, .. } = context;
            let tailer = files::start(globs, settings.data_dir.clone(), max_message_size, intake, stop)?;
            return Ok(Some(Box::pin(tailer)));
        }
        open(source, settings, context).map(Some).or_else(|error| {
            let cause = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
            let is_taken = matches!(cause, Some(ErrorKind::AddrInUse | ErrorKind::PermissionDenied));
            let advice = if is_taken { hand_over_advice(source, settings) } else { String::new() };
            let text = format!("cannot listen on {}: {error:#}{advice}", source.name);
            anyhow::ensure!(source.implied && is_taken, text);
            log::warn!("{text}");
            Ok(None)
        })
    }
}

fn open(source: &Source, settings: &Settings, context: Context) -> Result<Running> {
    Ok(match &source.kind {
        SourceKind::UnixDatagram(path) => Box::pin(datagram::Receiver::unix(path, &context)?.run(context)),
        SourceKind::Udp { address, receive_buffer } => {
            Box::pin(datagram::Receiver::udp(address, *receive_buffer, &context)?.run(context))
        }
        SourceKind::UnixStream(path) => {
            Box::pin(Listener::unix(path, &context)?.run(Protocol::Syslog, context))
        }
        SourceKind::Tcp { address, tls } => {
            Box::pin(Listener::tcp(address, tls.as_ref(), &context)?.run(Protocol::Syslog, context))
        }
        SourceKind::Relp { address, tls } => {
            Box::pin(Listener::tcp(address, tls.as_ref(), &context)?.run(Protocol::Relp, context))
        }
        SourceKind::Amqp(settings) => Box::pin(amqp::Worker::new(settings, context)?.run()),
        SourceKind::Stdin => {
            Box::pin(async move { stream::stdin(&context).await.context("cannot read standard input") })
        }
        SourceKind::Firehose(firehose) => {
            Box::pin(firehose::run(firehose.clone(), settings.sources.len() == 1, context))
        }
        SourceKind::Files(_) => unreachable!("all file sources share one tailer"),
    })
}

/// For a socket or port that may be the machine's syslog daemon's: the rsyslog rule that passes its messages on.
fn hand_over_advice(source: &Source, settings: &Settings) -> String {
    match &source.kind {
        SourceKind::UnixDatagram(_) | SourceKind::UnixStream(_) => {}
        SourceKind::Udp { address, .. } | SourceKind::Tcp { address, .. } if address.port == 514 => {}
        _ => return "; stop what uses it, or choose another address".into(),
    }
    let socket = settings.data_dir.join("syslog.sock");
    let is_open = settings
        .sources
        .iter()
        .any(|other| matches!(&other.kind, SourceKind::UnixDatagram(path) if *path == socket));
    let socket = socket.display();
    let listen = if is_open { String::new() } else { format!("use --from unix://{socket} instead, and ") };
    format!(
        ". If the machine's rsyslog has it, {listen}have rsyslog pass its messages on with this rule: \
         include(text=\"$ModLoad omuxsock\\n$OMUxSockSocket {socket}\\n*.* :omuxsock:;RSYSLOG_SyslogProtocol23Format\\n\")"
    )
}
