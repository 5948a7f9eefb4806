//! `/metrics` and `/healthz`.

use nozzle_sdk::{
    AlertKind,
    testing::{Platform, Sample},
};

use crate::support::*;

#[track_caller]
fn wait_for_samples(port: u16, samples: &[&str]) {
    for sample in samples {
        wait_until(sample, || get(port, "/metrics").1.lines().any(|line| line == format!("nozzle_{sample}")));
    }
}

#[test]
fn metrics_and_health_follow_an_outage_at_each_end() {
    let (platform, aggregator, port) = (Platform::start(), Aggregator::tcp(), free_port());
    let (from, to) = (platform.firehose_url("a"), aggregator.url());
    let args = format!("--from {from}?name=hose --to {to}?name=logs --metrics {port}");
    let _sidecar =
        Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &[("FIREHOSE_TOKEN", &platform.token())]);
    let page = get(port, "/metrics").1;
    AlertKind::ALL
        .iter()
        .for_each(|kind| assert_has(&page, &[&format!("nozzle_alerts_total{{kind=\"{kind}\"}} 0\n")]));
    wait_for_samples(port, &[r#"source_up{source="hose"} 1"#, r#"destination_up{destination="logs"} 1"#]);
    let push = |count| (0..count).for_each(|_| platform.push(Sample::log("app", "text")));
    push(10);
    wait_for_samples(
        port,
        &[r#"delivered_total{destination="logs"} 10"#, r#"firehose_envelopes_total{source="hose"} 10"#],
    );
    assert_eq!((get(port, "/healthz"), get(port, "/").0), ((200, "ok\n".into()), 404));

    aggregator.stop();
    wait_for_samples(port, &[r#"destination_up{destination="logs"} 0"#]);
    push(5);
    wait_for_samples(port, &[r#"queued_messages{destination="logs"} 5"#]);
    platform.set_available(false);
    platform.close_policy_violation();
    wait_for_samples(port, &[r#"alerts_active{kind="policy_violation"} 1"#, r#"source_up{source="hose"} 0"#]);
    wait_until("both in /healthz", || get(port, "/healthz").1.lines().count() == 2);
    let (code, reasons) = get(port, "/healthz");
    assert_has(&reasons, &["hose has been disconnected for", "logs has been down for"]);
    assert_eq!((code, get(port, "/livez").0), (503, 200));
    let page = get(port, "/metrics").1;
    let age = page
        .lines()
        .find_map(|line| line.strip_prefix("nozzle_queue_oldest_age_seconds{destination=\"logs\"} "));
    assert!(age.unwrap().parse::<f64>().unwrap() > 9.0, "{page}");

    aggregator.start();
    platform.set_available(true);
    let after = [
        "healthy 1",
        r#"delivered_total{destination="logs"} 15"#,
        r#"alerts_total{kind="policy_violation"} 1"#,
        r#"alerts_active{kind="policy_violation"} 0"#,
        r#"alerts_active{kind="destination_down"} 0"#,
        r#"firehose_reconnects_total{source="hose"} 1"#,
    ];
    wait_for_samples(port, &after);
}
