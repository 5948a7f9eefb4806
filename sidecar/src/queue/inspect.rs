//! Looks at a queue without changing it.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{Class, Queue, disk::Directory, log::Located, reader};
use crate::settings::QueueSettings;

impl Queue {
    /// The queue as its files have it, for [`Self::ledger`] and [`Self::oldest`]. Takes no lock and writes nothing.
    pub fn inspect(data_dir: &Path) -> Result<Self> {
        let (shown, folder) = (data_dir.display(), data_dir.join("queue"));
        let is_there = folder.try_exists().with_context(|| format!("cannot read {shown}"))?;
        ensure!(is_there, "no sidecar is running in {shown}, and no queue is there; give its --data-dir");
        Self::on(Arc::new(Directory::read_only(data_dir)), &QueueSettings { size: 0, short_lived: None })
            .with_context(|| format!("cannot read the queue in {shown}"))
    }

    /// When the oldest message that waits for a destination was received, in Unix nanoseconds. Reads the disk.
    pub fn oldest(&self, name: &str) -> Option<i64> {
        let in_class = |class: Class| {
            let store = self.shared.store();
            let (accounts, log) = (&store.state.accounts, &store.logs[class]);
            let account =
                accounts.current.iter().chain(&accounts.removed).find(|account| account.name == name)?;
            let sequence = account.settled[class].max(log.first());
            let Located::In(extent) = log.locate(sequence) else { return None };
            drop(store);
            reader::received(&*self.shared.disk, &extent, sequence)
        };
        Class::ALL.into_iter().filter_map(in_class).min()
    }
}
