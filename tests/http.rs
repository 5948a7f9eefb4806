//! HTTP drains and JSON batches.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::support::*;

fn sidecar_for(scheme: &str, server: &HttpServer, rest: &str) -> Sidecar {
    Sidecar::start(&format!(
        "--from unix://{{dir}}/in --to {scheme}://user:hunter2@127.0.0.1:{}/drain{rest}",
        server.port
    ))
}

#[test]
fn a_drain_gets_one_request_for_each_line_with_its_credentials_and_query() {
    let server = HttpServer::start(|_| "204 No Content");
    let sidecar = sidecar_for("http", &server, "?key=abc");
    send_unix(&sidecar.path("in"), 0..20);
    server.expect(0..20);
    let request = &server.accepted()[19];
    assert_eq!((&*request.target, &request.body), ("/drain?key=abc", &message(19)));
    assert_eq!(
        [&request.headers["authorization"], &request.headers["content-type"]],
        ["Basic dXNlcjpodW50ZXIy", "text/plain"]
    );
}

#[test]
fn json_goes_in_batches_of_lines() {
    let server = HttpServer::start(|_| "200 OK");
    let mut sidecar = sidecar_for("http", &server, "?format=json");
    send_unix(&sidecar.path("in"), 0..5000);
    assert_eq!(sidecar.stop()[0]["delivered"], 5000);
    assert_eq!(
        server.lines().iter().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()).count(),
        5000
    );
    assert!(server.accepted().len() < 500);
}

#[test]
fn failures_are_retried_and_secrets_stay_out_of_the_log() {
    let statuses =
        ["429 Slow\r\nRetry-After: 2", "503 Busy", "401 No", "403 No", "404 No", "302 Go\r\nLocation: /"];
    let (statuses, times) = (Mutex::new(statuses.into_iter()), std::sync::Arc::new(Mutex::new(Vec::new())));
    let seen = times.clone();
    let server = HttpServer::start(move |_| {
        seen.lock().unwrap().push(Instant::now());
        statuses.lock().unwrap().next().unwrap_or("200 OK")
    });
    let mut sidecar = sidecar_for("http-batch", &server, "?key=abc");
    send_unix(&sidecar.path("in"), 0..100);
    server.expect(0..100);
    assert!(sidecar.wait_for_log("destination_down").contains("429"));
    assert_eq!(sidecar.stop()[0]["dropped"], 0);
    let (times, shown) = (times.lock().unwrap(), sidecar.log() + &server.lines().concat());
    assert!(times[1] - times[0] >= Duration::from_secs(2));
    assert!(!shown.contains("hunter2") && !shown.contains("abc"), "{shown}");
}

#[test]
fn a_batch_that_is_too_large_is_split() {
    let server =
        HttpServer::start(|request| if request.body.len() > 4000 { "413 Too Large" } else { "200 OK" });
    let sidecar = sidecar_for("http-batch", &server, "");
    send_unix(&sidecar.path("in"), 0..3000);
    server.expect(0..3000);
}

#[test]
fn one_refused_message_does_not_hold_back_its_batch() {
    let is_bad = |request: &Request| request.body.lines().any(|line| number(line) == Some(777));
    let server = HttpServer::start(move |request| if is_bad(request) { "400 Bad Request" } else { "200 OK" });
    let mut sidecar = sidecar_for("http-batch", &server, "");
    send_unix(&sidecar.path("in"), 0..2000);
    server.wait_for_line("reason=\"set_aside\"");
    let totals = &sidecar.stop()[0];
    assert_eq!((totals["delivered"], totals["dropped.set_aside"], server.numbers().len()), (1999, 1, 1999));
}
