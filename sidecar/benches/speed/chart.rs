//! CPU per message as an SVG bar chart: ours, and the cheapest peer.

use crate::report::Row;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 160.0;
const LONGEST_BAR: f64 = 410.0;
const TOP: f64 = 62.0;
const BAR: f64 = 14.0;
const GROUP: f64 = 40.0;

/// In each scenario's rows, the first is ours. One without a peer is left out.
pub fn svg(scenarios: &[(&str, Vec<Row>)]) -> String {
    let cheaper = |a: &&Row, b: &&Row| a.figures.cpu.total_cmp(&b.figures.cpu);
    let pairs: Vec<_> = scenarios
        .iter()
        .filter_map(|(name, rows)| Some((name, [&rows[0], rows[1..].iter().min_by(cheaper)?])))
        .collect();
    let most = pairs.iter().flat_map(|(_, rows)| *rows).max_by(cheaper).map_or(1.0, |row| row.figures.cpu);
    let height = TOP + GROUP * pairs.len() as f64;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12" fill="#24292f">
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="bold">CPU-seconds per million messages</text>
<text x="16" y="44" fill="#57606a">Shorter is better. Each scenario shows the cheapest peer that was run.</text>
"##
    );
    for (group, (name, rows)) in pairs.iter().enumerate() {
        let top = TOP + GROUP * group as f64;
        svg +=
            &format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LEFT - 10.0, top + BAR + 5.0);
        for (Row { program, figures }, (y, colour)) in
            rows.iter().zip([(top, "#0969da"), (top + BAR + 1.0, "#afb8c1")])
        {
            let (cpu, length) = (figures.cpu, LONGEST_BAR * figures.cpu / most);
            svg += &format!(
                r#"
<rect x="{LEFT}" y="{y}" width="{length:.1}" height="{BAR}" fill="{colour}"/><text x="{:.1}" y="{}">{cpu:.2} {program}</text>"#,
                LEFT + length + 6.0,
                y + BAR - 3.0
            );
        }
        svg.push('\n');
    }
    svg + "</svg>\n"
}
