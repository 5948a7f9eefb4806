//! What is particular to each stream.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{Builder, ErrorKind, Kind, Nozzle, Payload, Selector, Transport};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::server::TlsStream;

use crate::support::*;

#[tokio::test]
async fn selectors_give_the_same_envelopes_on_each_stream() {
    let cases = [
        (vec![Selector::Logs], "log"),
        (vec![Selector::Metrics], "counter counter gauge timer"),
        (vec![Selector::Counter("b".into()), Selector::Logs], "log counter"),
        (vec![Selector::Gauge(vec!["g".into()]), Selector::Timers], "gauge timer"),
    ];
    for (transport, (selectors, expected)) in
        TRANSPORTS.iter().flat_map(|transport| cases.clone().map(|case| (transport, case)))
    {
        let platform = Platform::start();
        let builder =
            selectors.into_iter().fold(platform.nozzle("a").transport(transport.clone()), Builder::select);
        let mut nozzle = builder.source_id("s").connect().await.unwrap();
        for source in ["s", "other"] {
            platform.push(Sample::log(source, "line"));
            platform.push(Sample::counter(source, "a", 1, 1));
            platform.push(Sample::counter(source, "b", 1, 1));
            platform.push(Sample::gauge(source, &[("g", 1.0, "")]));
            platform.push(Sample::timer(source, "http", 1, 2));
        }
        let kinds: Vec<_> =
            drain(&mut nozzle).await.iter().map(|envelope| envelope.kind().as_str()).collect();
        assert_eq!(kinds.join(" "), expected, "{transport:?}");
    }
}

#[tokio::test]
async fn ids_and_filters_reach_the_server_as_text() {
    let platform = Platform::start();
    platform.nozzle("a b?#").select(Selector::Logs).connect().await.unwrap();
    let gateway = platform.nozzle("a&b").transport(Transport::Gateway).deterministic_name("one");
    gateway.select(Selector::Counter("c".into())).select(Selector::Events).connect().await.unwrap();
    let requests = platform.requests();
    assert_eq!(requests[2], "/firehose/a%20b%3F%23?filter-type=logs");
    assert_eq!(requests[5], "/v2/read?shard_id=a%26b&deterministic_name=one&counter.name=c&event");
}

#[tokio::test]
async fn one_apps_stream_needs_no_scope_and_no_subscription() {
    let platform = platform(|behavior| behavior.scopes.clear());
    let builder = Nozzle::builder(platform.api_url()).password(Platform::USER, Platform::PASSWORD).app(APP);
    assert_eq!(builder.clone().connect().await.unwrap_err().kind(), ErrorKind::NotFound);
    platform.add_app(APP, "shop", "dev", "acme");
    for (transport, expected) in TRANSPORTS.into_iter().zip([&[Kind::Log][..], &[Kind::Log, Kind::Counter]]) {
        let mut nozzle = builder.clone().transport(transport).connect().await.unwrap();
        platform.push(Sample::log("other", "1"));
        platform.push(numbered(2));
        platform.push(Sample::counter(APP, "orders", 1, 1));
        assert_eq!(Vec::from_iter(drain(&mut nozzle).await.iter().map(|envelope| envelope.kind())), expected);
    }
}

#[tokio::test]
async fn garbage_is_counted_and_a_huge_envelope_passes() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let mut nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        platform.push(numbered(1));
        platform.push_garbage(br#"{"log":{"payload":"?"}}"#);
        platform.push(Sample::log(APP, format!("2{}", " ".repeat(1 << 20))));
        platform.push(numbered(3));
        assert_eq!(drain_numbers(&mut nozzle).await, [1, 2, 3]);
        assert_eq!(nozzle.stats().snapshot().undecodable, 1);
    }
}

#[tokio::test]
async fn the_gateways_json_is_read_in_all_its_spellings() {
    let body = concat!(
        ": comment\r\nevent: heartbeat\r\ndata: 1\r\n\r\n",
        r#"data:{ "batch": [ {"timestamp": -5, "sourceId": "\u00e9", "new": [1], "log": {"type": "ERR"},"#,
        "\ndata: ",
        r#""deprecated_tags": {"n": {"integer": "7"}}}, {"gauge": {"metrics": {"a": {"value": "NaN"}, "b": {"value": 1e+21}}}} ] }"#,
        "\n\n",
    );
    let mut nozzle =
        Nozzle::builder(gateway_with_body(body.into()).await).token("t").connect().await.unwrap();
    let envelopes = take(&mut nozzle, 2).await;
    let log = json!({
        "timestamp": -5, "source_id": "é", "instance_id": "", "tags": {"n": "7"}, "log": {"message": "", "stream": "ERR"},
    });
    assert_eq!(json!(envelopes[0]), log);
    let Payload::Gauge(gauge) = envelopes[1].payload() else { panic!("{:?}", envelopes[1]) };
    assert!(gauge.get("a").unwrap().value.is_nan() && gauge.get("b").unwrap().value == 1e21);
}

