//! The options that choose a destination's messages, or the short-lived ones.

use std::{ops::BitOr, str::FromStr};

use super::read::{Field, Section};
use crate::filter::{EventTypes, FilterSettings, Rule};

pub fn read(options: &Section) -> FilterSettings {
    let rules = |key| {
        options.get_in_yaml(key).iter().flat_map(Field::list).filter_map(|field| rule(&field)).collect()
    };
    FilterSettings {
        event_types: event_types(options),
        keep: rules("keep"),
        drop: rules("drop"),
        drop_legacy_vcap: options.switch("drop_legacy_vcap").unwrap_or(false),
        drop_debug_text: options.switch("drop_debug_text").unwrap_or(false),
    }
}

/// Cloud Foundry's own ways to choose event types, in its order of precedence.
pub fn drain_event_types(options: &Section) -> Option<EventTypes> {
    let everything = options.text("include_metrics_deprecated").filter(|value| !value.is_empty());
    let data = options.get("drain_data").and_then(|data| data.parse_with(EventTypes::from_drain_data));
    let kind = options.get("drain_type").and_then(|kind| kind.parse_with(EventTypes::from_drain_type));
    everything.map(|_| EventTypes::ALL).or(data).or(kind)
}

fn event_types(options: &Section) -> Option<EventTypes> {
    each::<EventTypes>(options, "events").into_iter().reduce(BitOr::bitor)
}

fn each<T: FromStr<Err = anyhow::Error>>(options: &Section, key: &'static str) -> Vec<T> {
    options.all(key).iter().filter_map(Field::parse).collect()
}

fn rule(field: &Field) -> Option<Rule> {
    let conditions = field.section()?;
    let names = |key| conditions.all(key).iter().filter_map(Field::text).collect();
    let rule = Rule {
        event_types: event_types(&conditions),
        severities: each(&conditions, "severity"),
        min_severity: conditions.get("min_severity").and_then(|severity| severity.parse()),
        facilities: each(&conditions, "facility"),
        apps: names("app"),
        origins: names("origin"),
        orgs: names("org"),
        spaces: names("space"),
        pattern: conditions.get("pattern").and_then(|pattern| pattern.pattern()),
    };
    conditions.finish();
    // It would match, and perhaps drop, more than was meant.
    for (_, condition) in conditions.pairs().filter(|(_, condition)| condition.is_absent()) {
        condition.refuse("has no value");
    }
    if conditions.pairs().next().is_none() {
        field.refuse("a rule needs a condition");
    }
    Some(rule)
}
