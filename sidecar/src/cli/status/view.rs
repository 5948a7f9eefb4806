//! Lays a report out: what is wrong first, then where the messages are.

use super::line::{Line, Tone, fit, gauge, sparkline, wrap};
use crate::{
    admin::report::{Alert, Destination, Flow, Report, Source, SourceState},
    ledger::{Health, Reason},
    units,
    wire::text::printable,
};

const NARROWEST: usize = 60;
const WIDEST: usize = 160;

/// The columns between the name and the sparkline.
const FIGURES: usize = 12 + 14 + 9 + 2;

/// How much is shown of each list. The first that fits the height is used.
struct Detail {
    alert_lines: usize,
    earlier_alerts: usize,
    senders: usize,
    spaced: bool,
    /// Whether a destination with nothing waiting and nothing lost gets its gauge and its ledger.
    idle_ledgers: bool,
}

const DETAILS: [Detail; 6] = [
    Detail { alert_lines: 9, earlier_alerts: 5, senders: 8, spaced: true, idle_ledgers: true },
    Detail { alert_lines: 3, earlier_alerts: 2, senders: 5, spaced: true, idle_ledgers: true },
    Detail { alert_lines: 3, earlier_alerts: 1, senders: 3, spaced: true, idle_ledgers: false },
    Detail { alert_lines: 3, earlier_alerts: 0, senders: 3, spaced: false, idle_ledgers: false },
    Detail { alert_lines: 2, earlier_alerts: 0, senders: 2, spaced: false, idle_ledgers: false },
    Detail { alert_lines: 1, earlier_alerts: 0, senders: 0, spaced: false, idle_ledgers: false },
];

struct View<'a> {
    report: &'a Report,
    detail: &'a Detail,
    width: usize,
    name_width: usize,
    lines: Vec<Line>,
}

/// Without a `width`, no name is shortened.
pub fn status(report: &Report, width: Option<usize>, height: usize) -> Vec<Line> {
    let names = report
        .sources
        .iter()
        .map(|source| &source.name)
        .chain(report.destinations.iter().map(|to| &to.ledger.name));
    let longest = names.map(|name| printable(name).chars().count()).fold(20, usize::max);
    let width = width.map_or((longest + FIGURES + 20).max(100), |width| width.clamp(NARROWEST, WIDEST));
    let (name_width, mut lines) = (longest.min(width - FIGURES - width / 5), Vec::new());
    for detail in &DETAILS {
        lines = View { report, detail, width, name_width, lines: Vec::new() }.draw();
        if lines.len() <= height {
            return lines;
        }
    }
    let hidden = lines.split_off(height.saturating_sub(1)).len();
    lines.push(Line::of(Tone::Faint, format!("… {hidden} more lines; `status` prints them all")));
    lines
}

/// For `queue-status`: one line for each backlog.
pub fn queues(report: &Report) -> String {
    let line = |name: &str, state: &str, facts: Vec<String>| {
        format!("{} ({state}): {}\n", printable(name), facts.join(", "))
    };
    let state = |to: &Destination| if report.running { health(to).1 } else { "stopped" };
    let current = report.destinations.iter().map(|to| line(&to.ledger.name, state(to), backlog(to)));
    let removed = report.removed_destinations.iter().map(|to| line(&to.ledger.name, "removed", backlog(to)));
    let at_source =
        |source: &Source| Some(line(&source.name, "source", vec![format!("{} waiting", source.backlog?)]));
    // Scripts read these numbers too.
    let plain =
        |line: String| line.split(", ").map(|fact| fact.replace(',', "")).collect::<Vec<_>>().join(", ");
    current.chain(removed).map(plain).chain(report.sources.iter().filter_map(at_source)).collect()
}

fn health(to: &Destination) -> (Tone, &'static str) {
    match to.ledger.health {
        Health::Up => (Tone::Good, "up"),
        Health::Down => (Tone::Bad, "down"),
        Health::Unknown => (Tone::Wary, "connecting"),
    }
}

