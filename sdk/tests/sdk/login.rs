//! Discovery, tokens, TLS and proxies.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nozzle_sdk::rustls::ClientConfig;
use nozzle_sdk::rustls::crypto::aws_lc_rs::default_provider;
use nozzle_sdk::testing::Platform;
use nozzle_sdk::{AlertKind, Builder, ErrorKind, Nozzle, Transport};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::*;

fn grants(platform: &Platform) -> Vec<String> {
    platform.requests().iter().filter_map(|path| Some(path.split_once("grant_type=")?.1.into())).collect()
}

/// Cuts the stream, and expects it back at the first attempt.
async fn survives_a_cut(platform: &Platform, nozzle: &Nozzle) {
    let mut alerts = nozzle.alerts();
    while alerts.try_next().is_some() {}
    platform.cut();
    next_alert(&mut alerts, AlertKind::Disconnected).await;
    next_alert(&mut alerts, AlertKind::Recovered).await;
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let platform = platform(|behavior| behavior.token_lifetime = Duration::from_secs(2));
    let nozzle = platform.nozzle("a").connect().await.unwrap();
    until(|| grants(&platform).len() >= 3).await;
    survives_a_cut(&platform, &nozzle).await;
}

#[tokio::test]
async fn a_refused_token_is_renewed_on_each_stream() {
    for transport in TRANSPORTS {
        let platform = Platform::start();
        let nozzle = platform.nozzle("a").transport(transport).connect().await.unwrap();
        platform.revoke_tokens();
        survives_a_cut(&platform, &nozzle).await;
        assert_eq!(grants(&platform), ["client_credentials"; 2]);
    }
}

#[tokio::test]
async fn an_expired_refresh_token_repeats_the_first_grant() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").password(Platform::USER, Platform::PASSWORD).connect().await.unwrap();
    platform.revoke_tokens();
    survives_a_cut(&platform, &nozzle).await;
    platform.revoke_tokens();
    platform.revoke_refresh_tokens();
    survives_a_cut(&platform, &nozzle).await;
    assert_eq!(grants(&platform), ["password", "refresh_token", "refresh_token", "password"]);
}

#[tokio::test]
async fn a_refusal_at_the_start_names_the_remedy() {
    let platform = Platform::start();
    let error = platform.nozzle("a").client_credentials("nozzle", "hidden").connect().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unauthorized && !format!("{error:?}").contains("hidden"));
    assert_says(
        error,
        &format!("{}/oauth/token refused the client `nozzle`: check its id and secret", platform.api_url()),
    );
    assert_says(platform.nozzle("a").refresh_token("old").connect().await.unwrap_err(), "log in again");

    let scopeless = crate::support::platform(|behavior| behavior.scopes = vec!["openid".into()]);
    for transport in TRANSPORTS {
        let error =
            platform.nozzle("a").transport(transport.clone()).token("junk").connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthorized, "{error}");
        let error = scopeless.nozzle("a").transport(transport).connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::MissingScope);
        assert_says(error, "--authorities doppler.firehose");
    }
    let expiring = crate::support::platform(|behavior| behavior.token_lifetime = Duration::ZERO);
    assert_says(expiring.nozzle("a").token(expiring.token()).connect().await.unwrap_err(), "has expired");
}

#[tokio::test]
async fn a_refusal_later_on_is_retried_with_an_alert() {
    let platform = Platform::start();
    let nozzle = platform.nozzle("a").connect().await.unwrap();
    let mut alerts = nozzle.alerts();
    platform.refuse_logins(true);
    platform.revoke_tokens();
    platform.cut();
    next_alert(&mut alerts, AlertKind::Disconnected).await;
    assert_says(next_alert(&mut alerts, AlertKind::Disconnected).await, "check its id and secret");
    platform.refuse_logins(false);
    next_alert(&mut alerts, AlertKind::Recovered).await;
}

#[tokio::test]
async fn a_blocked_token_source_holds_up_no_live_connection() {
    let platform = Arc::new(Platform::start());
    let (release, released) = mpsc::channel::<()>();
    let (calls, released) = (Arc::new(AtomicUsize::new(0)), Mutex::new(released));
    let (issuer, counted) = (platform.clone(), calls.clone());
    let source = move || {
        if counted.fetch_add(1, Ordering::SeqCst) > 0 {
            let _ = released.lock().unwrap().recv();
        }
        std::future::ready(Ok::<_, String>(issuer.token()))
    };
    let builder = platform.nozzle("a").token_source(source).connect_timeout(Duration::from_secs(600));
    let mut nozzle = builder.lookup_names(true).connect().await.unwrap();

    // The look-up of this app's name is refused, which asks the source again.
    platform.revoke_tokens();
    push_numbered(&platform, 0..1);
    until(|| calls.load(Ordering::SeqCst) == 2).await;
    push_numbered(&platform, 1..100);
    assert_eq!(drain_numbers(&mut nozzle).await.len(), 100);
    drop(release);
}

