use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nozzle_sdk::rustls::ServerConfig;
use nozzle_sdk::rustls::crypto::aws_lc_rs::default_provider;
use nozzle_sdk::rustls::server::WebPkiClientVerifier;
use nozzle_sdk::testing::{Behavior, Platform, Sample};
use nozzle_sdk::{Alert, AlertKind, Alerts, Envelope, Nozzle, Payload, Transport, rustls};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

pub const APP: &str = "11111111-2222-3333-4444-555555555555";
pub const TRANSPORTS: [Transport; 2] = [Transport::Firehose, Transport::Gateway];

/// Fails the test instead of hanging it.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("timed out")
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub fn platform(change: impl FnOnce(&mut Behavior)) -> Platform {
    let mut behavior = Behavior::default();
    change(&mut behavior);
    Platform::with(behavior).unwrap()
}

pub fn numbered(number: u64) -> Sample {
    Sample::log(APP, format!("{number} {:200}", ""))
}

pub fn push_numbered(platform: &Platform, numbers: Range<u64>) {
    numbers.for_each(|number| platform.push(numbered(number)));
}

pub fn number_of(envelope: &Envelope<'_>) -> Option<u64> {
    let Payload::Log(log) = envelope.payload() else { return None };
    log.message.to_str()?.trim().parse().ok()
}

pub async fn take(nozzle: &mut Nozzle, count: usize) -> Vec<Envelope<'static>> {
    let mut envelopes = Vec::new();
    while envelopes.len() < count {
        envelopes.extend(soon(nozzle.next_batch()).await.unwrap().unwrap().iter().map(Envelope::into_owned));
    }
    envelopes
}

/// Shuts down, and returns all that was left.
pub async fn drain(nozzle: &mut Nozzle) -> Vec<Envelope<'static>> {
    nozzle.shutdown();
    let mut envelopes = Vec::new();
    while let Some(batch) = soon(nozzle.next_batch()).await {
        envelopes.extend(batch.unwrap().iter().map(Envelope::into_owned));
    }
    envelopes
}

pub async fn drain_numbers(nozzle: &mut Nozzle) -> Vec<u64> {
    drain(nozzle).await.iter().filter_map(number_of).collect()
}

/// Shuts down, and returns every alert that the nozzle has raised.
pub async fn all_alerts(nozzle: &mut Nozzle) -> Vec<Alert> {
    drain(nozzle).await;
    nozzle.alerts().blocking().collect()
}

pub async fn next_alert(alerts: &mut Alerts, kind: AlertKind) -> Alert {
    let alert = soon(alerts.next()).await.unwrap();
    assert_eq!(alert.kind(), kind, "{alert}");
    alert
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "`{words}` is not in: {}", text.to_string());
}

/// A CA, and one certificate from it for servers and clients alike.
pub struct Pki {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub server: Arc<ServerConfig>,
    pub mutual_server: Arc<ServerConfig>,
    pub roots: Arc<rustls::RootCertStore>,
}

impl Pki {
    pub fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1".into(), "reverselogproxy".into()]).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap();

        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let (roots, provider) = (Arc::new(roots), Arc::new(default_provider()));
        let server = |clients| {
            let builder =
                ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
            let builder = builder.unwrap().with_client_cert_verifier(clients);
            Arc::new(
                builder
                    .with_single_cert(
                        vec![certificate.der().clone()],
                        key.serialize_der().try_into().unwrap(),
                    )
                    .unwrap(),
            )
        };
        Self {
            ca: authority.pem(),
            certificate: certificate.pem(),
            key: key.serialize_pem(),
            server: server(WebPkiClientVerifier::no_client_auth()),
            mutual_server: server(
                WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build().unwrap(),
            ),
            roots,
        }
    }
}

/// A server that hands each connection to `serve`, with the head of its request. Returns its address.
pub async fn raw_server<F>(serve: impl Fn(String, TcpStream) -> F + Send + 'static) -> String
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n")
                && let Ok(byte) = tokio::io::AsyncReadExt::read_u8(&mut socket).await
            {
                head.push(byte);
            }
            tokio::spawn(serve(String::from_utf8_lossy(&head).into(), socket));
        }
    });
    address
}

/// A gateway that sends this body to each connection, and then waits for the client to close.
pub async fn gateway_with_body(body: Vec<u8>) -> String {
    let address = raw_server(move |_, mut socket| {
        let response = [b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n", &body[..]].concat();
        async move {
            socket.write_all(&response).await.unwrap();
            let _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
        }
    });
    format!("http://{}/v2/read?shard_id=test", address.await)
}
