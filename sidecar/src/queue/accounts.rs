//! Each destination's place in the logs and its counts, and what happens to them when the settings change.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Class, Position};
use crate::{
    batch::now,
    ledger::{Counts, Drops, Health, Reason},
};

/// How long a removed destination's backlog waits for it to be configured again.
const REMOVED_KEPT: Duration = Duration::from_secs(24 * 3600);

/// A destination, as far as the queue cares.
#[derive(Debug, Clone, Default)]
pub struct Holder {
    pub name: String,
    /// Never evict its backlog.
    pub wait: bool,
    /// It takes only its share of a balanced group's messages.
    pub shares: bool,
}

/// What became of a run of messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// This many were delivered, and the rest filtered.
    Delivered(u64),
    Dropped(Reason),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    /// Messages below this have their fate counted.
    pub settled: Position,
    /// Messages below this will never be sent again. It trails `settled` by the resend window.
    pub released: Position,
    pub counts: Counts,
    /// The drops that the aggregator has been told of.
    pub reported: Drops,
    /// Runs of durable messages that were queued again for another destination. They count as filtered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub for_others: Vec<Range<u64>>,
    shares: bool,
    /// When it left the settings, in Unix nanoseconds.
    removed: Option<i64>,
    #[serde(skip)]
    wait: bool,
    #[serde(skip)]
    pub health: Health,
}

impl Account {
    pub fn queued(&self, head: Position) -> u64 {
        Class::ALL.iter().map(|&class| head[class] - self.settled[class]).sum()
    }

