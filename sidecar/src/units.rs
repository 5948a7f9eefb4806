//! Figures as people read them.

/// `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `12.3k/s`.
pub fn rate(per_second: f64) -> String {
    match per_second {
        999_500.0.. => format!("{:.1}M/s", per_second / 1e6),
        99_950.0.. => format!("{:.0}k/s", per_second / 1e3),
        999.5.. => format!("{:.1}k/s", per_second / 1e3),
        0.05..9.95 => format!("{per_second:.1}/s"),
        _ => format!("{per_second:.0}/s"),
    }
}

/// `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

/// `3m 20s`.
pub fn time(seconds: f64) -> String {
    match seconds as u64 {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h {}m", s / 3600, s % 3600 / 60),
        s => format!("{}d {}h", s / 86_400, s % 86_400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!([0.0, 0.4, 999.7, 250_000.0].map(rate), ["0/s", "0.4/s", "1.0k/s", "250k/s"]);
        assert_eq!([1023, 3 << 19].map(size), ["1023 B", "1.5 MiB"]);
        assert_eq!([-1.0, 200.0, 90_000.0].map(time), ["0s", "3m 20s", "1d 1h"]);
    }
}
