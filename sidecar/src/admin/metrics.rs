//! A report in Prometheus's text format. Every label's value comes from the settings or from a fixed list.

use std::fmt::Write;

use super::report::{Destination, Report, Source, SourceState};
use crate::ledger::{Health, Reason};

/// A name without its prefix, its help, and how to read it. A name that ends in `_total` is a counter's.
type Figure<Of> = (&'static str, &'static str, fn(&Of) -> Option<f64>);

fn flag(is_set: bool) -> Option<f64> {
    Some(f64::from(is_set))
}

fn count(number: u64) -> Option<f64> {
    Some(number as f64)
}

const WHOLE: &[Figure<Report>] = &[
    ("healthy", "Whether /healthz passes.", |r| flag(r.problems.is_empty())),
    ("uptime_seconds", "Time since the sidecar started.", |r| count(r.uptime_seconds)),
    ("queue_backlog_bytes", "Durable bytes that the destination furthest behind has yet to take.", |r| {
        count(r.backlog_bytes)
    }),
    ("queue_capacity_bytes", "Room for durable messages: the setting, or less if the disk is short.", |r| {
        count(r.capacity_bytes)
    }),
    ("cut_total", "Messages cut to the size limit.", |r| count(r.cut)),
    ("file_truncations_total", "Times that a log file was found truncated.", |r| count(r.truncations)),
    ("reloads_total", "Reloads that were applied.", |r| count(r.reloads)),
    ("reload_refused", "Whether the last reload was refused.", |r| flag(r.reload_error.is_some())),
];

const SOURCES: &[Figure<Source>] = &[
    ("source_up", "Whether the source is listening or connected.", |s| flag(s.state == SourceState::Up)),
    ("source_messages_total", "Messages read from the source.", |s| count(s.received)),
    ("source_bytes_total", "Their size in the queue.", |s| count(s.received_bytes)),
    ("source_connections", "Open connections to a listener.", |s| count(s.connections? as u64)),
    ("source_backlog_messages", "Messages that wait at the source, such as in a broker.", |s| {
        count(s.backlog?)
    }),
    ("firehose_envelopes_total", "Envelopes read from the platform.", |s| count(s.firehose?.envelopes)),
    ("firehose_dropped_total", "Envelopes that the Firehose's buffer had no room for.", |s| {
        count(s.firehose?.dropped)
    }),
    ("firehose_undecodable_total", "Messages that were not envelopes.", |s| count(s.firehose?.undecodable)),
    ("firehose_reconnects_total", "Connections opened again after a break.", |s| {
        count(s.firehose?.reconnects)
    }),
    ("firehose_buffered_bytes", "Memory held by envelopes on their way to the queue.", |s| {
        count(s.firehose?.buffered_bytes)
    }),
    ("source_restarts_total", "Restarts after a panic, a hang or a failure.", |s| count(s.restarts)),
];

const DESTINATIONS: &[Figure<Destination>] = &[
    ("destination_up", "Whether the destination or a fallback takes messages.", |d| {
        flag(d.ledger.health == Health::Up)
    }),
    ("destination_restarts_total", "Restarts after a panic or a hang.", |d| count(d.restarts)),
    ("received_total", "Messages received: delivered + queued + filtered + dropped.", |d| {
        count(d.ledger.counts.received)
    }),
    ("delivered_total", "Messages delivered.", |d| count(d.ledger.counts.delivered)),
    ("filtered_total", "Messages that were not meant for the destination.", |d| {
        count(d.ledger.counts.filtered)
    }),
    ("resent_total", "Messages sent again because the peer may not have read them.", |d| {
        count(d.ledger.counts.resent)
    }),
    ("queued_messages", "Messages that wait in the queue.", |d| count(d.ledger.queued)),
    ("queued_bytes", "Their size.", |d| count(d.ledger.queued_bytes)),
    ("queue_oldest_age_seconds", "The age of the oldest of them; 0 if there is none.", |d| {
        d.oldest_seconds.or(Some(0.0))
    }),
];

pub fn write(report: &Report) -> String {
    let mut page = Page::default();
    page.family("build_info", "The sidecar's version.", [(label("version", env!("CARGO_PKG_VERSION")), 1.0)]);
    page.figures(WHOLE, [(String::new(), report)].into_iter());
    page.figures(SOURCES, report.sources.iter().map(|source| (label("source", &source.name), source)));
    let destinations = report.destinations.iter().map(|to| (label("destination", &to.ledger.name), to));
    page.figures(DESTINATIONS, destinations.clone());
    let drops = destinations.flat_map(|(name, to)| {
        let sample = |reason: Reason| {
            (
                format!("{name},{}", label("reason", reason.as_str())),
                to.ledger.counts.dropped.get(reason) as f64,
            )
        };
        Reason::ALL.map(sample)
    });
    page.family("dropped_total", "Messages lost, by reason.", drops);
    let totals = report.alert_totals.iter();
    page.family(
        "alerts_total",
        "Alerts raised, by kind.",
        totals.clone().map(|(kind, total)| (label("kind", kind), *total as f64)),
    );
    let active = |kind: &str| report.active_alerts.iter().filter(|alert| alert.kind == kind).count() as f64;
    page.family(
        "alerts_active",
        "Conditions that have begun and not ended, by kind.",
        totals.map(|(kind, _)| (label("kind", kind), active(kind))),
    );
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn figures<'a, Of: 'a>(
        &mut self,
        figures: &[Figure<Of>],
        items: impl Iterator<Item = (String, &'a Of)> + Clone,
    ) {
        for (name, help, read) in figures {
            self.family(name, help, items.clone().filter_map(|(labels, item)| Some((labels, read(item)?))));
        }
    }

    /// Writing to a string cannot fail.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        for (index, (labels, value)) in samples.into_iter().enumerate() {
            if index == 0 {
                let _ = writeln!(self.0, "# HELP nozzle_{name} {help}\n# TYPE nozzle_{name} {kind}");
            }
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(self.0, "nozzle_{name}{labels} {value}");
        }
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_end_its_label() {
        assert_eq!(super::label("source", "file:///a\"} 1\n\\"), r#"source="file:///a\"} 1\n\\""#);
    }
}
