//! Firehose events, through the SDK. The Firehose cannot wait, so what a full queue refuses is dropped and counted.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use nozzle_sdk::{AlertKind, Builder, Encoding, ErrorKind, Nozzle, Snapshot};
use secrecy::ExposeSecret;

use super::Context;
use crate::{
    batch::{Batch, Kind},
    ledger::Reason,
    net::tls,
    settings::{Firehose, Login},
};

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// Jitter can double this.
const SLOWEST_RETRY: Duration = Duration::from_secs(5);

pub fn builder(settings: &Firehose) -> Result<Builder> {
    let builder =
        Nozzle::builder(settings.url.as_str()).tls_config(Arc::new(tls::client_config(&settings.tls)?));
    let mut builder = builder.lookup_names(settings.names);
    if let Some(uaa) = &settings.uaa {
        builder = builder.uaa(uaa.as_str());
    }
    if let Some(count) = settings.connections {
        builder = builder.connections(count);
    }
    if let Some(size) = settings.buffer_size {
        builder = builder.buffer_size(size);
    }
    Ok(match &settings.login {
        Some(Login::Token(token)) => builder.token(token.expose_secret()),
        Some(Login::Client { id, secret }) => builder.client_credentials(id, secret.expose_secret()),
        Some(Login::User { name, password }) => builder.password(name, password.expose_secret()),
        None if settings.url.scheme() == "grpcs" => builder,
        None => builder.cf_cli(),
    })
}

pub fn kind(encoding: Encoding) -> Kind {
    match encoding {
        Encoding::V1 => Kind::EnvelopeV1,
        Encoding::V2 => Kind::EnvelopeV2,
    }
}

/// A wrong address or secret ends the sidecar only if this source `is_alone`; otherwise it is retried.
pub async fn run(settings: Firehose, is_alone: bool, context: Context) -> Result<()> {
    let delays = ExponentialBuilder::new().with_min_delay(FIRST_RETRY).with_max_delay(SLOWEST_RETRY);
    let Context { name, alerts, stop, .. } = &context;
    let meter = context.intake.meter();
    for delay in delays.with_jitter().without_max_times().build() {
        meter.set_connected(false);
        let Some(connected) = stop.run_until_cancelled(builder(&settings)?.connect()).await else { break };
        let result = match connected {
            Ok(nozzle) => {
                log::info!("subscribed to {name}");
                meter.follow(nozzle.stats());
                alerts.end_all(name, "is connected");
                forward(nozzle, &context).await
            }
            Err(error) => Err(error),
        };
        match result {
            Ok(()) => break,
            Err(error) if is_alone && !matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Server) => {
                return Err(error.into());
            }
            Err(error) => {
                let text = || format!("cannot be read: {error}. Its events are lost until a retry succeeds");
                alerts.begin(AlertKind::Disconnected, name, text);
            }
        }
        stop.run_until_cancelled(tokio::time::sleep(delay)).await;
    }
    Ok(())
}

async fn forward(mut nozzle: Nozzle, context: &Context) -> Result<(), nozzle_sdk::Error> {
    let (mut alerts, stats) = (nozzle.alerts(), nozzle.stats());
    let (mut batch, mut counted, mut stopping) = (Batch::default(), Snapshot::default(), false);
    loop {
        let envelopes = tokio::select! {
            biased;
            Some(alert) = alerts.next() => {
                context.alerts.pass_on(&context.name, &alert);
                continue;
            }
            () = context.stop.cancelled(), if !stopping => {
                stopping = true;
                nozzle.shutdown();
                continue;
            }
            envelopes = nozzle.next_batch() => envelopes,
        };
        let now = stats.snapshot();
        let before = std::mem::replace(&mut counted, now);
        context.intake.count_dropped(now.dropped - before.dropped, Reason::FirehoseBuffer);
        context.intake.count_dropped(now.undecodable - before.undecodable, Reason::Undecodable);
        let Some(envelopes) = envelopes.transpose()? else { return Ok(()) };
        for envelope in envelopes.iter() {
            batch.push(kind(envelopes.encoding()), b"", envelope.as_bytes());
            if batch.is_full() {
                context.intake.send_or_drop(&mut batch);
            }
        }
        context.intake.send_or_drop(&mut batch);
        // Destinations share this thread.
        tokio::task::yield_now().await;
    }
}
