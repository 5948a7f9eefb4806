//! Reads one open stream to its end.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{Intake, Reader};
use crate::Encoding;
use crate::error::seconds;
use crate::transport::{End, Source};

const TICK: Duration = Duration::from_millis(500);
/// How long a server gets to finish after we have asked it to.
const CLOSE_GRACE: Duration = Duration::from_secs(5);
/// After this many bytes without a pause, timers and other connections get their turn.
const TURN: usize = 1 << 20;
/// The Traffic Controller writes each V1 envelope by itself. A stream that brings less than this, again within
/// [`BUSY`], is left alone for [`GATHER`], so that its envelopes share their system calls and wake-ups.
const SMALL_READ: usize = 16 << 10;
const BUSY: Duration = Duration::from_millis(3);
const GATHER: Duration = Duration::from_millis(1);
/// Being unable to empty the socket for this long is being behind.
const BEHIND: Duration = Duration::from_secs(2);
/// A cut this soon after being behind is put down to it, as the news waits behind the backlog.
const BEHIND_MEMORY: Duration = Duration::from_secs(10);

pub(super) struct Ended {
    pub end: End,
    pub carried_data: bool,
    /// This thread was stalled, or had more to read than it could.
    pub was_behind: bool,
}

struct Pump {
    source: Source,
    intake: Intake,
    /// Since when the socket has never been empty.
    busy_since: Option<Instant>,
    heard: bool,
    gathers: bool,
    /// When the socket was last emptied.
    emptied_at: Option<Instant>,
}

/// Closes politely on shutdown, or once the time in `close_at` has come.
pub(super) async fn pump(reader: Rc<Reader>, source: Source, close_at: Rc<Cell<Option<Instant>>>) -> Ended {
    let idle_timeout = reader.plan.tuning.idle_timeout;
    let (intake, gathers) = (Intake::new(reader.clone()), reader.plan.encoding() == Encoding::V1);
    let mut pump = Pump { source, intake, busy_since: None, heard: false, gathers, emptied_at: None };
    let mut ticks = interval(TICK.min(idle_timeout / 4).max(Duration::from_millis(1)));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut stopped = pin!(reader.stopped());
    let (mut last_tick, mut quiet) = (Instant::now(), Duration::ZERO);
    let (mut behind_at, mut closing_since) = (None, None);

    let end = loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                let now = Instant::now();
                let stalled = now - std::mem::replace(&mut last_tick, now) >= BEHIND;
                if stalled || pump.busy_since.is_some_and(|since| now - since >= BEHIND) {
                    behind_at = Some(now);
                }
                // Counted in ticks, so that a stall of ours is not taken for the server's silence.
                quiet = if std::mem::take(&mut pump.heard) { Duration::ZERO } else { quiet + ticks.period() };
                if quiet >= idle_timeout && pump.source.is_never_silent() {
                    break End::Broken(format!("the server sent nothing for {}", seconds(idle_timeout)));
                }
                match closing_since {
                    Some(since) if now - since >= CLOSE_GRACE => break End::Cut("the server did not close".into()),
                    Some(_) => {}
                    None if close_at.get().is_some_and(|time| time <= now) => {
                        pump.source.close();
                        closing_since = Some(now);
                    }
                    None => pump.source.keep_alive(now, stalled, quiet >= idle_timeout / 3),
                }
            }
            () = &mut stopped, if closing_since.is_none() => {
                pump.source.close();
                closing_since = Some(Instant::now());
            }
            turn = poll_fn(|cx| pump.poll_turn(cx)) => match turn {
                Ok(()) => tokio::task::yield_now().await,
                Err(end) => break end,
            },
        }
    };
    pump.intake.flush();
    reader.buffer.counters.connections.fetch_sub(1, Relaxed);
    let was_behind =
        last_tick.elapsed() >= BEHIND || behind_at.is_some_and(|time| time.elapsed() < BEHIND_MEMORY);
    Ended { end, carried_data: pump.intake.carried_data(), was_behind }
}

impl Pump {
    /// Reads until there is nothing more, the stream ends, or the turn is over.
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), End>> {
        let now = Instant::now();
        self.intake.now = now.into_std();
        let mut read = 0;
        while read < TURN {
            let Poll::Ready(bytes) = self.source.poll_read(cx, &mut self.intake)? else {
                self.intake.flush();
                self.busy_since = None;
                let is_busy = read > 0 && self.emptied_at.replace(now).is_some_and(|last| now - last < BUSY);
                if self.gathers && is_busy && read < SMALL_READ {
                    // The thread itself sleeps: under a timer, each packet would still wake it.
                    std::thread::sleep(GATHER);
                }
                return Poll::Pending;
            };
            self.heard = true;
            read += bytes;
        }
        // A narrow selection may take long to fill a block.
        self.intake.flush_if_stale();
        self.busy_since.get_or_insert(now);
        Poll::Ready(Ok(()))
    }
}