fn backlog(to: &Destination) -> Vec<String> {
    let mut facts =
        vec![format!("{} waiting", units::count(to.ledger.queued)), units::size(to.ledger.queued_bytes)];
    let times =
        [("oldest", to.oldest_seconds), ("drained in", to.seconds_to_drain), ("full in", to.seconds_to_fill)];
    facts.extend(
        times.into_iter().filter_map(|(what, seconds)| Some(format!("{what} {}", units::time(seconds?)))),
    );
    facts
}

impl View<'_> {
    fn draw(mut self) -> Vec<Line> {
        let report = self.report;
        self.title();
        self.alerts();
        self.heading(["DESTINATIONS", "STATE", "DELIVERED", "RATE"]);
        report.destinations.iter().for_each(|to| self.destination(to));
        for to in &report.removed_destinations {
            let text = format!(
                "{} was removed. Its backlog is kept for a day: {}",
                to.ledger.name,
                backlog(to).join(", ")
            );
            self.paragraph(Tone::Wary, "", &text, self.detail.alert_lines);
        }
        if report.running {
            self.heading(["SOURCES", "STATE", "RECEIVED", "RATE"]);
            report.sources.iter().for_each(|source| self.source(source));
        }
        self.senders();
        self.lines
    }

    fn title(&mut self) {
        let Report { running, hostname, uptime_seconds, problems, active_alerts, .. } = self.report;
        let (tone, verdict) = match (running, problems.is_empty(), active_alerts.is_empty()) {
            (false, ..) => (Tone::Bad, "● not running"),
            (_, false, _) => (Tone::Bad, "● NOT HEALTHY"),
            (.., false) => (Tone::Wary, "● needs attention"),
            _ => (Tone::Good, "● healthy"),
        };
        let about = match running {
            true => format!(
                " on {}, up {}",
                fit(hostname, self.width - 48).trim_end(),
                units::time(*uptime_seconds as f64)
            ),
            false => ", from the queue's files".into(),
        };
        let line = Line::of(Tone::Strong, "nozzle-sidecar").and(Tone::Plain, about);
        let rest = self.width.saturating_sub(line.width());
        self.lines.push(line.and(tone, format!("{verdict:>rest$}")));
        if !problems.is_empty() {
            self.paragraph(Tone::Bad, "", &problems.join("; "), self.detail.alert_lines);
        }
        if let Some(error) = &self.report.reload_error {
            self.paragraph(Tone::Wary, "", &format!("At the last reload, {error}"), self.detail.alert_lines);
        }
    }

    fn alerts(&mut self) {
        let Report { active_alerts, recent_alerts, .. } = self.report;
        let is_over = |alert: &&Alert| {
            !active_alerts
                .iter()
                .any(|active| (&active.kind, &active.subject) == (&alert.kind, &alert.subject))
        };
        // A slow-consumer signal is over at once, but is still news however little room there is.
        let is_fresh_loss = |alert: &Alert| alert.age_seconds < 300.0 && alert.kind != "recovered";
        let mut earlier: Vec<_> = recent_alerts.iter().filter(is_over).collect();
        let news = earlier.iter().copied().find(|alert| is_fresh_loss(alert));
        earlier.truncate(self.detail.earlier_alerts);
        if !earlier.iter().any(|alert| is_fresh_loss(alert)) {
            earlier.extend(news);
        }
        if active_alerts.len() + earlier.len() > 0 {
            self.heading(["ALERTS", "", "", ""]);
        }
        for Alert { kind, text, age_seconds, .. } in active_alerts {
            self.alert(
                Tone::Bad,
                format!("▲ {kind} for {}:", units::time(*age_seconds)),
                text,
                self.detail.alert_lines,
            );
        }
        for alert in earlier {
            let (tone, most) =
                if is_fresh_loss(alert) { (Tone::Wary, self.detail.alert_lines) } else { (Tone::Faint, 1) };
            self.alert(
                tone,
                format!("△ {} {} ago:", alert.kind, units::time(alert.age_seconds)),
                &alert.text,
                most,
            );
        }
    }

    fn alert(&mut self, tone: Tone, lead: String, text: &str, most: usize) {
        let mut lines =
            wrap([&*lead].into_iter().chain(text.split(' ')), " ", self.width - 2, most).into_iter();
        let first = lines.next().unwrap_or_default();
        self.lines
            .push(Line::of(tone, &lead).and(Tone::Plain, first.strip_prefix(&lead).unwrap_or_default()));
        self.lines.extend(lines.map(|line| Line::of(Tone::Plain, format!("  {line}"))));
    }

    fn destination(&mut self, to: &Destination) {
        let (counts, queued) = (&to.ledger.counts, to.ledger.queued);
        let state = if self.report.running { health(to) } else { (Tone::Faint, "stopped") };
        self.row(&to.ledger.name, state, counts.delivered, &to.flow);
        let is_behind = to.is_behind() || state.0 != Tone::Good;
        if !self.detail.idle_ledgers && !is_behind && counts.dropped.total() == 0 {
            return;
        }
        let mut line = Line::of(Tone::Plain, "  ");
        if self.report.running {
            let percent = to.ledger.queued_bytes * 100 / self.report.capacity_bytes.max(1);
            let share = percent as f64 / 100.0;
            let tone = if share >= 0.5 {
                Tone::Bad
            } else if is_behind {
                Tone::Wary
            } else {
                Tone::Good
            };
            let (filled, empty) = gauge(share, self.width.saturating_sub(66).clamp(4, self.name_width - 2));
            line = line.and(tone, filled).and(Tone::Faint, empty).and(tone, format!(" {percent:>3}% "));
        }
        let facts = wrap(backlog(to).iter().map(String::as_str), ", ", self.width - line.width(), 1);
        self.lines.push(line.and(Tone::Plain, facts.concat()));

        let terms = [
            ("=", counts.delivered, "delivered"),
            ("+", queued, "queued"),
            ("+", counts.filtered, "filtered"),
            ("+", counts.dropped.total(), "dropped"),
        ];
        let mut sum = vec![format!("{} in", units::count(counts.received))];
        sum.extend(terms.map(|(sign, count, what)| format!("{sign} {} {what}", units::count(count))));
        let sum = wrap(sum.iter().map(String::as_str), " ", self.width - 2, 3);
        self.lines.extend(sum.iter().map(|line| Line::of(Tone::Faint, format!("  {line}"))));
        let drops =
            Reason::ALL.into_iter().map(|reason| (counts.dropped.get(reason), format!("dropped ({reason})")));
        self.extras(drops.chain([(counts.resent, "resent".into()), (to.restarts, "restarts".into())]));
    }

    fn source(&mut self, source: &Source) {
        let open = format!("up, {} open", source.connections.unwrap_or(0));
        let state = match source.state {
            SourceState::Up if source.connections.is_some() => (Tone::Good, &*open),
            SourceState::Up => (Tone::Good, "up"),
            SourceState::Connecting => (Tone::Wary, "connecting"),
            SourceState::Down => (Tone::Bad, "down"),
            SourceState::Ended => (Tone::Faint, "ended"),
        };
        self.row(&source.name, state, source.received, &source.flow);
        let firehose = source.firehose.unwrap_or_default();
        let extras = [
            (source.backlog.unwrap_or(0), "waiting there"),
            (firehose.dropped, "dropped by its buffer"),
            (firehose.reconnects, "reconnects"),
            (source.restarts, "restarts"),
        ];
        self.extras(extras.into_iter().map(|(count, what)| (count, what.into())));
    }

    fn senders(&mut self) {
        let senders = &self.report.noisiest[..self.report.noisiest.len().min(self.detail.senders)];
        let Some(top) = senders.first() else { return };
        self.heading(["NOISIEST", "", "SHARE", "RATE"]);
        let total = self.report.noisiest.iter().map(|sender| sender.rate).sum::<f64>();
        let total = total.max(self.report.sources.iter().map(|source| source.flow.rate).sum());
        for sender in senders {
            let name = fit(&sender.name, self.name_width + 12);
            let text =
                format!("{name}{:>13.0}%{:>9}  ", 100.0 * sender.rate / total, units::rate(sender.rate));
            let bar = gauge(sender.rate / top.rate, self.spark_width()).0.replace('█', "━");
            self.lines.push(Line::of(Tone::Plain, text).and(Tone::Flow, bar));
        }
    }

    fn heading(&mut self, [name, state, count, rate]: [&str; 4]) {
        if self.detail.spaced {
            self.lines.push(Line::default());
        }
        let past = if state.is_empty() || !self.report.running {
            String::new()
        } else {
            format!("LAST {} S", self.spark_width())
        };
        let columns = format!("  {state:10}{count:>14}{rate:>9}  {past}");
        self.lines.push(Line::of(Tone::Strong, fit(name, self.name_width)).and(Tone::Faint, columns));
    }

    fn row(&mut self, name: &str, (tone, state): (Tone, &str), count: u64, flow: &Flow) {
        let (line, rest) = (Line::of(Tone::Plain, fit(name, self.name_width)), 24 - state.len().min(24));
        let figures = format!("{:>rest$}{:>9}  ", units::count(count), units::rate(flow.rate));
        let line = line.and(tone, format!("  {state}")).and(Tone::Plain, figures);
        self.lines.push(line.and(Tone::Flow, sparkline(&flow.history, self.spark_width())));
    }

    /// The counts that are usually 0, if any is not.
    fn extras(&mut self, counts: impl Iterator<Item = (u64, String)>) {
        let shown = counts
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", units::count(count)));
        let text = shown.collect::<Vec<_>>().join(", ");
        if !text.is_empty() {
            self.paragraph(Tone::Wary, "  ", &text, 3);
        }
    }

    fn paragraph(&mut self, tone: Tone, indent: &str, text: &str, most: usize) {
        let lines = wrap(text.split_whitespace(), " ", self.width - indent.len(), most);
        self.lines.extend(lines.iter().map(|line| Line::of(tone, format!("{indent}{line}"))));
    }

    fn spark_width(&self) -> usize {
        self.width - self.name_width - FIGURES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        admin::report::Sender,
        ledger::{Counts, Entry},
    };

    fn outage(destinations: usize) -> Report {
        let counts = Counts { received: 9_876_543_210, delivered: 9_876_000_000, ..Counts::default() };
        let name = format!("relp+tls://{}.example.com:2514", "long".repeat(20));
        let entry = Entry { name, health: Health::Down, counts, queued: 543_210, queued_bytes: 1 << 29 };
        let flow = Flow { rate: 5.0, history: (0..120).collect() };
        let to = Destination {
            flow,
            oldest_seconds: Some(4000.0),
            seconds_to_fill: Some(200.0),
            ..(&entry).into()
        };
        let text = format!("{} is down: \x1b]0;title\x07 {}", entry.name, "and so on ".repeat(30));
        Report {
            running: true,
            hostname: "h".repeat(100),
            capacity_bytes: 1 << 30,
            active_alerts: vec![Alert {
                kind: "destination_down".into(),
                subject: entry.name,
                text,
                age_seconds: 9.0,
            }],
            destinations: vec![to; destinations],
            noisiest: vec![Sender { name: "app\x1b[2J\n".into(), rate: 3.0 }],
            ..Report::default()
        }
    }

    #[test]
    fn fits_any_terminal_and_keeps_others_text_from_driving_it() {
        for (width, height, destinations) in
            [(60, 3, 1), (80, 24, 2), (80, 24, 64), (133, 50, 3), (400, 100, 1)]
        {
            let lines = status(&outage(destinations), Some(width), height);
            assert!(lines.len() <= height);
            for line in lines.iter().map(|line| line.show(false)) {
                assert!(line.chars().count() <= width && !line.contains(char::is_control), "{width}: {line}");
            }
        }
    }

    #[test]
    fn queue_status_has_plain_numbers() {
        let shown = queues(&outage(1));
        assert!(
            shown.ends_with(":2514 (down): 543210 waiting, 512.0 MiB, oldest 1h 6m, full in 3m 20s\n"),
            "{shown}"
        );
    }
}
