//! Tails log files, by polling, on a thread of its own.
//!
//! `search` finds the names; `logs` gives each `log` its turn; `rotation` decides which files a log consists of; a
//! `track` reads one of them through `lines` into the queue; `offsets` saves the positions once the queue is synced.

mod content;
mod lines;
mod log;
mod logs;
mod offsets;
mod position;
mod rotation;
mod search;
#[cfg(test)]
mod tests;
mod track;

use std::{
    cell::Cell,
    path::PathBuf,
    rc::Rc,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit};
use tokio::{runtime::Runtime, sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use self::{
    logs::{Logs, Round},
    track::Reader,
};
use crate::{
    batch::Batch,
    queue::{Intake, Receipt},
    settings::Files,
};

/// How often the files that are in use are polled, unless there are thousands.
const GLANCE: Duration = Duration::from_millis(100);
const GLANCE_PER_FILE: Duration = Duration::from_micros(100);
/// The pause between sweeps grows with the number of files, so that their share of a core stays the same.
const SWEEP_PER_FILE: Duration = Duration::from_micros(500);
const SLOWEST_SWEEP: Duration = Duration::from_secs(5);
/// After a crash, what was read since the last save is sent again. Saving, too, is rarer with more files.
const SAVE: Duration = Duration::from_secs(1);
const SAVE_PER_FILE: Duration = Duration::from_millis(1);
const LONGEST_SYNC: Duration = Duration::from_secs(5);
const MOST_HELD: u64 = 256;

/// Starts one tailer for all `sources`, so that a file which several of them match is sent once. The future that it
/// returns sets it reading, and ends after `stop`, when the offsets are saved.
pub fn start(
    sources: Vec<Files>,
    data_dir: PathBuf,
    max_message_size: usize,
    intake: Intake,
    stop: CancellationToken,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (opened, is_open) = mpsc::channel();
    let (begin, has_begun) = mpsc::channel();
    let (finished, is_finished) = oneshot::channel();
    std::thread::Builder::new().name("files".into()).spawn(move || {
        // A send fails only if nobody waits for it any more.
        match Tailer::open(sources, data_dir, max_message_size, intake, stop) {
            Ok(tailer) => {
                opened.send(Ok(())).ok();
                if has_begun.recv().is_ok() {
                    tailer.run();
                    finished.send(()).ok();
                }
            }
            Err(error) => drop(opened.send(Err(error))),
        }
    })?;
    is_open.recv()??;
    Ok(async move {
        begin.send(()).ok();
        is_finished.await.expect("the file tailer's thread has panicked");
        Ok(())
    })
}

struct Tailer {
    logs: Logs,
    link: Rc<Link>,
    cannot_save: bool,
}

/// The thread's way to the queue.
struct Link {
    /// Only for waiting.
    runtime: Runtime,
    intake: Intake,
    stop: CancellationToken,
    last: Cell<Receipt>,
}

impl Link {
    fn send(&self, batch: &mut Batch) -> bool {
        if batch.is_empty() {
            return !self.stop.is_cancelled();
        }
        let receipt = self.runtime.block_on(self.stop.run_until_cancelled(self.intake.send(batch)));
        receipt.inspect(|receipt| self.last.set(*receipt)).is_some()
    }
}

impl Tailer {
    fn open(
        sources: Vec<Files>,
        data_dir: PathBuf,
        limit: usize,
        intake: Intake,
        stop: CancellationToken,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let link = Rc::new(Link { runtime, intake, stop, last: Cell::default() });
        let most_held = (getrlimit(Resource::RLIMIT_NOFILE)?.0 / 8).min(MOST_HELD);
        let sender = link.clone();
        let reader = Reader::new(move |batch| sender.send(batch), most_held as usize);
        let mut tailer =
            Self { logs: Logs::open(sources, &data_dir, limit, reader)?, link, cannot_save: false };
        // A first run that skips what exists must be known as past, even after a crash.
        tailer.save();
        Ok(tailer)
    }

    fn run(mut self) {
        let (mut next_sweep, mut next_save) = (Instant::now(), Instant::now());
        while !self.link.stop.is_cancelled() {
            self.link.intake.meter().pulse.beat();
            let size = self.logs.size() as u32;
            let round = if Instant::now() >= next_sweep {
                next_sweep = Instant::now() + (SWEEP_PER_FILE * size).min(SLOWEST_SWEEP);
                self.logs.sweep()
            } else {
                self.logs.glance()
            };
            self.link.intake.count_truncations(std::mem::take(&mut self.logs.shared.truncations));
            if Instant::now() >= next_save && self.logs.shared.moved {
                self.save();
                next_save = Instant::now() + SAVE + SAVE_PER_FILE * size;
            }
            if round == Round::CaughtUp {
                let pause = GLANCE.max(GLANCE_PER_FILE * self.logs.active() as u32);
                self.link.runtime.block_on(async { timeout(pause, self.link.stop.cancelled()).await.ok() });
            }
        }
        self.save();
    }

    /// Offsets that cannot be saved cost duplicates after a restart, and nothing else.
    fn save(&mut self) {
        let Link { runtime, intake, last, .. } = &*self.link;
        let synced = runtime.block_on(async { timeout(LONGEST_SYNC, intake.synced(last.get())).await });
        let saved = synced.context("the queue is not synced yet").and_then(|()| Ok(self.logs.save()?));
        if let (Err(error), false) = (&saved, self.cannot_save) {
            ::log::warn!(
                "cannot save how far the log files have been read, so a restart would repeat lines: {error}"
            );
        }
        self.cannot_save = saved.is_err();
    }
}
