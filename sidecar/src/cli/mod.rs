//! The command line: one file for each command.

mod check;
mod control;
mod demo;
mod manual;
mod run;
mod set_aside;
mod status;
mod tail;

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::control::Target;
use crate::{
    admin::control::Request,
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
    /// Validate the settings, and say what would be forwarded where
    Check(check::Options),
    /// Print Firehose events on stdout, and alerts on stderr
    Tail(tail::Options),
    /// Show the sources, the destinations, the ledger and the alerts
    Status(status::Options),
    /// Print the number of messages that wait
    QueueDepth(Target),
    /// Show each destination's backlog, its age, and the time to drain or fill
    QueueStatus {
        /// For scripts: the same as `status --json`
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Change how much the running sidecar logs
    LogLevel {
        #[arg(ignore_case = true)]
        level: control::Level,
        #[command(flatten)]
        target: Target,
    },
    /// Have the running sidecar read its settings again, as SIGHUP does, and say how that went
    Reload(Target),
    /// List the messages that a destination refused, or send them again
    SetAside(set_aside::Options),
    /// Run the real pipeline between an embedded Firehose and aggregator, on loopback
    Demo,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// Exits 0 when done, 1 on a failure while running, and 2 on bad usage or settings.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    logging::start();
    let error = execute(command).err();
    logging::finish(error.as_ref());
    ExitCode::from(match error {
        None => 0,
        Some(error)
            if error.is::<Mistakes>() || error.downcast_ref().is_some_and(nozzle_sdk::Error::is_settings) =>
        {
            2
        }
        Some(_) => 1,
    })
}

fn execute(command: Command) -> Result<()> {
    // One thread moves the data: handing batches between threads costs more CPU than it saves time.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(options) => run::run(&options).await,
            Command::Tail(options) => tail::run(&options).await,
            Command::Check(options) => check::run(&options).await,
            Command::Status(options) => status::run(options).await,
            Command::QueueDepth(target) => target.queue_depth().await,
            Command::QueueStatus { json, target } => target.queue_status(json).await,
            Command::LogLevel { level, target } => target.log_level(level).await,
            Command::Reload(target) => target.order(Request::Reload).await,
            Command::SetAside(options) => set_aside::run(options).await,
            Command::Demo => demo::run().await,
            Command::Completions { shell } => manual::completions(shell),
            Command::Man => manual::man(),
        }
    });
    // A read of stdin or a write to a stuck pipe may never return.
    runtime.shutdown_background();
    result
}

/// A reader that has gone, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    print_if_read(text).map(drop)
}

/// Says whether stdout still has a reader.
fn print_if_read(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

fn wants_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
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