#[tokio::test]
async fn the_gateways_routine_close_leaves_no_gap_and_raises_no_alert() {
    const LIFETIME: Duration = Duration::from_secs(3);
    for is_told in [true, false] {
        let platform = platform(|behavior| behavior.stream_timeout = LIFETIME);
        let streams = || platform.requests().iter().filter(|path| path.starts_with("/v2/read")).count();
        let builder = platform.nozzle("a").transport(Transport::Gateway);
        let mut nozzle =
            if is_told { builder.gateway_stream_timeout(LIFETIME) } else { builder }.connect().await.unwrap();
        // Otherwise it learns the time from the first close.
        until(|| is_told || streams() == 2).await;
        soon(platform.wait_for_connections(1)).await;

        let (mut sent, last_stream) = (0, streams() + 2);
        while streams() < last_stream {
            platform.push(numbered(sent));
            sent += 1;
            tokio::time::sleep(Duration::from_micros(100)).await;
        }
        let mut numbers = drain_numbers(&mut nozzle).await;
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter(0..sent));
        assert_eq!((all_alerts(&mut nozzle).await, nozzle.stats().snapshot().reconnects), (vec![], 0));
    }
}

/// A server with mutual TLS that hands each connection to `serve`. Returns an RLP nozzle's builder for it.
async fn mutual_tls_server<F>(
    pki: &Pki,
    serve: impl Fn(TlsStream<TcpStream>) -> F + Send + 'static,
) -> Builder
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = Nozzle::builder(format!("grpcs://{}?subscription=a", listener.local_addr().unwrap()));
    let acceptor = tokio_rustls::TlsAcceptor::from(pki.mutual_server.clone());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(tls) = acceptor.accept(socket).await else { continue };
            tokio::spawn(serve(tls));
        }
    });
    builder.ca_pem(&*pki.ca).client_certificate_pem(&*pki.certificate, &*pki.key)
}

/// An HTTP/2 server that answers every call with this body. Returns a builder for it, and the calls' bodies.
pub async fn rlp_nozzle(
    pki: &Pki,
    content_type: &'static str,
    messages: Vec<u8>,
) -> (Builder, mpsc::UnboundedReceiver<Bytes>) {
    let (called, calls) = mpsc::unbounded_channel();
    let answer = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
        let (called, pieces) =
            (called.clone(), messages.chunks(1000).map(Bytes::copy_from_slice).collect::<Vec<_>>());
        async move {
            assert_eq!(request.uri().path(), "/loggregator.v2.Egress/BatchedReceiver");
            let _ = called.send(request.collect().await?.to_bytes());
            let frames = stream::iter(pieces).map(Frame::data).map(Ok::<_, !>).chain(stream::pending());
            let response = hyper::Response::builder().header("content-type", content_type);
            hyper::Result::Ok(response.body(StreamBody::new(frames)).unwrap())
        }
    });
    let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    let serve = move |tls| server.serve_connection(TokioIo::new(tls), answer.clone());
    (mutual_tls_server(pki, serve).await, calls)
}

#[tokio::test]
async fn a_server_that_is_not_grpc_is_no_rlp() {
    let pki = Pki::new();
    for (greeting, words) in [("", "did not answer within"), ("220 ready\r\n", "does not speak gRPC")] {
        let builder = mutual_tls_server(&pki, move |mut tls| async move {
            tls.write_all(greeting.as_bytes()).await?;
            tokio::io::copy(&mut tls, &mut tokio::io::sink()).await
        });
        assert_says(
            builder.await.connect_timeout(Duration::from_secs(2)).connect().await.unwrap_err(),
            words,
        );
    }
    // Its answer may come too late to fail the call.
    let (website, _) = rlp_nozzle(&pki, "text/html", b"<html>".into()).await;
    match website.connect().await {
        Err(error) => assert_says(error, "does not speak gRPC"),
        Ok(nozzle) => assert_says(soon(nozzle.alerts().next()).await.unwrap(), "does not speak gRPC"),
    }
}

#[tokio::test]
async fn the_rlp_is_read_with_a_client_certificate() {
    let drops = Sample::counter("rlp", "dropped", 5, 5).tag("origin", "loggregator.rlp").v2();
    let batch = [&[0x0a, drops.as_bytes().len() as u8], drops.as_bytes()].concat().repeat(50);
    let message = [&[0][..], &(batch.len() as u32).to_be_bytes(), &batch].concat();
    let (builder, mut calls) = rlp_nozzle(&Pki::new(), "application/grpc", message.repeat(2)).await;

    let mut nozzle =
        builder.clone().select(Selector::Counter("n".into())).source_id("s").connect().await.unwrap();
    // Shard `a`, preferred tags, and one selector.
    assert_eq!(
        calls.recv().await.unwrap()[5..],
        *b"\x0a\x01a\x18\x01\x22\x08\x0a\x01s\x1a\x03\x0a\x01n\x2a\0"
    );
    assert!(take(&mut nozzle, 100).await.iter().all(|envelope| envelope.kind() == Kind::Counter));
    assert_eq!(all_alerts(&mut nozzle).await.last().unwrap().total(), 500);

    let stranger = Pki::new();
    let error =
        builder.client_certificate_pem(stranger.certificate, stranger.key).connect().await.unwrap_err();
    assert_says(error, "client certificate");
}
