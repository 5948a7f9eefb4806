//! The command line: one file for each command.

mod demo;
mod run;
mod tail;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    logging,
    settings::{Mistakes, Options},
};

/// Forwards Cloud Foundry component syslog and Firehose events through a queue that survives outages.
#[derive(Parser)]
#[command(name = "nozzle-sidecar", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Forward messages from the sources to the destinations
    Run(Options),
    /// Print Firehose events on stdout, and alerts on stderr
    Tail(tail::Options),
    /// Run the real pipeline between an embedded Firehose and aggregator, on loopback
    Demo,
}

/// Exits 0 when done, 1 on a failure while running, and 2 on bad usage or settings.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    logging::start();
    let Err(error) = execute(command) else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::from(
        if error.is::<Mistakes>() || error.downcast_ref().is_some_and(nozzle_sdk::Error::is_settings) {
            2
        } else {
            1
        },
    )
}

fn execute(command: Command) -> Result<()> {
    // One thread moves the data: handing batches between threads costs more CPU than it saves time.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(options) => run::run(&options).await,
            Command::Tail(options) => tail::run(&options).await,
            Command::Demo => demo::run().await,
        }
    });
    // A read of stdin or a write to a stuck pipe may never return.
    runtime.shutdown_background();
    result
}

/// A token that SIGTERM or SIGINT cancels.
fn stop_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
