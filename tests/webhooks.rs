//! Alerts posted as JSON.

use std::{
    net::TcpListener,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::Value;

use crate::support::*;

#[test]
fn an_outage_and_its_end_are_posted_whatever_other_receivers_do() {
    let has_failed = AtomicBool::new(false);
    let flaky = HttpServer::start(move |_| if has_failed.swap(true, SeqCst) { "200 OK" } else { "503 Busy" });
    let (slack, silent) = (HttpServer::start(|_| "200 OK"), TcpListener::bind("127.0.0.1:0").unwrap());
    let aggregator = Aggregator::tcp();
    aggregator.stop();
    let hooks = [
        format!("{}/", silent.local_addr().unwrap().port()),
        format!("{}/hunter2?key=hunter2", flaky.port),
        format!("{}/?format=slack", slack.port),
    ];
    let hooks = hooks.map(|hook| format!("--webhook http://127.0.0.1:{hook}")).join(" ");
    let mut sidecar = Sidecar::start(&format!("--from unix://{{dir}}/in --to {} {hooks}", aggregator.url()));
    let first: Value = flaky.wait_for_line("destination_down").parse().unwrap();
    assert_eq!(
        (&first["alerts"][0]["subject"], &first["alerts"][0]["severity"]),
        (&aggregator.url().into(), &"critical".into())
    );
    let request = &flaky.accepted()[0];
    assert_eq!(
        (&*request.target, &*request.headers["content-type"]),
        ("/hunter2?key=hunter2", "application/json")
    );

    aggregator.start();
    send_unix(&sidecar.path("in"), 0..100);
    aggregator.expect(0..100);
    sidecar.wait_for_log("recovered");
    // A stop does not wait for the next request's turn.
    sidecar.stop();
    assert_has(&flaky.wait_for_line("recovered"), &[r#""ended":"destination_down""#]);
    assert!(slack.wait_for_line("recovered").starts_with(r#"{"text":":"#));
    assert!(sidecar.log().contains("503") && !sidecar.log().contains("hunter2"));
}
