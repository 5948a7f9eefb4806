//! Whether a message meets a rule's conditions.

use std::cell::OnceCell;

use nozzle_sdk::{Envelope, Kind, Payload, Text, envelope::v1::EventType};

use super::{EventTypes, Facility, Pattern, Rule, Severity};
use crate::{
    decode::{self, App},
    wire::syslog::Syslog,
};

/// A message whose parts are decoded when a condition first asks for them.
pub enum Subject<'a> {
    Component(&'a Syslog<'a>),
    Envelope(&'a Envelope<'a>, OnceCell<App<'a>>),
}

impl Rule {
    pub(super) fn matches(&self, subject: &Subject) -> bool {
        let severity = || Severity::of(subject.priority());
        self.event_types.is_none_or(|types| subject.is_one_of(types))
            && (self.severities.is_empty() || self.severities.contains(&severity()))
            && self.min_severity.is_none_or(|least| severity().number() <= least.number())
            && (self.facilities.is_empty() || self.facilities.contains(&Facility::of(subject.priority())))
            && is_named(&self.origins, || subject.origin())
            && is_named(&self.apps, || subject.app())
            && is_named(&self.orgs, || subject.tags(|app| [app.org, app.org_id]))
            && is_named(&self.spaces, || subject.tags(|app| [app.space, app.space_id]))
            && self.pattern.as_ref().is_none_or(|pattern| subject.says(pattern))
    }
}

/// A name and an id; either may be empty.
type Names<'a> = [&'a [u8]; 2];

impl<'a> Subject<'a> {
    pub fn envelope(envelope: &'a Envelope<'a>) -> Self {
        Self::Envelope(envelope, OnceCell::new())
    }

    pub fn is_one_of(&self, types: EventTypes) -> bool {
        let Self::Envelope(envelope, _) = self else { return types.contains(EventTypes::LOG_MESSAGE) };
        types.contains(match envelope.v1_type() {
            Some(EventType::LogMessage) => EventTypes::LOG_MESSAGE,
            Some(EventType::Error) => EventTypes::ERROR,
            Some(EventType::ValueMetric) => EventTypes::VALUE_METRIC,
            Some(EventType::CounterEvent) => EventTypes::COUNTER_EVENT,
            Some(EventType::ContainerMetric) => EventTypes::CONTAINER_METRIC,
            Some(EventType::HttpStartStop) => EventTypes::HTTP_START_STOP,
            None if envelope.kind() == Kind::Event => EventTypes::EVENT,
            None => EventTypes::ALL,
        })
    }

    fn priority(&self) -> u8 {
        match self {
            Self::Component(syslog) => syslog.priority,
            Self::Envelope(envelope, _) => decode::priority(&envelope.payload()),
        }
    }

    fn origin(&self) -> Names<'a> {
        match self {
            Self::Component(_) => Names::default(),
            Self::Envelope(envelope, _) => [envelope.origin().as_bytes(), b""],
        }
    }

    fn app(&self) -> Names<'a> {
        match self {
            Self::Component(syslog) => [syslog.app, b""],
            Self::Envelope(envelope, _) => self.tags(|app| [app.name, Some(envelope.source_id())]),
        }
    }

    fn tags(&self, pick: impl FnOnce(&App<'a>) -> [Option<Text<'a>>; 2]) -> Names<'a> {
        let Self::Envelope(envelope, app) = self else { return Names::default() };
        pick(app.get_or_init(|| App::from_tags(envelope.v1_tags())))
            .map(|tag| tag.unwrap_or_default().as_bytes())
    }

    fn says(&self, pattern: &Pattern) -> bool {
        match self {
            Self::Component(syslog) => pattern.is_in(syslog.text),
            Self::Envelope(envelope, _) => match envelope.payload() {
                Payload::Log(log) => pattern.is_in(log.message.strip_suffix(b"\n").unwrap_or(&log.message)),
                Payload::Counter(counter) => pattern.is_in(&counter.name),
                Payload::Gauge(gauge) => gauge.metrics().any(|metric| pattern.is_in(&metric.name)),
                Payload::Timer(timer) => pattern.is_in(&timer.name),
                Payload::Event(event) => pattern.is_in(&event.title) || pattern.is_in(&event.body),
                Payload::Empty => false,
            },
        }
    }
}

fn is_named<'a>(wanted: &[String], names: impl FnOnce() -> Names<'a>) -> bool {
    if wanted.is_empty() {
        return true;
    }
    let names = names();
    wanted.iter().any(|wanted| match wanted.as_bytes() {
        // An id alone does not say that the name is not the wanted one.
        b"" => names[0].is_empty(),
        wanted => names.iter().any(|name| !name.is_empty() && fits(wanted, name)),
    })
}

/// Compares without regard to letter case, with `*` in `wanted` for any run of characters.
fn fits(wanted: &[u8], name: &[u8]) -> bool {
    let mut parts = wanted.split(|byte| *byte == b'*');
    let first = parts.next().unwrap_or_default();
    let Some(last) = parts.next_back() else { return name.eq_ignore_ascii_case(first) };
    let Some((start, rest)) = name.split_at_checked(first.len()) else { return false };
    let Some((middle, end)) = rest.len().checked_sub(last.len()).map(|at| rest.split_at(at)) else {
        return false;
    };
    let after = |rest: &'_ [u8], part: &[u8]| {
        rest.windows(part.len())
            .position(|window| window.eq_ignore_ascii_case(part))
            .map(|at| at + part.len())
    };
    start.eq_ignore_ascii_case(first)
        && end.eq_ignore_ascii_case(last)
        && parts
            .filter(|part| !part.is_empty())
            .try_fold(middle, |rest, part| Some(&rest[after(rest, part)?..]))
            .is_some()
}
