//! The conditions that a filter is made of.

use std::{fmt, ops::BitOr, str::FromStr};

use anyhow::{Result, anyhow};
use regex::bytes::Regex;

use super::{Facility, Severity};
use crate::choice::choose;

/// A message passes if it is of one of `event_types`, matches a `keep` rule (if there are any) and is not dropped.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FilterSettings {
    /// What a drain's `drain-data` or `drain-type` selects. `None` is everything.
    pub event_types: Option<EventTypes>,
    pub keep: Vec<Rule>,
    pub drop: Vec<Rule>,
    /// syslog-release's `filter_legacy_vcap_messages`.
    pub drop_legacy_vcap: bool,
    /// syslog-release's `heuristically_filter_debug_messages`.
    pub drop_debug_text: bool,
}

/// Matches a message that meets every condition that is set. A list is met by any of its entries.
///
/// Names ignore letter case, `*` stands for any run of characters, and the empty name matches a message that has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rule {
    pub event_types: Option<EventTypes>,
    pub severities: Vec<Severity>,
    /// This severity or a worse one.
    pub min_severity: Option<Severity>,
    pub facilities: Vec<Facility>,
    /// A syslog message's APP-NAME; an envelope's app name or source id.
    pub apps: Vec<String>,
    pub origins: Vec<String>,
    /// Names or GUIDs.
    pub orgs: Vec<String>,
    /// Names or GUIDs.
    pub spaces: Vec<String>,
    /// Searched for in a log's text, or in a metric's name.
    pub pattern: Option<Pattern>,
}

/// A set of event types; join sets with `|`. Component syslog and lines from files count as `LogMessage`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EventTypes(u8);

impl EventTypes {
    pub const LOG_MESSAGE: Self = Self(1);
    pub const ERROR: Self = Self(1 << 1);
    pub const VALUE_METRIC: Self = Self(1 << 2);
    pub const COUNTER_EVENT: Self = Self(1 << 3);
    pub const CONTAINER_METRIC: Self = Self(1 << 4);
    pub const HTTP_START_STOP: Self = Self(1 << 5);
    /// V2's event, with a title and a body.
    pub const EVENT: Self = Self(1 << 6);

    const LOGS_ONLY: Self = Self(Self::LOG_MESSAGE.0 | Self::ERROR.0);
    /// Logs and events: what a drain with no query gets.
    pub const LOGS: Self = Self(Self::LOGS_ONLY.0 | Self::EVENT.0);
    pub const METRICS: Self = Self(Self::VALUE_METRIC.0 | Self::COUNTER_EVENT.0 | Self::CONTAINER_METRIC.0);
    pub const ALL: Self = Self(u8::MAX);

    const CLASSES: [(&str, Self); 4] = [
        ("logs", Self::LOGS),
        ("metrics", Self::METRICS),
        ("traces", Self::HTTP_START_STOP),
        ("all", Self::ALL),
    ];
    const NAMES: [(&str, Self); 7] = [
        ("LogMessage", Self::LOG_MESSAGE),
        ("Error", Self::ERROR),
        ("ValueMetric", Self::VALUE_METRIC),
        ("CounterEvent", Self::COUNTER_EVENT),
        ("ContainerMetric", Self::CONTAINER_METRIC),
        ("HttpStartStop", Self::HTTP_START_STOP),
        ("Event", Self::EVENT),
    ];

    /// The value of a drain's `drain-data`.
    pub fn from_drain_data(value: &str) -> Result<Self> {
        choose("drain-data", value, &Self::CLASSES)
    }

    /// The value of a drain's older `drain-type`, which never selects events or timers.
    pub fn from_drain_type(value: &str) -> Result<Self> {
        let all = Self::LOGS_ONLY | Self::METRICS;
        choose("drain-type", value, &[("logs", Self::LOGS_ONLY), ("metrics", Self::METRICS), ("all", all)])
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for EventTypes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for EventTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Self::NAMES.iter().filter(|(_, one)| self.contains(*one)).map(|(name, _)| *name);
        f.write_str(&names.collect::<Vec<_>>().join("|"))
    }
}

impl FromStr for EventTypes {
    type Err = anyhow::Error;

    /// Takes names of types and of classes, separated by commas.
    fn from_str(list: &str) -> Result<Self> {
        let choices = [&Self::NAMES[..], &Self::CLASSES].concat();
        list.split(',').try_fold(Self::default(), |set, name| Ok(set | choose("event type", name, &choices)?))
    }
}

/// A regular expression that compiles. Matching takes time linear in the text.
#[derive(Debug, Clone)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn is_in(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }
}

impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(pattern: &str) -> Result<Self> {
        Regex::new(pattern).map(Self).map_err(|error| {
            // The library draws the pattern over several lines and gives the cause last.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("{pattern:?} is not a regular expression: {cause}")
        })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}
