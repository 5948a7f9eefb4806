//! `run`: forward until stopped.

use anyhow::Result;
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::{SigSet, Signal},
};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    admin::Order,
    alerts::Alerts,
    app::Sidecar,
    logging,
    queue::{InUse, Queue},
    settings::{Options, Settings, SourceKind},
};

pub async fn run(options: &Options) -> Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    let mut settings = options.load()?;
    logging::configure(settings.log);
    let stop = super::stop_signal()?;
    prepare_process()?;
    settings.notes.iter().for_each(|note| log::info!("{note}"));
    let usual_dir = settings.data_dir.clone();
    let queue = open_queue(&mut settings)?;
    let data_dir = settings.data_dir.clone();
    let sidecar = Sidecar::start(settings, queue, &Alerts::default())?.reloading_from(options.clone());
    let board = sidecar.board();
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // The outcome is in the log.
            let _ = board.order(Order::Reload).await;
        }
    });
    log::info!("started, with the queue in {}", data_dir.display());
    let (ledger, result) = sidecar.run(stop).await;
    ledger.destinations.iter().for_each(|entry| log::info!("{entry}"));
    if ledger.cut > 0 {
        log::info!("cut={} messages were over the size limit or ended early", ledger.cut);
    }
    if ledger.truncations > 0 {
        log::info!("truncations={} of log files were seen", ledger.truncations);
    }
    match ledger.destinations.iter().map(|entry| entry.queued).max() {
        Some(queued @ 1..) if std::env::var_os("CF_INSTANCE_GUID").is_some() => {
            log::error!("{queued} messages were not delivered, and are lost with this app instance's disk")
        }
        Some(queued @ 1..) => {
            log::warn!("{queued} messages wait in {} for the next start", data_dir.display())
        }
        _ if data_dir != usual_dir => std::fs::remove_dir_all(&data_dir)?,
        _ => {}
    }
    result
}

fn prepare_process() -> Result<()> {
    // Each connection takes a descriptor, and the usual soft limit is 1,024.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    // A limit on file size is then a full disk like any other.
    Ok(SigSet::from(Signal::SIGXFSZ).thread_block()?)
}

/// Pipelines may run side by side, so one that finds the default directory taken gets a directory of its own.
fn open_queue(settings: &mut Settings) -> Result<Queue> {
    let is_pipeline = settings.sources.iter().all(|source| matches!(source.kind, SourceKind::Stdin));
    match Queue::open(&settings.data_dir, &settings.queue) {
        Err(error) if error.is::<InUse>() && is_pipeline && !settings.data_dir_chosen => {
            settings.data_dir.push(format!("stdin-{}", std::process::id()));
            Queue::open(&settings.data_dir, &settings.queue)
        }
        opened => opened,
    }
}
