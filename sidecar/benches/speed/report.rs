//! The figures as a Markdown table.

use crate::trial::Figures;

pub const HEADER: &str = "\
| Scenario | Program | Messages/s | CPU-s per million | Peak MiB | Against ours | Notes |
|---|---|--:|--:|--:|---|---|";

pub struct Row {
    pub program: &'static str,
    pub figures: Figures,
}

/// The median of each figure, but the worst loss.
pub fn summary(runs: &[Figures]) -> Figures {
    let median = |figure: fn(&Figures) -> Option<f64>| {
        let mut values: Vec<_> = runs.iter().filter_map(figure).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    };
    Figures {
        per_second: median(|run| Some(run.per_second)).unwrap_or_default(),
        cpu: median(|run| Some(run.cpu)).unwrap_or_default(),
        peak_mib: median(|run| Some(run.peak_mib)).unwrap_or_default(),
        delay_ms: median(|run| run.delay_ms),
        lost_percent: runs.iter().map(|run| run.lost_percent).fold(0.0, f64::max),
    }
}

/// The first row is ours.
pub fn print(scenario: &str, rows: &[Row]) {
    for (index, Row { program, figures }) in rows.iter().enumerate() {
        let (Figures { per_second, cpu, peak_mib, delay_ms, lost_percent }, ours) =
            (*figures, rows[0].figures);
        let (scenario, ratios) = match (index, cpu / ours.cpu, ours.per_second / per_second) {
            (0, ..) => (format!("`{scenario}`"), String::new()),
            (_, cpu, _) if delay_ms.is_some() => (String::new(), format!("{cpu:.1}× the CPU")),
            (_, cpu, rate) => (String::new(), format!("{cpu:.1}× the CPU, 1/{rate:.1} the rate")),
        };
        let delay = delay_ms.map(|delay| format!("p99 delay {delay:.1} ms"));
        let loss = (lost_percent > 0.0).then(|| format!("lost up to {lost_percent:.2}%"));
        let notes = [delay, loss].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let rate =
            if per_second < 1e3 { format!("{per_second:.0}") } else { format!("{:.0}k", per_second / 1e3) };
        println!("| {scenario} | {program} | {rate} | {cpu:.2} | {peak_mib:.1} | {ratios} | {notes} |");
    }
}
