//! RFC 5424's grammar as a regular expression, sharing nothing with the product's parser.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Structured-data names may exceed the RFC's 32 bytes, as the platform's do.
static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    let hour_minute = "(?:[01][0-9]|2[0-3]):[0-5][0-9]";
    let time = format!(r"{hour_minute}:[0-5][0-9](?:\.[0-9]{{1,6}})?(?:Z|[+-]{hour_minute})");
    let name = r#"[!-~&&[^="\]]]+"#;
    let value = r#"(?u:[^"\\\]]|\\.)*"#;
    let grammar = [
        r"(?s-u)\A<(?<pri>[0-9]{1,3})>1".into(),
        format!("(?:-|(?<date>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})T{time})"),
        "[!-~]{1,255} [!-~]{1,48} [!-~]{1,128} [!-~]{1,32}".into(),
        format!(r#"(?:-|(?:\[{name}(?: {name}="{value}")*\])+)(?: (?<text>.*))?\z"#),
    ];
    Regex::new(&grammar.join(" ")).unwrap()
});

/// The MSG of a valid line.
pub fn text_of(line: &[u8]) -> Option<&[u8]> {
    let parts = GRAMMAR.captures(line)?;
    let part = |name| parts.name(name).map(|part| str::from_utf8(part.as_bytes()).unwrap());
    let text = parts.name("text").map_or(&[][..], |text| text.as_bytes());
    let valid = part("pri")?.parse::<u16>().unwrap() < 192
        && part("date").is_none_or(|date| date.parse::<jiff::civil::Date>().is_ok())
        && (!text.starts_with(b"\xEF\xBB\xBF") || str::from_utf8(text).is_ok());
    valid.then_some(text)
}
