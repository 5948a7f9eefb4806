//! `status`: once, as JSON, or live.

mod line;
pub mod view;
mod watch;

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use clap::Args;

use super::{control::Target, print, print_if_read, wants_colour};
use crate::settings::Mistakes;

#[derive(Args)]
pub struct Options {
    /// A live view, until q or Ctrl-C. With --json, one line a second
    #[arg(long)]
    watch: bool,
    /// For scripts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Options { watch, json, target }: Options) -> Result<()> {
    if watch && json {
        while print_if_read(&(serde_json::to_string(&target.report().await?)? + "\n"))? {
            tokio::time::sleep(watch::EVERY).await;
        }
        return Ok(());
    }
    if watch {
        let refusal = Mistakes::one("--watch needs a terminal; add --json for one line a second");
        ensure!(std::io::stdout().is_terminal(), refusal);
        return watch::run(&target).await;
    }
    let report = target.report().await?;
    if json {
        print(&(serde_json::to_string(&report)? + "\n"))?;
    } else {
        let lines = view::status(&report, watch::size().map(|(width, _)| width), usize::MAX);
        print(&lines.iter().map(|line| line.show(wants_colour()) + "\n").collect::<String>())?;
    }
    ensure!(report.running, target.not_running());
    Ok(())
}
