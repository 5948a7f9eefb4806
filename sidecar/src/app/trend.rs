//! How fast the counts move.

use std::collections::{HashMap, VecDeque};

use crate::admin::report::{Flow, Sender};

/// Samples, which are a second apart.
const KEPT: usize = 120;

/// A rate is the mean over this many.
const SMOOTHED: usize = 5;

/// The weight of the newest second in a sender's rate.
const NEWEST: f64 = 0.25;
const SENDERS_KEPT: usize = 100;
const SENDERS_SHOWN: usize = 10;

/// The change of one figure, per second.
#[derive(Default)]
pub struct Trend {
    last: Option<u64>,
    changes: VecDeque<f64>,
}

impl Trend {
    pub fn sample(&mut self, value: u64, seconds: f64) {
        let Some(last) = self.last.replace(value) else { return };
        if self.changes.len() == KEPT {
            self.changes.pop_front();
        }
        self.changes.push_back((value as f64 - last as f64) / seconds);
    }

    pub fn rate(&self) -> f64 {
        let latest = self.changes.iter().rev().take(SMOOTHED);
        let count = latest.len().max(1) as f64;
        latest.fold(0.0, |sum, change| sum + change) / count
    }

    pub fn flow(&self) -> Flow {
        Flow { rate: self.rate(), history: self.changes.iter().map(|change| change.ceil() as u64).collect() }
    }
}

/// The apps that have sent the most lately.
#[derive(Default)]
pub struct Noisiest(Vec<Sender>);

impl Noisiest {
    pub fn sample(&mut self, counts: impl Iterator<Item = (String, u64)>, seconds: f64) {
        let faded = self.0.drain(..).map(|Sender { name, rate }| (name, rate * (1.0 - NEWEST)));
        let mut rates: HashMap<_, _> = faded.filter(|(_, rate)| *rate >= 0.05).collect();
        counts.for_each(|(name, count)| *rates.entry(name).or_default() += NEWEST * count as f64 / seconds);
        self.0.extend(rates.into_iter().map(|(name, rate)| Sender { name, rate }));
        self.0.sort_by(|a, b| b.rate.total_cmp(&a.rate).then_with(|| a.name.cmp(&b.name)));
        self.0.truncate(SENDERS_KEPT);
    }

    pub fn top(&self) -> Vec<Sender> {
        self.0.iter().take(SENDERS_SHOWN).cloned().collect()
    }
}
