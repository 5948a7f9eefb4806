//! The metrics, the control socket and the webhooks. They have a thread of their own, so that they are never in the
//! data's way, and still answer when it is stuck.

mod board;
pub mod control;
mod http;
mod metrics;
pub mod report;

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

pub use self::board::{Board, Order};
use crate::{
    alerts::{Alerts, webhook::Poster},
    logging,
    settings::{Settings, Webhook},
};

/// How long a stop waits for the webhooks' last requests.
const LAST_POSTS: Duration = Duration::from_secs(1);

/// The process ends if its data's thread fails this many checks in a row, which takes about two minutes.
const MOST_SILENCES: u32 = 9;
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub struct Admin {
    webhooks: watch::Sender<Vec<Webhook>>,
    stop: DropGuard,
    ended: oneshot::Receiver<()>,
    _socket: control::SocketFile,
}

impl Admin {
    /// The caller must hold the data directory.
    pub fn start(settings: &Settings, board: &Board, alerts: &Alerts) -> Result<Self> {
        let metrics = settings.metrics.map(http::bind).transpose()?;
        let (control, _socket) = control::bind(&settings.data_dir)
            .with_context(|| format!("cannot open the control socket in {}", settings.data_dir.display()))?;
        let (webhooks, stop) = (watch::Sender::new(settings.webhooks.clone()), CancellationToken::new());
        let mut posters = Posters {
            hostname: settings.hostname.clone(),
            alerts: alerts.clone(),
            running: Vec::new(),
            tasks: TaskTracker::new(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        {
            let _inside = runtime.enter();
            tokio::spawn(control::serve(tokio::net::UnixListener::from_std(control)?, board.clone()));
            if let Some(listener) = metrics {
                tokio::spawn(http::serve(tokio::net::TcpListener::from_std(listener)?, board.clone()));
            }
            tokio::spawn(exit_if_stuck(board.clone()));
            posters.set(&settings.webhooks);
        }
        let ((has_ended, ended), changes, stopped) = (oneshot::channel(), webhooks.subscribe(), stop.clone());
        std::thread::Builder::new().name("admin".into()).spawn(move || {
            runtime.block_on(posters.run(changes, stopped));
            runtime.shutdown_background();
            let _ = has_ended.send(());
        })?;
        Ok(Self { webhooks, stop: stop.drop_guard(), ended, _socket })
    }

    pub fn set_webhooks(&self, settings: &Settings) {
        self.webhooks.send_replace(settings.webhooks.clone());
    }

    pub async fn finish(self) {
        drop(self.stop);
        let _ = self.ended.await;
    }
}

struct Posters {
    hostname: String,
    alerts: Alerts,
    running: Vec<(Webhook, DropGuard)>,
    tasks: TaskTracker,
}

impl Posters {
    async fn run(mut self, mut changes: watch::Receiver<Vec<Webhook>>, stop: CancellationToken) {
        while let Some(Ok(())) = stop.run_until_cancelled(changes.changed()).await {
            self.set(&changes.borrow_and_update());
        }
        self.running.clear();
        self.tasks.close();
        let _ = timeout(LAST_POSTS, self.tasks.wait()).await;
    }

    /// Those that stay keep what they have yet to post.
    fn set(&mut self, webhooks: &[Webhook]) {
        self.running.retain(|(webhook, _)| webhooks.contains(webhook));
        for webhook in webhooks {
            if self.running.iter().any(|(running, _)| running == webhook) {
                continue;
            }
            let stop = CancellationToken::new();
            match Poster::new(webhook, &self.hostname, &self.alerts) {
                Ok(poster) => drop(self.tasks.spawn(poster.run(stop.clone()))),
                Err(error) => log::error!("the webhook {} cannot be used: {error:#}", webhook.name),
            }
            self.running.push((webhook.clone(), stop.drop_guard()));
        }
    }
}

/// A thread cannot be restarted, but whatever started the process will start it again.
async fn exit_if_stuck(board: Board) {
    let mut silences = 0;
    while silences < MOST_SILENCES {
        sleep(CHECK_EVERY).await;
        silences = if board.fresh().await.is_ok() { 0 } else { silences + 1 };
    }
    logging::finish(Some(&anyhow::anyhow!(
        "the thread that moves the data has been stuck for two minutes; check the disk"
    )));
    std::process::exit(1);
}

/// Serves each connection for a bounded time, and only so many at once.
async fn accept_all<Stream, Peer, Served: Future + Send + 'static>(
    accept: impl Fn(&mut std::task::Context<'_>) -> std::task::Poll<std::io::Result<(Stream, Peer)>>,
    longest: Duration,
    serve: impl Fn(Stream) -> Served,
) {
    const MOST_CONNECTIONS: usize = 256;
    let connections = TaskTracker::new();
    loop {
        let accepted = std::future::poll_fn(&accept).await;
        match accepted {
            Ok(_) if connections.len() >= MOST_CONNECTIONS => {}
            Ok((stream, _)) => {
                let served = timeout(longest, serve(stream));
                connections.spawn(async { drop(served.await) });
            }
            // Descriptors have run out.
            Err(_) => sleep(Duration::from_millis(200)).await,
        }
    }
}
