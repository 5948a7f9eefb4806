//! The options that shape an endpoint's lines.

use super::{
    queue::LARGEST_MESSAGE,
    read::{Field, Section},
};
use crate::format::{FormatSettings, Instance};

pub const KEYS: [&str; 7] = [
    "format",
    "extra_fields",
    "structured_data",
    "disable_metadata",
    "omit_metadata",
    "drain_hostname",
    "max_size",
];

pub fn read(options: &Section, instance: &Instance) -> FormatSettings {
    let chosen = options.get("format").map_or(Some(Default::default()), |format| format.parse());
    let mut settings = FormatSettings {
        format: chosen.unwrap_or_default(),
        omit_metadata: options
            .switch("disable_metadata")
            .or(options.switch("omit_metadata"))
            .unwrap_or(false),
        drain_hostname: options.get("drain_hostname").and_then(|name| hostname(&name)).unwrap_or_default(),
        max_line_size: options.get("max_size").and_then(|size| line_size(&size)),
        instance: instance.clone(),
        ..FormatSettings::default()
    };
    let format = settings.format;
    if let Some(field) = options.get("extra_fields") {
        settings.extra_fields = extra_fields(&field).unwrap_or_default();
        if !format.takes_extra_fields() {
            field.refuse(format_args!("the format {format} has no place for them"));
        }
    }
    if let Some(field) = options.get("structured_data") {
        // Unquoted, YAML reads `[id name="value"]` as a list of one.
        let elements = field.list().into_iter().filter_map(|element| element.text());
        let bracketed = |text: String| if text.starts_with('[') { text } else { format!("[{text}]") };
        match elements.map(bracketed).collect::<String>().parse() {
            Ok(data) if format.takes_structured_data() => settings.structured_data = data,
            Ok(_) => field.refuse(format_args!("the format {format} has no place for it")),
            Err(error) => field.refuse(error),
        }
    }
    if options.switch("ssl_strict_internal") == Some(true) {
        options.field.note(
            "ssl-strict-internal changes nothing: certificates are always verified, over TLS 1.2 or 1.3",
        );
    }
    settings
}

pub fn line_size(field: &Field) -> Option<usize> {
    field.size(FormatSettings::MIN_LINE_SIZE as u64..=LARGEST_MESSAGE).map(|size| size as usize)
}

pub fn hostname(field: &Field) -> Option<String> {
    field.convert("a host name: up to 255 ASCII characters and no spaces", |name| {
        ((1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic()))
            .then(|| name.into())
    })
}

/// A mapping, or firehose-to-syslog's `name:value,name:value`.
fn extra_fields(field: &Field) -> Option<Vec<(String, String)>> {
    if field.is_mapping() {
        return Some(
            field.section()?.pairs().filter_map(|(name, value)| Some((name.into(), value.text()?))).collect(),
        );
    }
    field.convert("a list such as name:value,name:value", |text| {
        let pair =
            |pair: &str| pair.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
        text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
    })
}
