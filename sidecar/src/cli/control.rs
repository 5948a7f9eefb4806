//! The commands that talk to a running sidecar. Those about the queue read its files when none runs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{print, status::view};
use crate::{
    admin::{
        control::{self, Request},
        report::Report,
    },
    queue::Queue,
    settings::default_data_dir,
    wire::text::printable,
};

#[derive(Args)]
pub struct Target {
    /// The sidecar's data directory [default: as for `run`]
    #[arg(long, value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Level {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    #[value(alias = "trace")]
    Debug,
}

impl Target {
    pub fn dir(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(default_data_dir)
    }

    pub fn not_running(&self) -> String {
        format!("no sidecar is running in {}", self.dir().display())
    }

    /// From the running sidecar, or else from the queue's files.
    pub async fn report(&self) -> Result<Report> {
        if let Some(report) = control::ask(&self.dir(), Request::Status).await? {
            return Ok(report);
        }
        let queue = Queue::inspect(&self.dir())?;
        Ok(Report::of_ledger(&queue.ledger()).with_ages(&queue))
    }

    /// Has the running sidecar do something, and prints what it says.
    pub async fn order(&self, request: Request) -> Result<()> {
        let done: Option<String> = control::ask(&self.dir(), request).await?;
        let done =
            done.with_context(|| format!("{}; start it, or give its --data-dir", self.not_running()))?;
        print(&(printable(&done) + "\n"))
    }

    async fn queue_report(&self) -> Result<Report> {
        let report = self.report().await?;
        if !report.running {
            log::info!("{}; this is from its queue's files", self.not_running());
        }
        Ok(report)
    }

    pub async fn queue_depth(&self) -> Result<()> {
        print(&format!("{}\n", self.queue_report().await?.depth()))
    }

    pub async fn queue_status(&self, json: bool) -> Result<()> {
        let report = self.queue_report().await?;
        print(&if json { serde_json::to_string(&report)? + "\n" } else { view::queues(&report) })
    }

    pub async fn log_level(&self, level: Level) -> Result<()> {
        self.order(Request::LogLevel { level: format!("{level:?}") }).await
    }
}
