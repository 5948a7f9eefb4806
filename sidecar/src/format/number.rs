//! Writes numbers, with Go's spelling where a parser downstream knows that one.

use std::{iter::repeat_n, ops::Range};

#[inline]
pub fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// `<14>`
#[inline]
pub fn priority(out: &mut Vec<u8>, priority: u8) {
    let [hundreds, tens, ones] =
        [priority / 100, priority / 10 % 10, priority % 10].map(|digit| b'0' + digit);
    match priority {
        ..10 => out.extend_from_slice(&[b'<', ones, b'>']),
        10..100 => out.extend_from_slice(&[b'<', tens, ones, b'>']),
        100.. => out.extend_from_slice(&[b'<', hundreds, tens, ones, b'>']),
    }
}

/// Go's shortest `%g`: `999999`, `1e+06`, `1e-05`, `+Inf`.
pub fn go_float(out: &mut Vec<u8>, number: f64) {
    match number {
        f64::INFINITY => out.extend_from_slice(b"+Inf"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Inf"),
        _ => shortest(out, number, -4..6, true),
    }
}

/// As Go's JSON and JavaScript write it: `1048576`, `1e+21`, `1e-7`, `Infinity`.
pub fn float(out: &mut Vec<u8>, number: f64) {
    shortest(out, number, -6..21, false);
}

/// JSON has no NaN or infinity, so those become strings.
pub fn json_float(out: &mut Vec<u8>, number: f64) {
    let quote: &[u8] = if number.is_finite() { b"" } else { b"\"" };
    out.extend_from_slice(quote);
    float(out, number);
    out.extend_from_slice(quote);
}

/// The fewest digits that read back as `number`, with an exponent if that is outside `plain`.
fn shortest(out: &mut Vec<u8>, number: f64, plain: Range<i32>, two_digit_exponent: bool) {
    if number.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if number.is_sign_negative() {
        out.push(b'-');
    }
    if number.is_infinite() || number == 0.0 {
        return out.extend_from_slice(if number == 0.0 { b"0" } else { b"Infinity" });
    }
    let mut buffer = [0; 32];
    let (digits, exponent) = digits_and_exponent(number.abs(), &mut buffer);
    let whole = if plain.contains(&exponent) { exponent + 1 } else { 1 };
    let (before, after) = digits.split_at((whole.max(0) as usize).min(digits.len()));
    out.extend_from_slice(before);
    out.extend(repeat_n(b'0', whole.max(1) as usize - before.len()));
    if !after.is_empty() {
        out.push(b'.');
        out.extend(repeat_n(b'0', (-whole).max(0) as usize));
        out.extend_from_slice(after);
    }
    if !plain.contains(&exponent) {
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        out.extend(repeat_n(b'0', usize::from(two_digit_exponent && exponent.abs() < 10)));
        integer(out, exponent.abs());
    }
}

/// The significant digits of a positive number, and the power of ten of the first.
fn digits_and_exponent(number: f64, buffer: &mut [u8; 32]) -> (&[u8], i32) {
    let mut text = zmij::Buffer::new();
    let text = text.format_finite(number);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = &mut buffer[..whole.len() + fraction.len()];
    digits[..whole.len()].copy_from_slice(whole.as_bytes());
    digits[whole.len()..].copy_from_slice(fraction.as_bytes());
    let first = digits.iter().position(|digit| *digit != b'0').unwrap_or(0);
    let last = digits.iter().rposition(|digit| *digit != b'0').unwrap_or(0);
    (&digits[first..=last], exponent.parse().unwrap_or(0) + whole.len() as i32 - 1 - first as i32)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::TestRunner};

    use super::*;

    fn written(write: fn(&mut Vec<u8>, f64), number: f64) -> String {
        let mut out = Vec::new();
        write(&mut out, number);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_are_spelled_as_in_go() {
        for (number, percent_g, json) in [
            (0.0, "0", "0"),
            (-0.0, "-0", "-0"),
            (-12.5, "-12.5", "-12.5"),
            (100.0, "100", "100"),
            (999999.0, "999999", "999999"),
            (1e6, "1e+06", "1000000"),
            (1073741824.0, "1.073741824e+09", "1073741824"),
            (0.25, "0.25", "0.25"),
            (0.0001, "0.0001", "0.0001"),
            (0.00001, "1e-05", "0.00001"),
            (1.5e-7, "1.5e-07", "1.5e-7"),
            (1e21, "1e+21", "1e+21"),
            (5e-324, "5e-324", "5e-324"),
            (f64::NAN, "NaN", "\"NaN\""),
            (f64::INFINITY, "+Inf", "\"Infinity\""),
            (f64::NEG_INFINITY, "-Inf", "\"-Infinity\""),
        ] {
            assert_eq!((&*written(go_float, number), &*written(json_float, number)), (percent_g, json));
        }
    }

    #[test]
    fn floats_read_back_exactly() {
        let numbers =
            prop_oneof![any::<f64>(), (-1e3..1e3, -12..24).prop_map(|(a, b): (f64, i32)| a * 10f64.powi(b))];
        let reads_back = |number| {
            prop_assert_eq!(written(go_float, number).parse(), Ok(number));
            prop_assert_eq!(written(float, number).parse(), Ok(number));
            Ok(())
        };
        TestRunner::deterministic().run(&numbers, reads_back).unwrap();
    }
}
