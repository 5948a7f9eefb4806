//! The counts behind `received = delivered + queued + filtered + dropped`.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// Why messages were dropped. The names are stored, and shown in loss lines and metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    QueueFull,
    Evicted,
    Expired,
    Damaged,
    Undecodable,
    SetAside,
    KernelBuffer,
    FirehoseBuffer,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::QueueFull,
        Self::Evicted,
        Self::Expired,
        Self::Damaged,
        Self::Undecodable,
        Self::SetAside,
        Self::KernelBuffer,
        Self::FirehoseBuffer,
    ];

    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    /// The cause and the remedy, for people.
    pub fn explanation(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::QueueFull => (
                "queue_full",
                "the queue was full and their source cannot wait; restore the destination or raise --queue-size",
            ),
            Self::Evicted => (
                "evicted",
                "they were the oldest in a full queue and gave way to newer ones; restore the destination or raise --queue-size",
            ),
            Self::Expired => ("expired", "they are short-lived and waited too long"),
            Self::Damaged => ("damaged", "their part of the queue was damaged; check the disk"),
            Self::Undecodable => ("undecodable", "they are not valid envelopes"),
            Self::SetAside => (
                "set_aside",
                "the destination refused them while it took others; see `nozzle-sidecar set-aside list`",
            ),
            Self::KernelBuffer => (
                "kernel_buffer",
                "the kernel's UDP receive buffer overflowed; raise receive-buffer and net.core.rmem_max, or send over TCP",
            ),
            Self::FirehoseBuffer => (
                "firehose_buffer",
                "the Firehose sent faster than the queue could be written; add sidecar instances",
            ),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Counts of dropped messages, by reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drops(BTreeMap<Reason, u64>);

impl Drops {
    pub fn add(&mut self, reason: Reason, count: u64) {
        if count > 0 {
            *self.0.entry(reason).or_default() += count;
        }
    }

    pub fn get(&self, reason: Reason) -> u64 {
        self.0.get(&reason).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// What has been added since `earlier`.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (Reason, u64)> + 'a {
        let added =
            self.0.iter().map(|(&reason, &count)| (reason, count.saturating_sub(earlier.get(reason))));
        added.filter(|&(_, count)| count > 0)
    }
}

/// What became of the messages for one destination, since it was first configured.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub received: u64,
    pub delivered: u64,
    pub filtered: u64,
    pub dropped: Drops,
    /// Delivered again because the peer may not have read them. Not part of the equation.
    pub resent: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// Not tried yet.
    #[default]
    Unknown,
    Up,
    Down,
}

/// One destination's line of the ledger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub health: Health,
    #[serde(flatten)]
    pub counts: Counts,
    pub queued: u64,
    /// Exact to within one segment.
    pub queued_bytes: u64,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { received, delivered, filtered, dropped, resent } = &self.counts;
        let (name, queued, lost) = (&self.name, self.queued, dropped.total());
        write!(f, "{name}: received={received} delivered={delivered} queued={queued} ")?;
        write!(f, "filtered={filtered} dropped={lost}")?;
        dropped.0.iter().try_for_each(|(reason, count)| write!(f, " dropped.{reason}={count}"))?;
        write!(f, " resent={resent}")
    }
}

/// The whole ledger at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub destinations: Vec<Entry>,
    /// Those that have left the settings, and whose backlog is kept for a while.
    pub removed: Vec<Entry>,
    /// Messages cut to the size limit. They are still delivered.
    pub cut: u64,
    /// Times that a log file was found truncated, and was read again from its start.
    pub truncations: u64,
    /// Bytes of durable messages that the destination furthest behind has yet to take.
    pub backlog_bytes: u64,
    /// Room for durable messages: the setting, or less when the disk is short.
    pub capacity_bytes: u64,
    /// Why the disk does not take writes, if it does not.
    pub disk_fault: Option<String>,
}
