//! The settings in words. Names are safe to show; nothing else that may be secret is.

use crate::{
    filter::{FilterSettings, Rule, Severity},
    settings::{Destination, Endpoint, Framing, Settings, Tls, Transport},
    units,
    wire::text::printable,
};

pub fn settings(settings: &Settings) -> String {
    let mut lines = vec!["From".to_owned()];
    for source in &settings.sources {
        lines.push(format!("  {}{}", source.name, if source.implied { " (from the manifest)" } else { "" }));
    }
    lines.push("Through".into());
    lines.push(format!(
        "  a queue of up to {} in {}",
        units::size(settings.queue.size),
        settings.data_dir.display()
    ));
    if let Some(class) = &settings.queue.short_lived {
        let (size, time) = (units::size(class.size), units::time(class.expire_after.as_secs_f64()));
        let which = class.select.as_ref().map_or("what the broker brings as short-lived".into(), filter);
        lines.push(format!("  of which {size} is for those that expire after {time}: {which}"));
    }
    lines.push("To".into());
    lines.extend(settings.destinations.iter().flat_map(destination));
    let webhooks = settings
        .webhooks
        .iter()
        .map(|hook| format!("{} ({})", hook.name, format!("{:?}", hook.format).to_lowercase()));
    let metrics = settings.metrics.map(|address| format!("http://{address}/metrics"));
    let told: Vec<_> =
        ["the log".into(), "each destination".into()].into_iter().chain(metrics).chain(webhooks).collect();
    lines.extend(["Alerts go to".into(), format!("  {}", told.join(", "))]);
    lines.extend(settings.notes.iter().map(|note| format!("Note: {note}")));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn destination(to: &Destination) -> Vec<String> {
    let mut lines = vec![format!("  {}", to.name), format!("    gets      {}", filter(&to.filter))];
    for (index, at) in to.endpoints.iter().enumerate() {
        let place = if at.name == to.name { String::new() } else { format!("{}, ", at.name) };
        lines.push(format!("    {:10}{place}{}", if index == 0 { "as" } else { "fallback" }, endpoint(at)));
    }
    lines.extend(to.share.map(|share| format!("    shares    the senders with {} others", share.of - 1)));
    lines.extend(to.rate_limit.map(|rate| format!("    at most   {rate} a second")));
    lines.extend(to.wait.then(|| "    waited for while it is down, even if the queue fills".into()));
    lines
}

fn endpoint(at: &Endpoint) -> String {
    if let Transport::Amqp(to) = &at.transport {
        return format!("unformatted batches, to the exchange {}", to.broker.exchange);
    }
    let mut facts = vec![at.format.format.to_string()];
    facts.extend(at.format.max_line_size.map(|size| format!("split at {size} bytes")));
    if let Transport::Tcp { framing, .. } = &at.transport {
        facts.push(if *framing == Framing::Lf { "LF framing" } else { "octet-counted" }.into());
    }
    if let Transport::Tcp { tls: Some(tls), .. } | Transport::Relp { tls: Some(tls), .. } = &at.transport {
        facts.push(trust(tls));
    }
    facts.join(", ")
}

fn trust(tls: &Tls) -> String {
    let anchor = match &tls.ca {
        _ if !tls.fingerprints.is_empty() => "its fingerprint",
        Some(ca) => &ca.origin,
        None => "the system's roots",
    };
    format!(
        "checked against {anchor}{}",
        if tls.identity.is_some() { ", with a client certificate" } else { "" }
    )
}

fn filter(filter: &FilterSettings) -> String {
    let mut parts = vec![filter.event_types.map_or("every message".into(), |types| types.to_string())];
    let any = |rules: &[Rule]| rules.iter().map(rule).collect::<Vec<_>>().join(", or ");
    parts.extend((!filter.keep.is_empty()).then(|| format!("only with {}", any(&filter.keep))));
    parts.extend((!filter.drop.is_empty()).then(|| format!("not with {}", any(&filter.drop))));
    parts.extend(filter.drop_legacy_vcap.then(|| "not from vcap.*".into()));
    parts.extend(filter.drop_debug_text.then(|| "not with DEBUG in the text".into()));
    parts.join("; ")
}

fn rule(rule: &Rule) -> String {
    fn list<T: ToString>(what: &str, values: impl IntoIterator<Item = T>) -> Option<String> {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        (!values.is_empty()).then(|| format!("{what} {}", values.join("|")))
    }
    let Rule { event_types, severities, min_severity, facilities, apps, origins, orgs, spaces, pattern } =
        rule;
    let conditions = [
        list("type", event_types),
        list("severity", severities.iter().map(|severity| severity.name())),
        list("severity at least", min_severity.map(Severity::name)),
        list("facility", facilities.iter().map(|facility| facility.name())),
        list("app", apps),
        list("origin", origins),
        list("org", orgs),
        list("space", spaces),
        // It may name the very secrets that it keeps from the destination.
        pattern.as_ref().map(|_| "a pattern".into()),
    ];
    conditions.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}
