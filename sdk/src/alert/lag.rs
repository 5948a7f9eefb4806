//! Tells from the buffer's history whether the handler is falling behind.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::Snapshot;

/// A backlog that has grown throughout this time is a trend, not a burst.
const WINDOW: Duration = Duration::from_secs(6);
/// A trend matters when it would fill the buffer within this time.
const HORIZON: Duration = Duration::from_secs(15 * 60);
/// Whatever the trend, a buffer this full is about to lose data.
const URGENT_FILL: f64 = 0.5;
/// The handler has caught up when its backlog has stayed small for this long.
const CALM: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(60);

/// The figures of a `lagging` alert.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Lag {
    /// Envelopes received a second, since the backlog began to grow.
    pub rate_in: f64,
    /// Envelopes handled a second, over the same time.
    pub rate_out: f64,
    /// How full the buffer is, from 0 to 1.
    pub fill: f64,
    /// The time until it overflows at these rates; `None` if it is not growing.
    pub time_left: Option<Duration>,
    /// How many instances would keep up with what this one gets; `None` if the handler takes nothing.
    pub instances: Option<u32>,
    /// Up to three sources, each with its share of the newest envelopes, from 0 to 1.
    pub noisiest: Vec<(String, f64)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum LagChange {
    Behind(Lag),
    CaughtUp { after: Duration },
}

#[derive(Default)]
pub(crate) struct LagWatch {
    history: VecDeque<(Instant, Snapshot)>,
    episode: Option<Episode>,
}

struct Episode {
    since: Instant,
    told_at: Instant,
    told_urgent: bool,
    calm_since: Option<Instant>,
}

impl LagWatch {
    pub fn is_lagging(&self) -> bool {
        self.episode.is_some()
    }

    pub fn knows_urgency(&self) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.told_urgent)
    }

    /// Envelopes a second in and out, over the whole history.
    pub fn rates(&self) -> (f64, f64) {
        self.history.front().zip(self.history.back()).map_or((0.0, 0.0), |(first, last)| rates(first, last))
    }

    pub fn observe(&mut self, now: Instant, snapshot: Snapshot) -> Option<LagChange> {
        while self.history.get(1).is_some_and(|(time, _)| now - *time >= WINDOW) {
            self.history.pop_front();
        }
        self.history.push_back((now, snapshot));
        let urgent = snapshot.fill() > URGENT_FILL;
        let lag = self.measure();
        let behind = urgent || self.is_trend() && lag.time_left.is_some_and(|left| left < HORIZON);

        let Some(episode) = &mut self.episode else {
            self.episode =
                behind.then_some(Episode { since: now, told_at: now, told_urgent: urgent, calm_since: None });
            return behind.then_some(LagChange::Behind(lag));
        };
        if behind && (urgent && !episode.told_urgent || now - episode.told_at >= REMINDER) {
            (episode.told_at, episode.told_urgent) = (now, urgent);
            return Some(LagChange::Behind(lag));
        }
        let calm = !behind && snapshot.fill() < URGENT_FILL / 4.0 && snapshot.oldest_age < CALM / 2;
        episode.calm_since = calm.then(|| episode.calm_since.unwrap_or(now));
        let after = episode.calm_since.filter(|since| now - *since >= CALM)? - episode.since;
        self.episode = None;
        Some(LagChange::CaughtUp { after })
    }

    /// Whether there was a backlog throughout the window, and even its low points rose from third to third.
    fn is_trend(&self) -> bool {
        let (Some((start, _)), Some((now, _))) = (self.history.front(), self.history.back()) else {
            return false;
        };
        let mut lows = [u64::MAX; 3];
        for (time, snapshot) in &self.history {
            let third = ((*time - *start).div_duration_f64(*now - *start) * 3.0) as usize;
            lows[third.min(2)] = lows[third.min(2)].min(snapshot.buffered);
        }
        let (rate_in, _) = self.rates();
        *now - *start >= WINDOW && 0 < lows[0] && lows.is_sorted_by(|a, b| a < b)
            // Less than a quarter of a second's worth is a healthy handler's working stock.
            && lows[1] as f64 > rate_in / 4.0
            && lows[2] != u64::MAX
    }

    /// The figures since the backlog began to grow; before that, the handler's rate says nothing of its limit.
    fn measure(&self) -> Lag {
        let last = self.history.len() - 1;
        let small = self.history[last].1.buffered / 20;
        let idle = self.history.iter().take(last).rposition(|(_, snapshot)| snapshot.buffered <= small);
        let (first, latest) = (&self.history[idle.unwrap_or(0)], &self.history[last]);
        let (rate_in, rate_out) = rates(first, latest);
        let now = &latest.1;
        let room = now.buffer_size.saturating_sub(now.buffer_used) as f64;
        let growth = (rate_in - rate_out) * now.buffer_used as f64 / now.buffered.max(1) as f64;
        Lag {
            rate_in,
            rate_out,
            fill: now.fill(),
            time_left: Duration::try_from_secs_f64(room / growth).ok().filter(|_| growth > 0.0),
            instances: (rate_out > 0.0).then(|| ((rate_in / rate_out).ceil() as u32).max(2)),
            noisiest: Vec::new(),
        }
    }
}

