//! `check`: what the settings mean, and with `--probe`, whether each path works.

mod describe;
mod probe;

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::join_all;

use self::probe::Steps;
use super::print;
use crate::{
    admin::{
        control::{self, Request},
        report::Report,
    },
    settings,
    wire::text::printable,
};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    settings: settings::Options,
    /// Also try each connection, step by step. No message is sent, and none is taken from the live subscription
    #[arg(long)]
    probe: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let settings = options.settings.load()?;
    print(&describe::settings(&settings))?;
    if !options.probe {
        return print("\nThe settings are valid.\n");
    }
    let mut endpoints: Vec<_> = Vec::new();
    for endpoint in settings.destinations.iter().flat_map(|destination| &destination.endpoints) {
        if !endpoints.contains(&endpoint) {
            endpoints.push(endpoint);
        }
    }
    let running: Option<Report> = control::ask(&settings.data_dir, Request::Status).await.ok().flatten();
    let is_running =
        |name: &str| running.iter().flat_map(|report| &report.sources).any(|source| source.name == name);
    let sources = settings.sources.iter();
    let sources = join_all(
        sources.map(async |source| (&source.name, probe::source(source, is_running(&source.name)).await)),
    );
    let endpoints =
        join_all(endpoints.into_iter().map(async |to| (&to.name, probe::transport(&to.transport).await)));
    let webhooks =
        join_all(settings.webhooks.iter().map(async |hook| (&hook.name, probe::webhook(&hook.http).await)));
    let (sources, endpoints, webhooks) = tokio::join!(sources, endpoints, webhooks);
    let (queue, disk) = ("the queue".to_owned(), probe::data_dir(&settings.data_dir));
    let mut paths =
        [sources, vec![(&queue, disk)], endpoints, webhooks].into_iter().flatten().collect::<Vec<_>>();
    paths.retain(|(_, steps)| !steps.0.is_empty());
    print(&paths.iter().map(|(name, steps)| show(name, steps)).collect::<String>())?;
    let failed = paths.iter().filter(|(_, steps)| steps.has_failed()).count();
    ensure!(failed == 0, "{failed} of {} paths do not work", paths.len());
    print("\nEvery path works.\n")
}

fn show(name: &str, steps: &Steps) -> String {
    let step = |(step, outcome): &(&str, Result<String, String>)| match outcome {
        Ok(found) => format!("  ok      {step:10} {}\n", printable(found)),
        Err(error) => format!("  FAILED  {step:10} {}\n", printable(error)),
    };
    format!("\nProbing {}\n{}", printable(name), steps.0.iter().map(step).collect::<String>())
}
