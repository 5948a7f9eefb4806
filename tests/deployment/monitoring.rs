//! The rules, the dashboard and the webhook, with real Prometheus and Alertmanager.

use std::{collections::BTreeSet, net::TcpStream, process::Stdio};

use nozzle_sdk::{
    AlertKind,
    testing::{Platform, Sample},
};
use tempfile::TempDir;

use super::*;
use crate::support::*;

/// Prometheus or Alertmanager, on loopback.
struct Server {
    port: u16,
    _process: KillOnDrop,
    _dir: TempDir,
}

impl Server {
    fn start(program: &str, config: &str, args: &[&str]) -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        fs::write(dir.path().join("config.yml"), config).unwrap();
        let mut command = Command::new(program);
        command.args(["--config.file=config.yml", &format!("--web.listen-address=127.0.0.1:{port}")]);
        command.args(args).current_dir(&dir).stderr(Stdio::null());
        let process = KillOnDrop(command.spawn().unwrap_or_else(|_| panic!("{program} is missing")));
        wait_until(program, || {
            TcpStream::connect(("127.0.0.1", port)).is_ok() && get(port, "/-/ready").0 == 200
        });
        Self { port, _process: process, _dir: dir }
    }

    fn json(&self, path: &str) -> Value {
        let (status, body) = get(self.port, path);
        assert_eq!(status, 200, "{path}: {body}");
        body.parse().unwrap()
    }

    /// The labels of each series that the query gives now.
    fn query(&self, query: &str) -> Vec<Value> {
        let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let answer = self.json(&format!("/api/v1/query?query={query}"));
        items(&answer["data"]["result"]).map(|series| series["metric"].clone()).collect()
    }

    fn firing(&self) -> BTreeSet<String> {
        let alerts = self.query(r#"ALERTS{alertstate="firing"}"#);
        alerts.iter().map(|labels| text(&labels["alertname"]).into()).collect()
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_rules_and_their_tests() {
    for args in [["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]] {
        Said::of(Command::new("promtool").args(args).current_dir(repository("examples/prometheus")))
            .success();
    }
}

#[test]
fn every_kind_has_a_rule_and_every_rule_a_test_and_a_section() {
    let (rules, tests) = (sample("prometheus/rules.yml"), sample("prometheus/rules.test.yml"));
    let manual = fs::read_to_string(repository("docs/alerts.md")).unwrap();
    let anchor = |line: &str| Some(line.strip_prefix("### ")?.to_lowercase().replace(' ', "-"));
    let sections: Vec<_> = manual.lines().filter_map(anchor).collect();
    let mut linked = vec!["recovered"];
    for rule in rules.split("- alert: ").skip(1) {
        let name = rule.lines().next().unwrap();
        let section = rule.split_once("runbook_url: docs/alerts.md#").unwrap().1.lines().next().unwrap();
        assert!(manual.contains(name) && tests.contains(name), "{name}");
        assert!(sections.iter().any(|known| known == section), "there is no section {section}");
        linked.push(section);
    }
    assert_eq!(AlertKind::ALL.iter().find(|kind| !linked.contains(&kind.as_str())), None);
}

#[test]
#[ignore = "needs Prometheus"]
fn the_rules_fire_and_the_dashboard_has_data() {
    let (platform, aggregator, port) = (Platform::start(), Aggregator::tcp(), free_port());
    let args = format!("--from {} --to {} --metrics {port}", platform.firehose_url("a"), aggregator.url());
    let _sidecar =
        Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &[("FIREHOSE_TOKEN", &platform.token())]);
    let rules = repository("examples/prometheus/rules.yml");
    let changes = [("9514", &*port.to_string()), ("15s", "1s"), ("rules.yml", rules.to_str().unwrap())];
    let config = filled("prometheus/prometheus.yml", &changes);
    let prometheus = Server::start("prometheus", &config, &["--storage.tsdb.path=data"]);
    platform.generate(10, |_| Sample::log("app", "text"));
    wait_until("deliveries in Prometheus", || !prometheus.query("nozzle_delivered_total > 0").is_empty());
    assert_eq!(prometheus.firing(), BTreeSet::new());

    platform.push_garbage(b"\xff\xff");
    platform.truncating_buffer(98);
    platform.close_policy_violation();
    aggregator.stop();
    let expected =
        ["NozzleTruncatingBuffer", "NozzlePolicyViolation", "NozzleDestinationDown", "NozzleQueueOverflow"];
    let expected = BTreeSet::from(expected.map(String::from));
    wait_until("the rules to fire", || prometheus.firing().is_superset(&expected));
    assert_eq!(prometheus.firing(), expected);

    // A rule that names a metric which does not exist would never fire.
    let rules = sample("prometheus/rules.yml");
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && !"_:".contains(c));
    for metric in words.filter(|word| word.starts_with("nozzle_")) {
        assert!(!prometheus.query(metric).is_empty(), "{metric}");
    }

    let variables = [("$instance", ".*"), ("$__rate_interval", "5m"), ("$__range", "3h")];
    let dashboard: Value = filled("grafana/dashboard.json", &variables).parse().unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| text(&target["expr"])).collect();
    let instances = text(&dashboard["templating"]["list"][1]["query"]);
    let instances = instances.strip_prefix("label_values(").unwrap().strip_suffix(", instance)").unwrap();
    assert!(queries.len() >= 16);
    for query in queries.into_iter().chain([instances]) {
        assert!(!prometheus.query(query).is_empty(), "no data for {query}");
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_shows_an_outage_until_it_ends() {
    let config = "{route: {receiver: nobody}, receivers: [{name: nobody}]}";
    let alone = ["--cluster.listen-address=", "--storage.path=data"];
    let (alertmanager, aggregator) =
        (Server::start("prometheus-alertmanager", config, &alone), Aggregator::tcp());
    aggregator.stop();
    let webhook = format!("http://127.0.0.1:{}/api/v2/alerts", alertmanager.port);
    let sidecar =
        Sidecar::start(&format!("--from unix://{{dir}}/in --to {} --webhook {webhook}", aggregator.url()));
    let alerts = || alertmanager.json("/api/v2/alerts");
    wait_until("the alert", || items(&alerts()).count() == 1);
    let alert = &alerts()[0];
    assert_eq!(alert["labels"]["alertname"], "nozzle_destination_down");
    assert_has(text(&alert["annotations"]["summary"]), &[&aggregator.url()]);

    aggregator.start();
    send_unix(&sidecar.path("in"), 0..1);
    wait_until("the alert to end", || items(&alerts()).count() == 0);
    assert!(!sidecar.log().contains("webhook"), "{}", sidecar.log());
}
