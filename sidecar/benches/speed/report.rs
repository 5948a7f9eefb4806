//! The figures, and their Markdown table.

use crate::scenarios::{Input, Scenario};

pub const HEADER: &str = "\
| Scenario | Program | Messages/s | CPU-s per million | Peak MiB | Against ours | Notes |
|---|---|--:|--:|--:|---|---|";

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub per_second: f64,
    /// CPU-seconds for each million messages that arrived.
    pub cpu: f64,
    pub core_percent: f64,
    pub peak_mib: f64,
    pub private_mib: f64,
    /// The time until the first message arrived.
    pub first_ms: f64,
    /// The 99th percentile of the time from a paced sender to the sink.
    pub delay_ms: f64,
    pub lost_percent: f64,
}

pub struct Row {
    pub program: &'static str,
    pub figures: Figures,
}

/// The median of each figure, but the worst loss.
pub fn summary(runs: &[Figures]) -> Figures {
    let median = |figure: fn(&Figures) -> f64| {
        let mut values: Vec<_> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Figures {
        per_second: median(|run| run.per_second),
        cpu: median(|run| run.cpu),
        core_percent: median(|run| run.core_percent),
        peak_mib: median(|run| run.peak_mib),
        private_mib: median(|run| run.private_mib),
        first_ms: median(|run| run.first_ms),
        delay_ms: median(|run| run.delay_ms),
        lost_percent: runs.iter().map(|run| run.lost_percent).fold(0.0, f64::max),
    }
}

/// The first row is ours.
pub fn print(scenario: &Scenario, rows: &[Row]) {
    let ours = rows[0].figures;
    for (index, Row { program, figures }) in rows.iter().enumerate() {
        let Figures { per_second, cpu, peak_mib, .. } = *figures;
        let name = if index == 0 { format!("`{}`", scenario.name) } else { String::new() };
        let speed =
            if scenario.is_idle() { " | ".into() } else { format!("{:.0}k | {cpu:.2}", per_second / 1e3) };
        let ratios = match (cpu / ours.cpu, ours.per_second / per_second) {
            _ if index == 0 || scenario.is_idle() => String::new(),
            (cpu, _) if scenario.pace.is_some() => format!("{cpu:.1}× the CPU"),
            (cpu, rate) => format!("{cpu:.1}× the CPU, 1/{rate:.1} the rate"),
        };
        println!(
            "| {name} | {program} | {speed} | {peak_mib:.1} | {ratios} | {} |",
            notes(scenario, figures)
        );
    }
}

fn notes(scenario: &Scenario, figures: &Figures) -> String {
    let Figures { core_percent, private_mib, first_ms, delay_ms, lost_percent, .. } = *figures;
    let note = match scenario.from {
        _ if scenario.is_idle() => {
            Some(format!("{core_percent:.2}% of a core, {private_mib:.1} MiB private"))
        }
        _ if scenario.pace.is_some() => Some(format!("p99 delay {delay_ms:.1} ms")),
        Input::Files(_) | Input::Backlog => Some(format!("first message after {first_ms:.0} ms")),
        _ => None,
    };
    let loss = (lost_percent > 0.0).then(|| format!("lost up to {lost_percent:.2}%"));
    [note, loss].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
