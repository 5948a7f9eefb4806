//! Settings whose value is one of a few names.

use anyhow::{Result, anyhow};

/// Looks `name` up, ignoring letter case, `-` and `_`. A later name for a value that already has one is an alias,
/// which the error leaves out.
pub fn choose<T: Copy + PartialEq>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.trim().bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let found = choices.iter().find(|(choice, _)| letters(choice).eq(letters(name)));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names = choices.iter().filter(|(choice, value)| name_of(*value, choices) == *choice);
        let names: Vec<_> = names.map(|(choice, _)| *choice).collect();
        anyhow!("unknown {what} {name:?}; use one of {}", names.join(", "))
    })
}

/// The first name that `choices` has for `value`.
pub fn name_of<'a, T: PartialEq>(value: T, choices: &[(&'a str, T)]) -> &'a str {
    choices.iter().find(|(_, choice)| *choice == value).map_or("", |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: &[(&str, u8)] = &[("extra-large", 1), ("small", 2), ("xl", 1)];

    #[test]
    fn takes_names_as_people_type_them() {
        for name in ["extra-large", "Extra_Large", " EXTRALARGE\r", "XL"] {
            assert_eq!(choose("size", name, SIZES).unwrap(), 1);
        }
    }

    #[test]
    fn lists_each_choice_once() {
        let error = choose("size", "huge", SIZES).unwrap_err().to_string();
        assert_eq!(error, r#"unknown size "huge"; use one of extra-large, small"#);
    }
}