    /// Counts the messages up to `to`. A run lies wholly below `settled`, being resent, or starts at it.
    pub fn settle(&mut self, class: Class, to: u64, fate: Fate) {
        let fresh = to.saturating_sub(self.settled[class]);
        self.settled[class] += fresh;
        match fate {
            Fate::Dropped(reason) => self.counts.dropped.add(reason, fresh),
            Fate::Delivered(count) if fresh == 0 => self.counts.resent += count,
            Fate::Delivered(count) => {
                self.counts.delivered += count;
                self.counts.filtered += fresh.saturating_sub(count);
            }
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    pub current: Vec<Account>,
    /// No longer in the settings, but with a backlog.
    pub removed: Vec<Account>,
}

impl Accounts {
    pub fn of(&mut self, name: &str) -> &mut Account {
        let account = self.current.iter_mut().find(|account| account.name == name);
        account.expect("a cursor goes before its destination is detached")
    }

    /// Keeps a run of durable messages from every destination but `name`.
    pub fn reserve(&mut self, run: Range<u64>, name: &str) {
        for account in self.current.iter_mut().chain(&mut self.removed).filter(|account| account.name != name)
        {
            let released = account.released[Class::Durable];
            account.for_others.retain(|earlier| earlier.end > released);
            match account.for_others.last_mut() {
                Some(last) if last.end == run.start => last.end = run.end,
                _ => account.for_others.push(run.clone()),
            }
        }
    }

    pub fn receive(&mut self, count: u64, dropped: Option<Reason>) {
        for account in self.current.iter_mut().chain(&mut self.removed) {
            account.counts.received += count;
            if let Some(reason) = dropped {
                account.counts.dropped.add(reason, count);
            }
        }
    }

    /// The oldest message that anyone may still be sent.
    pub fn needed_from(&self, class: Class) -> u64 {
        self.current.iter().chain(&self.removed).map(|account| account.released[class]).min().unwrap_or(0)
    }

    /// Whether the durable messages below `end` may go to make room: only the removed need them, or only
    /// destinations that are down while another is up.
    pub fn may_evict(&self, end: u64) -> bool {
        let another_is_up = self.current.iter().any(|account| account.health == Health::Up);
        let mut needing = self.current.iter().filter(|account| account.released[Class::Durable] < end);
        needing.all(|account| another_is_up && account.health == Health::Down && !account.wait)
    }

    /// Gives up on the removed destinations that are past their time or that need durable messages below `end`.
    pub fn forget_removed(&mut self, end: u64, head: Position) {
        let cutoff = now() - REMOVED_KEPT.as_nanos() as i64;
        let done =
            |account: &mut Account| account.released[Class::Durable] < end || account.removed < Some(cutoff);
        for account in self.removed.extract_if(.., done) {
            let (name, queued) = (&account.name, account.queued(head));
            log::warn!("discarding the {queued} messages kept for {name}, which is no longer a destination");
        }
    }

    /// Matches the destinations to the accounts. One with a new name takes over from those whose name is gone.
    pub fn attach(&mut self, holders: &[Holder], first: Position, head: Position) {
        let mut unclaimed: Vec<Account> = self.current.drain(..).chain(self.removed.drain(..)).collect();
        // With no state at all, whatever is on disk is owed to everyone.
        let start = if unclaimed.is_empty() { first } else { head };
        let mut claim = |holder: &Holder| {
            let index = unclaimed.iter().position(|account| account.name == holder.name)?;
            Some(unclaimed.remove(index))
        };
        let claimed: Vec<Option<Account>> = holders.iter().map(&mut claim).collect();
        let newcomers: Vec<&Holder> =
            holders.iter().zip(&claimed).filter(|(_, a)| a.is_none()).map(|(h, _)| h).collect();
        let mut inherited = inherit(&newcomers, &mut unclaimed, head).into_iter();
        for (holder, account) in holders.iter().zip(claimed) {
            let account =
                account.or_else(|| inherited.next()).unwrap_or_else(|| Account::starting(start, start, head));
            let Holder { name, wait, shares } = holder.clone();
            let stays = account.name == name && account.removed.is_none();
            let health = if stays { account.health } else { Health::Unknown };
            self.current.push(Account { name, wait, shares, removed: None, health, ..account });
        }
        self.removed = unclaimed
            .into_iter()
            .filter(|account| account.removed.is_some() || account.released != head)
            .collect();
        for account in &mut self.removed {
            account.removed.get_or_insert_with(now);
            log::warn!(
                "{} is no longer a destination; its {} queued messages are kept for a day, or until their room is needed, in case it returns",
                account.name,
                account.queued(head),
            );
        }
        self.forget_removed(0, head);
    }
}

impl Account {
    fn starting(released: Position, settled: Position, head: Position) -> Self {
        let mut account = Self { released, settled, ..Self::default() };
        account.counts.received = account.queued(head);
        account
    }
}

/// Accounts for `newcomers` made from `gone`: one for one where that is plain, otherwise each from the oldest place.
fn inherit(newcomers: &[&Holder], gone: &mut Vec<Account>, head: Position) -> Vec<Account> {
    if newcomers.is_empty() || gone.is_empty() {
        return Vec::new();
    }
    // A group of another size divides the messages anew, so no member's place holds for its successor.
    let regrouped = gone.iter().any(|account| account.shares);
    // The order of the settings does not prove who replaces whom, and a wrong guess would skip a backlog.
    let is_level = gone.iter().all(|account| account.released == gone[0].released);
    let heirs = if newcomers.len() == gone.len() && is_level && !regrouped {
        gone.clone()
    } else {
        let oldest = |place: fn(&Account) -> Position| {
            Class::ALL
                .map(|class| gone.iter().map(|account| place(account)[class]).fold(head[class], u64::min))
        };
        let name = gone.iter().map(|account| account.name.as_str()).collect::<Vec<_>>().join(", ");
        let heir = Account { name, ..Account::starting(oldest(|a| a.released), oldest(|a| a.settled), head) };
        vec![heir; newcomers.len()]
    };
    for (holder, heir) in newcomers.iter().zip(&heirs).filter(|(_, heir)| heir.queued(head) > 0) {
        log::info!("{} takes over {} queued messages from {}", holder.name, heir.queued(head), heir.name);
    }
    gone.clear();
    heirs
}
