//! Turns what the reader sees into alerts, and knows which conditions are still open.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use url::Url;

use super::pump::Ended;
use crate::alert::{Cause, Coalescer, Hub, LagChange, LagWatch};
use crate::buffer::{Buffer, Pushed};
use crate::net::shown;
use crate::transport::End;
use crate::{Alert, AlertKind, Encoding, Error};

pub(super) const TICK: Duration = Duration::from_millis(250);
/// The Traffic Controller's counter comes up to a minute after the cut that it counts.
const CUT_MEMORY: Duration = Duration::from_secs(90);
/// An overflow has ended when there is room again and nothing was dropped for this long.
const OVERFLOW_CALM: Duration = Duration::from_secs(2);

pub(super) struct Monitor {
    buffer: Arc<Buffer>,
    hub: Arc<Hub>,
    coalescer: Coalescer,
    lag: LagWatch,
    /// The first and the latest drop of the overflow that is going on.
    overflow: Option<(Instant, Instant)>,
    outage: Option<Outage>,
    cut_off_at: Option<Instant>,
}

struct Outage {
    since: Instant,
    connections: usize,
    raised: Vec<AlertKind>,
}

impl Monitor {
    pub fn new(buffer: Arc<Buffer>, hub: Arc<Hub>) -> Self {
        let mut lag = LagWatch::default();
        lag.observe(Instant::now(), buffer.snapshot());
        Self {
            buffer,
            hub,
            coalescer: Coalescer::default(),
            lag,
            overflow: None,
            outage: None,
            cut_off_at: None,
        }
    }

    pub fn tick(&mut self, now: Instant) {
        self.coalescer.due(now).into_iter().for_each(|alert| self.hub.raise(alert));
        if let Some((first, latest)) = self.overflow
            && now - latest >= OVERFLOW_CALM
            && self.buffer.snapshot().fill() < 0.5
        {
            self.overflow = None;
            self.recovered(AlertKind::BufferOverflow, latest - first, false);
        }
        self.watch_lag(now);
        let (rate_in, rate_out) = self.lag.rates();
        self.buffer.counters.rate_in.store(rate_in.round() as u64, Relaxed);
        self.buffer.counters.rate_out.store(rate_out.round() as u64, Relaxed);
    }

    /// A flood can fill the buffer between two ticks, and `lagging` must still come first.
    pub fn pushed(&mut self, pushed: &Pushed) {
        if pushed.half_full && !self.lag.knows_urgency() {
            self.watch_lag(Instant::now());
        }
        if pushed.dropped > 0 {
            let now = Instant::now();
            self.overflow = Some((self.overflow.map_or(now, |(first, _)| first), now));
            self.signal(Alert::new(Cause::BufferOverflow, Some(pushed.dropped)), now);
        }
    }

    pub fn signal(&mut self, mut alert: Alert, now: Instant) {
        if alert.kind() == AlertKind::SlowConsumer
            && self.cut_off_at.take().is_some_and(|cut| now - cut < CUT_MEMORY)
        {
            alert = Alert::new(Cause::SlowConsumerConfirmed, alert.count());
        }
        self.coalescer.offer(alert, now).into_iter().for_each(|alert| self.hub.raise(alert));
    }

    pub fn connected(&mut self, url: &Url) {
        self.hub.connected(shown(url));
    }

    pub fn broke(&mut self, ended: &Ended, now: Instant) {
        // Only the Traffic Controller cuts slow readers off; the RLP drops for them.
        let can_be_cut = self.buffer.encoding == Encoding::V1;
        let behind = can_be_cut && (ended.was_behind || self.lag.is_lagging());
        let cause = match &ended.end {
            End::Closed { code: 1008, reason } => Cause::PolicyViolation { reason: reason.clone() },
            end @ (End::Closed { code: 1000, .. } | End::Cut(_)) if behind => {
                self.cut_off_at = Some(now);
                Cause::CutOff { how: end.to_string() }
            }
            end => Cause::Disconnected { why: end.to_string() },
        };
        self.outage.get_or_insert(Outage { since: now, connections: 0, raised: Vec::new() }).connections += 1;
        self.raise_for_outage(cause);
    }

    pub fn still_down(&mut self, error: &Error) {
        self.raise_for_outage(Cause::Disconnected { why: error.to_string() });
    }

    pub fn reconnected(&mut self, url: &Url) {
        self.connected(url);
        let all_back = |outage: &mut Outage| {
            outage.connections -= 1;
            outage.connections == 0
        };
        if let Some(outage) = self.outage.take_if(all_back) {
            outage.raised.into_iter().for_each(|kind| self.recovered(kind, outage.since.elapsed(), true));
        }
    }

    pub fn finish(&mut self) {
        self.coalescer.flush().into_iter().for_each(|alert| self.hub.raise(alert));
    }

    /// The backoff already spaces these out, and each must come before its `recovered`.
    fn raise_for_outage(&mut self, cause: Cause) {
        let alert = Alert::new(cause, None);
        if let Some(outage) = self.outage.as_mut().filter(|outage| !outage.raised.contains(&alert.kind())) {
            outage.raised.push(alert.kind());
        }
        self.hub.raise(alert);
    }

    fn watch_lag(&mut self, now: Instant) {
        match self.lag.observe(now, self.buffer.snapshot()) {
            Some(LagChange::Behind(mut lag)) => {
                lag.noisiest = self.buffer.noisiest_sources();
                self.hub.raise(Alert::new(Cause::Lagging(Box::new(lag)), None));
            }
            Some(LagChange::CaughtUp { after }) => self.recovered(AlertKind::Lagging, after, false),
            None => {}
        }
    }

    fn recovered(&self, ended: AlertKind, after: Duration, was_gap: bool) {
        self.hub.raise(Alert::new(Cause::Recovered { ended, after, was_gap }, None));
    }
}
