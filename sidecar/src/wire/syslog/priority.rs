//! The two halves of a message's PRI.

use std::str::FromStr;

use crate::choice::choose;

/// From 0 (emergency) to 7 (debug): a lower number is more severe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Severity(u8);

/// From 0 (kernel) to 23 (local7).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Facility(u8);

const SEVERITIES: [&str; 8] = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
const SEVERITY_ALIASES: [(&str, u8); 6] =
    [("emergency", 0), ("panic", 0), ("critical", 2), ("error", 3), ("warn", 4), ("informational", 6)];

#[rustfmt::skip]
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
    "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
];
const FACILITY_ALIASES: [(&str, u8); 2] = [("kernel", 0), ("security", 4)];

impl Severity {
    pub fn of(priority: u8) -> Self {
        Self(priority & 7)
    }

    pub fn number(self) -> u8 {
        self.0
    }

    pub fn name(self) -> &'static str {
        SEVERITIES[usize::from(self.0)]
    }
}

impl Facility {
    pub fn of(priority: u8) -> Self {
        Self((priority >> 3).min(23))
    }

    pub fn name(self) -> &'static str {
        FACILITIES[usize::from(self.0)]
    }
}

impl FromStr for Severity {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        name_or_number("severity", name, &SEVERITIES, &SEVERITY_ALIASES).map(Self)
    }
}

impl FromStr for Facility {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        name_or_number("facility", name, &FACILITIES, &FACILITY_ALIASES).map(Self)
    }
}

fn name_or_number(what: &str, text: &str, names: &[&str], aliases: &[(&str, u8)]) -> anyhow::Result<u8> {
    match text.trim().parse() {
        Ok(number) if usize::from(number) < names.len() => Ok(number),
        _ => {
            let choices: Vec<_> = names.iter().copied().zip(0..).chain(aliases.iter().copied()).collect();
            choose(what, text, &choices)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_aliases_and_numbers_agree() {
        for text in ["warning", "WARN", "4"] {
            assert_eq!(text.parse::<Severity>().unwrap(), Severity::of(156));
        }
        for text in ["local3", "19"] {
            assert_eq!(text.parse::<Facility>().unwrap(), Facility::of(156));
        }
        assert!("8".parse::<Severity>().unwrap_err().to_string().ends_with("notice, info, debug"));
    }
}
