//! Where the examples connect: to the URL in their first argument, or else to a fake platform.
//!
//! A real foundation takes `FIREHOSE_CLIENT_ID` and `FIREHOSE_CLIENT_SECRET`, or `FIREHOSE_TOKEN`, or else the
//! `cf` CLI's login. `FIREHOSE_CA` names a PEM file to trust.
#![allow(dead_code, reason = "each example uses a part")]

use std::env;
use std::sync::LazyLock;
use std::time::Duration;

use nozzle_sdk::testing::{Platform, Sample};
use nozzle_sdk::{Builder, Error, Nozzle};

/// How long an example runs against the fake.
const FAKE_RUN: Duration = Duration::from_secs(4);

/// `None` when a URL was given.
pub static FAKE: LazyLock<Option<Platform>> =
    LazyLock::new(|| env::args().nth(1).is_none().then(Platform::start));

pub fn builder(subscription: &str) -> Builder {
    match (&*FAKE, env::args().nth(1)) {
        (Some(fake), _) => fake.nozzle(subscription),
        (None, Some(url)) if url.starts_with("ws") || url.contains('?') => real(url),
        (None, url) => real(url.unwrap_or_default()).subscription(subscription),
    }
}

pub fn real(url: String) -> Builder {
    let mut builder = Nozzle::builder(url);
    if let Ok(path) = env::var("FIREHOSE_CA") {
        builder = builder
            .ca_pem(std::fs::read(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}")));
    }
    match ["FIREHOSE_CLIENT_ID", "FIREHOSE_CLIENT_SECRET", "FIREHOSE_TOKEN"].map(env::var) {
        [Ok(id), Ok(secret), _] => builder.client_credentials(id, secret),
        [.., Ok(token)] => builder.token(token),
        _ => builder.cf_cli(),
    }
}

/// Connects, and shuts the nozzle down on Ctrl-C. The fake sends a little traffic and ends by itself.
pub async fn connect(builder: Builder) -> Result<Nozzle, Error> {
    let nozzle = builder.connect().await?;
    let shutdown = nozzle.shutdown_handle();
    if let Some(fake) = &*FAKE {
        fake.generate(5, traffic);
        std::thread::spawn(move || {
            std::thread::sleep(FAKE_RUN);
            shutdown.shutdown();
        });
    } else {
        tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| shutdown.shutdown()) });
    }
    Ok(nozzle)
}

pub fn traffic(number: u64) -> Sample {
    const SHOP: &str = "11111111-2222-3333-4444-555555555555";
    match number % 5 {
        0 => Sample::counter("gorouter", "requests", 3, number).tag("origin", "gorouter"),
        1 => Sample::gauge("rep", &[("memory", 512.0 + number as f64, "MiB")]).tag("origin", "rep"),
        2 => Sample::event("bosh", "moved", "cell z1 drained").tag("origin", "bosh"),
        _ => {
            Sample::log(SHOP, format!("order {number} accepted")).tag("origin", "rep").tag("app_name", "shop")
        }
    }
}