fn rates((start, first): &(Instant, Snapshot), (end, last): &(Instant, Snapshot)) -> (f64, f64) {
    let seconds = (*end - *start).as_secs_f64().max(1e-3);
    ((last.received - first.received) as f64 / seconds, (last.delivered - first.delivered) as f64 / seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two minutes in quarter seconds, with a buffer of 100,000 envelopes. Returns each change and its second.
    fn simulate(arriving: impl Fn(u64) -> u64, handled_per_tick: u64) -> Vec<(u64, LagChange)> {
        let (mut watch, start, mut changes) = (LagWatch::default(), Instant::now(), Vec::new());
        let mut now = Snapshot { buffer_size: 100_000, ..Snapshot::default() };
        for tick in 0..480 {
            changes.extend(
                watch
                    .observe(start + Duration::from_millis(250 * tick), now)
                    .map(|change| (tick / 4, change)),
            );
            now.received += arriving(tick);
            now.delivered = now.received.min(now.delivered + handled_per_tick);
            now.buffered = now.received - now.delivered;
            now.buffer_used = now.buffered as usize;
            now.oldest_age = Duration::from_millis(250 * now.buffered / handled_per_tick.max(1));
        }
        changes
    }

    #[test]
    fn a_steady_shortfall_is_measured_and_its_end_noticed() {
        let changes = simulate(|tick| if tick < 80 { 750 } else { 0 }, 250);
        let [(6, LagChange::Behind(lag)), (61, LagChange::CaughtUp { .. })] = &changes[..] else {
            panic!("{changes:?}")
        };
        assert_eq!((lag.rate_in, lag.rate_out, lag.instances), (3000.0, 1000.0, Some(3)));
        assert_eq!(lag.time_left.unwrap().as_secs(), 43);
    }

    #[test]
    fn bursts_that_the_handler_works_off_are_no_lag() {
        for period in [2, 4, 7, 12, 20, 40, 120] {
            assert_eq!(
                simulate(|tick| if tick % period == 0 { 240 * period } else { 0 }, 250),
                [],
                "{period}"
            );
        }
    }

    #[test]
    fn bursts_that_pile_up_are_a_lag() {
        for period in [2, 4, 12, 20, 40] {
            let changes = simulate(|tick| if tick % period == 0 { 500 * period } else { 0 }, 250);
            assert!(
                matches!(&changes[0].1, LagChange::Behind(lag) if lag.instances >= Some(2)),
                "{period}: {changes:?}"
            );
        }
    }

    #[test]
    fn a_sudden_flood_is_measured_from_its_start() {
        let changes = simulate(|tick| if tick < 100 { 251 } else { 25_000 }, 250);
        assert!(matches!(&changes[0].1, LagChange::Behind(lag) if lag.rate_in == 100_000.0), "{changes:?}");
    }

    #[test]
    fn a_stuck_handler_gets_no_advice_to_scale() {
        assert!(matches!(&simulate(|_| 100, 0)[0], (6, LagChange::Behind(Lag { instances: None, .. }))));
    }
}
