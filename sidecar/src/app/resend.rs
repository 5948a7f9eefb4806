//! Puts set-aside messages back in the queue, each for the destination that refused it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

use super::Plant;
use crate::queue::{Receipt, set_aside};

const LONGEST_SYNC: Duration = Duration::from_secs(5);

impl Plant {
    /// Runs on the drivers' thread, so that none adds to the files while they are rewritten. Says what it has done.
    pub(super) async fn resend(&self, only: Option<&str>) -> Result<String> {
        let (data_dir, destinations) = (&self.settings.data_dir, &self.settings.destinations);
        let is_configured = |name: &str| destinations.iter().any(|destination| destination.name == name);
        ensure!(only.is_none_or(is_configured), "there is no such destination; `status` lists them");
        let mut entries = set_aside::read(data_dir).context("cannot read the set-aside messages")?;
        entries.retain(|entry| only.is_none_or(|name| entry.destination == name));
        let (wanted, mut queued, mut receipt) = (entries.len(), Vec::new(), Receipt::default());
        for entry in entries.into_iter().filter(|entry| is_configured(&entry.destination)) {
            let Some(mut batch) = entry.batch() else { continue };
            let Some(taken) = self.queue.send_again(&mut batch, &entry.destination) else { break };
            receipt = taken;
            queued.push(entry);
            tokio::task::consume_budget().await;
        }
        let synced = timeout(LONGEST_SYNC, self.queue.intake().synced(receipt)).await;
        synced.context(
            "the messages are queued, but the disk has not confirmed it, so they also stay set aside",
        )?;
        let (count, left) = (queued.len(), wanted - queued.len());
        set_aside::remove(data_dir, queued).context("the messages are queued, but also stay set aside")?;
        log::info!("{count} set-aside messages are queued again");
        ensure!(
            left == 0,
            "{count} messages are queued again; {left} stay, since the queue is full or their destination is gone"
        );
        Ok(format!("{count} messages are queued again"))
    }
}
