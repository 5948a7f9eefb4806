//! `webhooks` and `log`.

use log::LevelFilter;

use super::{
    HttpBody, LogSettings, Transport, Webhook, WebhookFormat, destinations, endpoint,
    read::{Field, Section},
};

pub const LOG_LEVELS: &[(&str, LevelFilter)] = &[
    ("error", LevelFilter::Error),
    ("warn", LevelFilter::Warn),
    ("info", LevelFilter::Info),
    ("debug", LevelFilter::Debug),
    ("warning", LevelFilter::Warn),
    ("trace", LevelFilter::Debug),
];

const FORMATS: &[(&str, WebhookFormat)] = &[
    ("plain", WebhookFormat::Plain),
    ("alertmanager", WebhookFormat::Alertmanager),
    ("slack", WebhookFormat::Slack),
    ("json", WebhookFormat::Plain),
];

pub fn webhooks(fields: Vec<Field>) -> Vec<Webhook> {
    destinations::limited(fields).iter().filter_map(webhook).collect()
}

fn webhook(field: &Field) -> Option<Webhook> {
    let (link, options) = Section::of_url(field)?;
    let secure = link.kind(&[("http", false), ("https", true)])?;
    let format = options.get("format").and_then(|format| format.choice(FORMATS));
    let http = endpoint::http(&link, &options, secure, HttpBody::Line);
    options.finish();
    let mut http = http?;
    http.headers.insert(0, ("Content-Type".into(), "application/json".into()));
    let name = endpoint::name(&link.scheme, &Transport::Http(http.clone()));
    let usual = if name == "https://hooks.slack.com" {
        WebhookFormat::Slack
    } else if secrecy::ExposeSecret::expose_secret(&http.url).ends_with("/api/v2/alerts") {
        WebhookFormat::Alertmanager
    } else {
        WebhookFormat::Plain
    };
    Some(Webhook { name, format: format.unwrap_or(usual), http })
}

/// `flag` is `--log-format`, which overrides the file.
pub fn log(section: Option<Section>, flag: Option<Field>) -> LogSettings {
    let get = |key| section.as_ref().and_then(|section| section.get(key));
    let level = get("level").and_then(|level| level.choice(LOG_LEVELS)).unwrap_or(LevelFilter::Info);
    let json = flag.or(get("format")).and_then(|format| format.choice(&[("text", false), ("json", true)]));
    section.inspect(Section::finish);
    LogSettings { level, json: json.unwrap_or(false) }
}
