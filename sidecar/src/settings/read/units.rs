//! Numbers with units, as people and rsyslog write them.

use std::time::Duration;

const KIB: f64 = 1024.0;

const SIZES: [(&[&str], f64); 9] = [
    (&["", "b"], 1.0),
    (&["k", "ki", "kib"], KIB),
    (&["m", "mi", "mib"], KIB * KIB),
    (&["g", "gi", "gib"], KIB * KIB * KIB),
    (&["t", "ti", "tib"], KIB * KIB * KIB * KIB),
    (&["kb"], 1e3),
    (&["mb"], 1e6),
    (&["gb"], 1e9),
    (&["tb"], 1e12),
];

const TIMES: [(&[&str], f64); 5] = [
    (&["ms"], 0.001),
    (&["", "s", "sec", "second", "seconds"], 1.0),
    (&["m", "min", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86400.0),
];

fn amount(text: &str, units: &[(&[&str], f64)]) -> Option<f64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(names, _)| names.contains(&unit.trim()))?;
    Some(number.parse::<f64>().ok()? * factor)
}

pub fn size(text: &str) -> Option<u64> {
    amount(text, &SIZES).map(|bytes| bytes as u64)
}

pub fn duration(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(amount(text, &TIMES)?).ok()
}

/// In the largest binary unit that divides it.
pub fn show_size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.iter().find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} bytes"),
    }
}
