//! From the sources into the queue.

mod datagram;
mod files;
pub mod firehose;
mod listener;
mod reading;
mod relp;
mod stream;
mod unix_socket;

use std::io::ErrorKind;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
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
}

/// A source whose socket is open. It runs until it is stopped, its input ends, or it fails.
pub type Running = BoxFuture<'static, Result<()>>;

/// Opens every source, so that a mistake shows before any of them runs.
pub fn open_all(
    settings: &Settings,
    intake: &Intake,
    alerts: &Alerts,
    stop: &CancellationToken,
) -> Result<Vec<Running>> {
    let (mut opened, mut globs) = (Vec::<Running>::new(), Vec::new());
    for source in &settings.sources {
        if let SourceKind::Files(files) = &source.kind {
            globs.push(files.clone());
            continue;
        }
        let (name, max_message_size) = (source.name.clone(), settings.max_message_size);
        let context = Context {
            name,
            intake: intake.clone(),
            alerts: alerts.clone(),
            max_message_size,
            stop: stop.clone(),
        };
        match open(source, settings, context) {
            Ok(running) => opened.push(running),
            Err(error) => {
                let cause = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
                let is_taken = matches!(cause, Some(ErrorKind::AddrInUse | ErrorKind::PermissionDenied));
                let advice = if is_taken { hand_over_advice(source, settings) } else { String::new() };
                let text = format!("cannot listen on {}: {error:#}{advice}", source.name);
                anyhow::ensure!(source.implied && is_taken, text);
                log::warn!("{text}");
            }
        }
    }
    if !globs.is_empty() {
        let (data_dir, limit) = (settings.data_dir.clone(), settings.max_message_size);
        opened.push(Box::pin(files::start(globs, data_dir, limit, intake.clone(), stop.clone())?));
    }
    Ok(opened)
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
