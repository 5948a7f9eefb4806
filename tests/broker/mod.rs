//! Collectors and workers around a real RabbitMQ, and a real Solr behind them.
//!
//! A broker takes seconds to start, so each test runs several cases against one, each on an exchange of its own.

mod cluster;
mod faults;
mod groups;
mod solr;

use std::{collections::BTreeSet, fs, ops::Range};

use nozzle_sdk::testing::Platform;

use crate::{support::*, tls::Certificates};

#[test]
#[ignore = "needs RabbitMQ: run .ci/install-brokers"]
fn one_node() {
    let (files, tls_port) = (Certificates::new(), free_port());
    let [cert, key] = ["pem", "key"].map(|extension| files.path("server", extension).display().to_string());
    let tls = format!(
        "listeners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.certfile = {cert}\nssl_options.keyfile = {key}\n\
         ssl_options.verify = verify_none\nssl_options.fail_if_no_peer_cert = false"
    );
    let mut rabbit = Rabbit::start(1, &tls);
    groups::one_group_shares_and_each_group_gets_all(&rabbit);
    groups::killing_a_worker_loses_nothing(&rabbit);
    groups::a_worker_writes_what_its_collector_would(&rabbit);
    groups::order_holds_while_the_pool_grows(&rabbit);
    groups::the_short_lived_class_stays_short_lived(&rabbit);
    faults::what_no_queue_takes_stays_on_disk(&rabbit);
    faults::a_full_queue_or_a_blocked_broker_holds_messages_on_disk(&rabbit);
    faults::a_full_worker_leaves_messages_with_the_broker(&rabbit);
    faults::bodies_from_other_clients_are_read_or_counted(&rabbit);
    faults::logins_and_certificates_are_checked(&rabbit, tls_port, &files);
    faults::a_restart_of_the_broker_loses_nothing(&mut rabbit);
}

/// A sidecar with these lines of YAML as its `--config`.
fn configured(yaml: &str, args: &str, env: &[(&str, &str)]) -> Sidecar {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("config.yml"), yaml).unwrap();
    Sidecar::start_in(dir, &format!("--config {{dir}}/config.yml {args}"), env)
}

/// It takes messages at the unix socket `in`.
fn collector(url: &str) -> Sidecar {
    Sidecar::start(&format!("--from unix://{{dir}}/in --to {url}"))
}

/// One that also reads the Firehose, and whose host name is `collector-7`.
fn firehose_collector(platform: &Platform, yaml: &str, to: &str) -> Sidecar {
    let args = format!("--from unix://{{dir}}/in --from {} --to {to}", platform.firehose_url("all"));
    let sidecar = configured(
        &format!("hostname: collector-7\n{yaml}"),
        &args,
        &[("FIREHOSE_TOKEN", &platform.token())],
    );
    wait_until("the Firehose to be read", || platform.connections() == 1);
    sidecar
}

fn worker_to(url: &str, to: &str) -> Sidecar {
    let worker = Sidecar::start(&format!("--from {url} --to {to}"));
    worker.wait_for_log("is connected");
    worker
}

fn worker(url: &str) -> Sidecar {
    worker_to(url, "stdout")
}

/// The lines of several workers together.
struct Pool<'a>(&'a [Sidecar]);

impl Receiver for Pool<'_> {
    fn lines(&self) -> Vec<String> {
        self.0.iter().flat_map(Receiver::lines).collect()
    }
}

fn send(collector: &Sidecar, numbers: Range<u64>) {
    send_unix(&collector.path("in"), numbers);
}

/// Checks that the first arrivals from each of the 16 sources are in order.
#[track_caller]
fn assert_in_order_by_source(numbers: &[u64]) {
    let (mut last, mut seen) = ([0; 16], BTreeSet::new());
    for &number in numbers.iter().filter(|&&number| seen.insert(number)) {
        let before = std::mem::replace(&mut last[number as usize % 16], number);
        assert!(before <= number, "{number} came after {before}");
    }
}
