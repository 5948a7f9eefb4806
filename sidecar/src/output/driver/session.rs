//! One connection, from its opening to its end.

use std::time::Duration;

use anyhow::anyhow;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Driver, TICK};
use crate::{
    output::link::{Cause, Failure, Link},
    settings::WIND_DOWN,
};

/// A connection that has worked for this long ends an outage.
const PROVEN_AFTER: Duration = Duration::from_millis(500);

/// With data waiting and no progress for this long, the destination is down rather than slow.
const STALLED_AFTER: Duration = Duration::from_secs(10);

/// And after this long the connection is dropped.
const PATIENCE: Duration = Duration::from_secs(30);

/// Reconnecting to the same plain TCP peer costs duplicates and seldom helps, so it gets longer.
const PATIENCE_WITHOUT_ACKNOWLEDGEMENTS: Duration = Duration::from_secs(120);

/// A peer that closes this soon after the first line, this many times in a row, is rejecting what it reads.
const INSTANT_CLOSE: Duration = Duration::from_millis(300);
const INSTANT_CLOSES: u32 = 3;

const LAST_BYTES_POLL: Duration = Duration::from_millis(5);

pub enum End {
    Stopped,
    /// A preferred endpoint answers again.
    Returned((usize, Box<dyn Link>)),
    Failed(Failure),
}

/// Tells a stalled connection from a slow or an idle one.
struct Pulse {
    opened: Instant,
    first_sent: Option<Instant>,
    /// When it last made progress or had nothing to do.
    moved: Instant,
    arrived: u64,
    accepted: u64,
}

impl Driver {
    pub(super) async fn serve(&mut self, endpoint: usize, mut link: Box<dyn Link>) -> End {
        log::debug!("connected to {}", self.route.name(endpoint));
        self.route.connected();
        self.sender.cursor().set_health(self.route.health());
        self.sender.begin(endpoint);
        let now = Instant::now();
        let mut pulse =
            Pulse { opened: now, first_sent: None, moved: now, arrived: 0, accepted: self.sender.accepted };
        let ended = match self.exchange(endpoint, &mut *link, &mut pulse).await {
            Ok(end) => match (self.wind_down(&mut *link).await, end) {
                (Err(failure), End::Stopped)
                    if failure.cause == Cause::Broke && !self.stop.halt.is_cancelled() =>
                {
                    Err(failure)
                }
                (Err(failure), end) => {
                    log::warn!(
                        "{}: {:#}; what it may have missed will be sent again",
                        self.route.name(endpoint),
                        failure.error
                    );
                    self.sender.rewind();
                    Ok(end)
                }
                (Ok(()), end) => Ok(end),
            },
            Err(failure) => Err(failure),
        };
        ended.unwrap_or_else(|failure| End::Failed(self.account_for(failure, &*link, &pulse)))
    }

    async fn exchange(
        &mut self,
        endpoint: usize,
        link: &mut dyn Link,
        pulse: &mut Pulse,
    ) -> Result<End, Failure> {
        let mut preferred = self.route.preferred(endpoint);
        let mut draining = false;
        loop {
            let was_full = self.sender.feed(link).map_err(|error| Cause::DOWN.because(error))?;
            let is_finished = draining && self.sender.is_finished();
            if is_finished && link.arrived() == link.written() {
                return Ok(End::Stopped);
            }
            if pulse.first_sent.is_none() && self.sender.is_busy() {
                pulse.first_sent = Some(Instant::now());
            }
            if was_full {
                // Sources share this thread.
                tokio::task::yield_now().await;
            }
            let has_room = link.has_room();
            tokio::select! {
                biased;
                () = self.stop.halt.cancelled() => return Ok(End::Stopped),
                _ = self.ticks.tick() => self.check(endpoint, link, pulse)?,
                connected = &mut preferred => {
                    self.route.returned();
                    return Ok(End::Returned(connected));
                }
                outcome = link.progress() => {
                    if self.sender.settle(outcome?, link)? && link.doubt().is_none() {
                        self.route.progressed();
                    }
                }
                () = self.stop.drain.cancelled(), if !draining => draining = true,
                () = self.sender.has_more(), if has_room => {}
                // Nothing announces that the kernel has sent its last byte.
                () = async { sleep(LAST_BYTES_POLL).await }, if is_finished => {}
            }
        }
    }

    fn check(&mut self, endpoint: usize, link: &dyn Link, pulse: &mut Pulse) -> Result<(), Failure> {
        let (now, arrived, accepted) = (Instant::now(), link.arrived(), self.sender.accepted);
        let is_idle = !self.sender.is_busy() && arrived == link.written();
        // Filling our own kernel's buffer is not progress.
        let has_moved = if link.written() > 0 { arrived > pulse.arrived } else { accepted > pulse.accepted };
        (pulse.arrived, pulse.accepted) = (arrived.max(pulse.arrived), accepted);
        if is_idle || has_moved {
            pulse.moved = now;
            if now - pulse.opened >= PROVEN_AFTER && !self.sender.is_refused() {
                self.route.works(endpoint);
            }
        }
        let stuck = now - pulse.moved;
        if stuck >= STALLED_AFTER {
            self.route.stalled(endpoint, stuck);
        }
        self.sender.cursor().set_health(self.route.health());
        self.sender.tick(link, stuck < TICK);
        let lenient = link.doubt().is_some() && !self.route.has_fallback();
        let patience = if lenient { PATIENCE_WITHOUT_ACKNOWLEDGEMENTS } else { PATIENCE };
        if stuck >= patience && link.can_time_out() {
            return Err(Cause::DOWN.because(anyhow!("it has taken nothing for {} s", stuck.as_secs())));
        }
        Ok(())
    }

    /// Waits for the outcome of what is on its way, then closes.
    async fn wind_down(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        let began = Instant::now();
        let landing = async {
            while self.sender.is_busy() {
                let outcome = link.progress().await?;
                self.sender.settle(outcome, link)?;
            }
            Ok(())
        };
        let late =
            || Cause::DOWN.because(anyhow!("the peer did not confirm in time that it has read everything"));
        timeout(WIND_DOWN, landing).await.map_err(|_| late())??;
        let needs_proof = link.doubt().is_some();
        tokio::select! {
            closed = link.close() => closed.map_err(|error| Cause::Broke.because(error))?,
            () = sleep_until(began + WIND_DOWN) => if needs_proof {
                return Err(late());
            },
        }
        self.sender.trust();
        Ok(())
    }

    /// Decides where the next connection starts.
    fn account_for(&mut self, mut failure: Failure, link: &dyn Link, pulse: &Pulse) -> Failure {
        let acknowledges = link.doubt().is_none();
        let is_instant = !acknowledges && pulse.first_sent.is_some_and(|sent| sent.elapsed() < INSTANT_CLOSE);
        self.instant_closes = if is_instant && link.written() > 0 { self.instant_closes + 1 } else { 0 };
        if self.instant_closes >= INSTANT_CLOSES {
            let hint = "the peer keeps closing as soon as it is sent a line; check that it expects this framing (LF or ?framing=octet), and TLS or not";
            failure = Cause::DOWN.because(failure.error.context(hint));
        }
        match failure.cause {
            Cause::Closed if is_instant => self.sender.resume(),
            Cause::Closed => self.sender.trust(),
            Cause::Broke if acknowledges => self.sender.suspect(&format!("{:#}", failure.error)),
            _ => self.sender.rewind(),
        }
        failure
    }
}
