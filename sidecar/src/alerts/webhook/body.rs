//! The three forms of a webhook's request.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use nozzle_sdk::AlertKind;
use serde_json::{Value, json};

use super::{Coalesced, is_critical};
use crate::{alerts::Alert, settings::WebhookFormat};

/// How long Alertmanager holds an alert that is neither repeated nor ended.
const HOLD: SignedDuration = SignedDuration::from_mins(5);

/// `None` if there is nothing to say.
pub fn write(format: WebhookFormat, host: &str, pending: &[Coalesced], active: &[Alert]) -> Option<String> {
    let body = match format {
        WebhookFormat::Alertmanager => alertmanager(host, pending, active)?,
        _ if pending.is_empty() => return None,
        WebhookFormat::Plain => {
            json!({"version": 1, "host": host, "alerts": Value::from_iter(pending.iter().map(plain))})
        }
        WebhookFormat::Slack => {
            json!({"text": pending.iter().map(|entry| slack(host, entry)).collect::<Vec<_>>().join("\n")})
        }
    };
    Some(body.to_string())
}

fn severity(kind: AlertKind) -> &'static str {
    match kind {
        AlertKind::Recovered => "info",
        _ if is_critical(kind) => "critical",
        _ => "warning",
    }
}

fn plain(Coalesced { alert, count }: &Coalesced) -> Value {
    json!({
        "kind": alert.kind.as_str(),
        "ended": alert.ended.map(AlertKind::as_str),
        "severity": severity(alert.kind),
        "subject": alert.subject,
        "text": alert.text,
        "time": format!("{:.3}", alert.time),
        "count": count,
    })
}

fn slack(host: &str, Coalesced { alert, count }: &Coalesced) -> String {
    let sign = match alert.kind {
        AlertKind::Recovered => "white_check_mark",
        kind if is_critical(kind) => "rotating_light",
        _ => "warning",
    };
    let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    let line = format!(":{sign}: *{}* on {host}: {}{times}", alert.kind, alert.text);
    line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For `POST /api/v2/alerts`: each condition's present state. A recovery is its alert with an end.
fn alertmanager(host: &str, pending: &[Coalesced], active: &[Alert]) -> Option<Value> {
    let latest = pending.iter().map(|entry| &entry.alert).chain(active);
    let latest: BTreeMap<_, _> = latest.map(|alert| (alert.condition(), alert)).collect();
    let entry = |((kind, subject), alert): (&(AlertKind, &str), &&Alert)| {
        let ends = if alert.ended.is_some() { alert.time } else { Timestamp::now() + HOLD };
        json!({
            "labels": {"alertname": format!("nozzle_{kind}"), "kind": kind.as_str(), "subject": subject, "instance": host, "severity": severity(*kind)},
            "annotations": {"summary": alert.text},
            "startsAt": format!("{:.3}", alert.time),
            "endsAt": format!("{ends:.3}"),
        })
    };
    (!latest.is_empty()).then(|| latest.iter().map(entry).collect())
}
