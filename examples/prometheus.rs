//! Serves the platform's counters and gauges, and the nozzle's own health, to Prometheus.
//! `cargo run --example prometheus [URL]`; `LISTEN=HOST:PORT` chooses the address.
mod foundation;

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nozzle_sdk::{AlertKind, Envelope, Event, Payload, Selector, Stats, Text};
use tokio::net::TcpListener;

/// Apps choose their metrics' names, so the number of series needs a limit.
const MAX_SERIES: usize = 100_000;
/// A series that has been silent for this long belongs to an app or a VM that is gone.
const EXPIRY: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
struct Metrics {
    series: BTreeMap<String, (f64, Instant)>,
    alerts: [u64; AlertKind::ALL.len()],
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind(std::env::var("LISTEN").unwrap_or("127.0.0.1:0".into())).await?;
    let builder = foundation::builder("prometheus").select(Selector::Counters).select(Selector::Gauges);
    let mut nozzle = foundation::connect(builder).await?;
    eprintln!("serving http://{}/metrics", listener.local_addr()?);

    let (metrics, stats) = (Arc::new(Mutex::new(Metrics::default())), nozzle.stats());
    let served = metrics.clone();
    let page = move || served.lock().expect("nothing panics under the lock").page(&stats);
    tokio::spawn(serve(listener, page.clone()));

    while let Some(event) = nozzle.next().await {
        let mut metrics = metrics.lock().expect("nothing panics under the lock");
        match event? {
            Event::Envelope(envelope) => metrics.record(&envelope),
            Event::Alert(alert) => metrics.alerts[alert.kind() as usize] += 1,
            Event::Connected { .. } => {}
        }
    }
    print!("{}", page());
    Ok(())
}

/// Every request gets the page.
async fn serve(listener: TcpListener, page: impl Fn() -> String + Clone + Send + 'static) {
    while let Ok((socket, _)) = listener.accept().await {
        let page = page.clone();
        let answer = service_fn(move |_| {
            let response = hyper::Response::builder().header("content-type", "text/plain; version=0.0.4");
            std::future::ready(response.body(page()))
        });
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), answer),
        );
    }
}

impl Metrics {
    fn record(&mut self, envelope: &Envelope<'_>) {
        let mut set = |family: &str, name: Text<'_>, value: f64| {
            let [name, source, instance, index] =
                [name, envelope.source_id(), envelope.instance_id(), envelope.index()].map(|text| {
                    text.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
                });
            let series = format!(
                r#"{family}{{name="{name}",source_id="{source}",instance_id="{instance}",index="{index}"}}"#
            );
            if self.series.len() < MAX_SERIES || self.series.contains_key(&series) {
                self.series.insert(series, (value, Instant::now()));
            }
        };
        match envelope.payload() {
            Payload::Counter(counter) => set("firehose_counter_total", counter.name, counter.total as f64),
            Payload::Gauge(gauge) => {
                gauge.metrics().for_each(|metric| set("firehose_gauge", metric.name, metric.value))
            }
            _ => {}
        }
    }

    fn page(&mut self, stats: &Stats) -> String {
        self.series.retain(|_, (_, seen)| seen.elapsed() < EXPIRY);
        let (stats, mut page) = (stats.snapshot(), String::new());
        let mut line = |series: &str, value: f64| _ = writeln!(page, "{series} {value}");
        self.series.iter().for_each(|(series, (value, _))| line(series, *value));
        for (kind, count) in AlertKind::ALL.iter().zip(self.alerts) {
            line(&format!(r#"nozzle_alerts_total{{kind="{kind}"}}"#), count as f64);
        }
        line("nozzle_received_total", stats.received as f64);
        line("nozzle_dropped_total", stats.dropped as f64);
        line("nozzle_reconnects_total", stats.reconnects as f64);
        line("nozzle_buffer_fill_ratio", stats.fill());
        line("nozzle_oldest_envelope_seconds", stats.oldest_age.as_secs_f64());
        page
    }
}