#[tokio::test]
async fn a_platform_without_the_stream_says_so() {
    let platform = platform(|behavior| behavior.links = vec![("logging".into(), None)]);
    let error = platform.nozzle("a").connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_says(error, "links.logging is not set): read the gateway instead");

    let url =
        platform.api_url().replace("://", "://nozzle:nozzle%2Bsecret@") + "?subscription=a&stream=gateway";
    Nozzle::builder(url).connect().await.unwrap();
}

#[tokio::test]
async fn tls_is_verified_against_a_private_ca_or_the_callers_configuration() {
    let pki = Pki::new();
    let platform = platform(|behavior| behavior.tls = Some(pki.server.clone()));
    let error = platform.nozzle("a").ca_pem(Pki::new().ca).connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Tls);
    assert_says(error, "give the platform's CA certificate");

    let own =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let own = own.unwrap().with_root_certificates(pki.roots.clone()).with_no_client_auth();
    let saved_on_windows = format!("\u{feff}{}", pki.ca.replace('\n', "\r\n"));
    let gateway = platform.nozzle("b").transport(Transport::Gateway);
    for builder in [platform.nozzle("a").ca_pem(saved_on_windows), gateway.tls_config(own)] {
        let mut nozzle = builder.connect().await.unwrap();
        push_numbered(&platform, 0..1000);
        assert_eq!(drain_numbers(&mut nozzle).await, Vec::from_iter(0..1000));
    }
}

#[tokio::test]
async fn discovery_over_tls_never_leads_to_a_plain_connection() {
    let (pki, plain) = (Pki::new(), Platform::start());
    for (name, href) in [("uaa", plain.api_url()), ("logging", plain.api_url().replace("http", "ws"))] {
        let platform = platform(|behavior| {
            (behavior.tls, behavior.links) = (Some(pki.server.clone()), vec![(name.into(), Some(href))])
        });
        assert_says(platform.nozzle("a").ca_pem(&*pki.ca).connect().await.unwrap_err(), "without TLS");
    }
    assert!(plain.requests().is_empty());
}

/// Returns its URL, and the requests that it has had.
async fn proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = heads.clone();
    let address = raw_server(move |head, mut client| {
        seen.lock().unwrap().push(head.clone());
        async move {
            let port = head.split([' ', ':']).nth(2).unwrap();
            let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
    });
    (format!("http://user:word@{}", address.await), heads)
}

#[tokio::test]
async fn every_request_goes_through_the_proxy() {
    let (pki, (proxy, heads)) = (Pki::new(), proxy().await);
    let platform = platform(|behavior| behavior.tls = Some(pki.server.clone()));
    let mut nozzle = platform.nozzle("a").ca_pem(pki.ca).proxy(proxy).connect().await.unwrap();
    push_numbered(&platform, 0..10);
    assert_eq!(drain_numbers(&mut nozzle).await.len(), 10);

    let heads = heads.lock().unwrap();
    assert_eq!(heads.len(), 3, "discovery, login and the stream");
    assert_says(&heads[2], &format!("CONNECT {} ", platform.api_url().replace("https://", "")));
    assert_says(&heads[2], "Proxy-Authorization: Basic dXNlcjp3b3Jk");
}

#[tokio::test]
async fn the_cf_clis_login_is_used_for_its_own_foundation_only() {
    let (platform, folder) = (Platform::start(), tempfile::tempdir().unwrap());
    let path = folder.path().join("config.json");
    assert_says(Builder::from_cf_cli().cf_cli_config(&path).check().unwrap_err(), "run `cf login`");
    let config = json!({
        "ConfigVersion": 4, "Target": platform.api_url(), "UaaEndpoint": platform.api_url(), "UAAOAuthClient": "cf",
        "AccessToken": format!("bearer {}", platform.token()), "RefreshToken": platform.refresh_token(),
    });
    std::fs::write(&path, config.to_string()).unwrap();

    let nozzle = Builder::from_cf_cli().cf_cli_config(&path).subscription("a").connect().await.unwrap();
    platform.revoke_tokens();
    survives_a_cut(&platform, &nozzle).await;
    assert_eq!(grants(&platform), ["refresh_token"]);

    let elsewhere = Nozzle::builder("https://api.example.com?subscription=a").cf_cli_config(&path);
    assert_says(elsewhere.check().unwrap_err(), "not to https://api.example.com");
}

#[tokio::test]
async fn a_probe_stops_at_the_failing_step_and_stays_off_the_subscription() {
    let walk = async |builder: Builder| {
        builder.probe().await.iter().map(|step| (step.name, step.outcome.is_ok())).collect::<Vec<_>>()
    };
    let platform = Platform::start();
    let passed = ["discovery", "token", "scope", "connect"].map(|name| (name, true));
    assert_eq!(walk(platform.nozzle("live")).await, passed);
    assert!(platform.requests().last().unwrap().starts_with("/firehose/live-probe-"));
    assert_eq!(walk(platform.nozzle("live").password("a", "b")).await, [passed[0], ("token", false)]);
    assert_eq!(walk(platform.nozzle("")).await, [("settings", false)]);

    let scopeless = crate::support::platform(|behavior| behavior.scopes.clear());
    assert_eq!(walk(scopeless.nozzle("live")).await, [passed[0], passed[1], ("scope", false)]);
}
