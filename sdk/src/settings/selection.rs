//! Which envelopes the nozzle asks for.

use crate::{Envelope, Kind, Payload};

/// A class of envelopes to ask for, with [`Builder::select`](crate::Builder::select).
///
/// V2 servers apply every selector. The V1 Firehose knows only logs and metrics, so there the SDK applies the
/// finer ones itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selector {
    /// Log lines.
    Logs,
    /// Counters, gauges and timers: V1's `filter-type=metrics`.
    Metrics,
    /// Every counter.
    Counters,
    /// The counters with this name.
    Counter(String),
    /// Every gauge.
    Gauges,
    /// The gauges that have exactly these measurements. V1 has one measurement an envelope, and gives each.
    Gauge(Vec<String>),
    /// Timers, which are mostly HTTP requests.
    Timers,
    /// Events, which only V2 carries.
    Events,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selection {
    pub selectors: Vec<Selector>,
    pub app: Option<String>,
    pub source_ids: Vec<String>,
    pub deterministic_name: Option<String>,
}

impl Selection {
    /// Takes one parameter of a stream's URL, and returns whether it is one that selects.
    pub fn read_parameter(&mut self, key: &str, value: &str) -> bool {
        match (key, value.to_ascii_lowercase().as_str()) {
            ("filter-type", "logs") | ("log", _) => self.selectors.push(Selector::Logs),
            ("filter-type", "metrics") => self.selectors.push(Selector::Metrics),
            ("counter", _) => self.selectors.push(Selector::Counters),
            ("counter.name", _) => self.selectors.push(Selector::Counter(value.into())),
            ("gauge", _) => self.selectors.push(Selector::Gauges),
            ("gauge.name", _) => {
                self.selectors.push(Selector::Gauge(value.split(',').map(Into::into).collect()))
            }
            ("timer", _) => self.selectors.push(Selector::Timers),
            ("event", _) => self.selectors.push(Selector::Events),
            ("app", _) => self.app = Some(value.into()),
            ("source_id", _) => self.source_ids.push(value.into()),
            ("deterministic_name", _) => self.deterministic_name = Some(value.into()),
            _ => return false,
        }
        true
    }

    /// The value of V1's `filter-type` that comes closest.
    pub fn filter_type(&self) -> Option<&'static str> {
        let (logs, others): (Vec<_>, Vec<_>) = self.selectors.iter().partition(|&s| *s == Selector::Logs);
        match (logs.is_empty(), others.is_empty()) {
            (false, true) => Some("logs"),
            (true, false) => Some("metrics"),
            _ => None,
        }
    }

    /// Each kind asked for, with the names wanted of it (none for all). A V2 server sends an envelope once
    /// for each selector that it matches, so these do not overlap.
    #[cfg(any(feature = "gateway", feature = "rlp"))]
    pub fn v2_selectors(&self) -> Vec<(Kind, Vec<String>)> {
        let mut wanted = Vec::new();
        for kind in [Kind::Log, Kind::Counter, Kind::Gauge, Kind::Timer, Kind::Event] {
            if self.selectors.is_empty() || self.selectors.iter().any(|selector| selector.takes_all(kind)) {
                wanted.push((kind, Vec::new()));
                continue;
            }
            for selector in &self.selectors {
                let named = match (selector, kind) {
                    (Selector::Counter(name), Kind::Counter) => (kind, vec![name.clone()]),
                    (Selector::Gauge(names), Kind::Gauge) => (kind, names.clone()),
                    _ => continue,
                };
                if !wanted.contains(&named) {
                    wanted.push(named);
                }
            }
        }
        wanted
    }

    #[cfg(any(feature = "gateway", feature = "rlp"))]
    pub fn v2_source_ids(&self) -> std::collections::BTreeSet<&str> {
        self.app.iter().chain(&self.source_ids).map(String::as_str).collect()
    }

    #[inline]
    pub fn admits(&self, envelope: &Envelope<'_>) -> bool {
        (self.selectors.is_empty() || self.selectors.iter().any(|selector| selector.takes(envelope)))
            && (self.source_ids.is_empty() || {
                let source_id = envelope.source_id();
                self.source_ids.iter().any(|id| source_id == id.as_str())
            })
    }
}

impl Selector {
    fn takes_all(&self, kind: Kind) -> bool {
        matches!(
            (self, kind),
            (Self::Logs, Kind::Log)
                | (Self::Metrics | Self::Counters, Kind::Counter)
                | (Self::Metrics | Self::Gauges, Kind::Gauge)
                | (Self::Metrics | Self::Timers, Kind::Timer)
                | (Self::Events, Kind::Event)
        )
    }

    fn takes(&self, envelope: &Envelope<'_>) -> bool {
        match (self, envelope.kind()) {
            (Self::Counter(name), Kind::Counter) => {
                matches!(envelope.payload(), Payload::Counter(counter) if counter.name == name.as_str())
            }
            (Self::Gauge(names), Kind::Gauge) => matches!(envelope.payload(), Payload::Gauge(gauge)
                if gauge.metrics().all(|metric| names.iter().any(|name| metric.name == name.as_str()))),
            // V1 counts an `Error` among its metrics.
            (Self::Metrics, Kind::Log) => envelope.v1_type() == Some(crate::envelope::v1::EventType::Error),
            (_, kind) => self.takes_all(kind),
        }
    }
}
