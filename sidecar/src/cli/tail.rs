//! `tail`: Firehose events on stdout, alerts on stderr.

use std::io::ErrorKind;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tokio::io::AsyncWriteExt;

use crate::{
    alerts::Alerts,
    batch::{Message, now},
    filter::{EventTypes, Filter, FilterSettings, Rule},
    format::{Format, FormatSettings, Formatter, Lines},
    input::firehose,
    settings::{self, Source, SourceKind},
    wire::framing,
};

#[derive(Args)]
pub struct Options {
    /// wss://HOST/firehose/ID or https://api.SYSTEM-DOMAIN. Without FIREHOSE_* variables, the cf CLI's login is used
    #[arg(long, value_name = "URL")]
    from: String,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Style,
    /// Only these types, such as LogMessage,Error or logs, metrics and traces; may be repeated
    #[arg(long = "type", value_name = "TYPES")]
    types: Vec<EventTypes>,
    /// Only this app, by name or GUID; `*` is a wildcard; may be repeated
    #[arg(long)]
    app: Vec<String>,
    /// Only this origin, such as gorouter; `*` is a wildcard; may be repeated
    #[arg(long)]
    origin: Vec<String>,
}

impl Options {
    fn filter(&self) -> Filter {
        let event_types = self.types.iter().copied().reduce(std::ops::BitOr::bitor);
        let rule =
            Rule { event_types, apps: self.app.clone(), origins: self.origin.clone(), ..Rule::default() };
        let keep = Vec::from_iter((rule != Rule::default()).then_some(rule));
        Filter::new(&FilterSettings { keep, ..FilterSettings::default() })
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    Text,
    Json,
}

pub async fn run(options: &Options) -> Result<()> {
    let Source { name, kind: SourceKind::Firehose(source), .. } = settings::source(&options.from)? else {
        return Err(settings::Mistakes::one(
            "--from: tail reads only the Firehose; for others, use `run --to stdout`",
        )
        .into());
    };
    let mut builder = firehose::builder(&source)?;
    if source.url.scheme().starts_with("http")
        && !source.url.query_pairs().any(|(key, _)| key == "subscription")
    {
        // An id of its own takes nothing from anyone else's nozzle.
        builder = builder.subscription(format!("nozzle-sidecar-tail-{:x}", now()));
    }
    let stop = super::stop_signal()?;
    let Some(mut nozzle) = stop.run_until_cancelled(builder.connect()).await.transpose()? else {
        return Ok(());
    };
    let (mut alerts, log) = (nozzle.alerts(), Alerts::default());
    tokio::spawn(async move {
        while let Some(alert) = alerts.next().await {
            log.pass_on(&name, &alert);
        }
    });
    let format = match options.format {
        Style::Text => Format::Text,
        Style::Json => Format::Json,
    };
    let (colour, filter) = (super::wants_colour(), options.filter());
    let mut formatter = Formatter::new(&FormatSettings { format, colour, ..FormatSettings::default() }, "");
    let (mut stdout, mut lines, mut out) = (tokio::io::stdout(), Lines::default(), Vec::new());
    let print = async {
        while let Some(batch) = nozzle.next_batch().await.transpose()? {
            let (kind, received) = (firehose::kind(batch.encoding()), now());
            for envelope in batch.iter() {
                let message =
                    Message { kind, label: b"", bytes: envelope.as_bytes(), received, origin: None };
                if filter.keeps(&message) {
                    // The SDK has counted and left out those that cannot be decoded.
                    let _ = formatter.format(&message, &mut lines);
                }
            }
            lines.iter().for_each(|line| framing::write_lf(&mut out, line));
            match async { stdout.write_all(&out).await.and(stdout.flush().await) }.await {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written?,
            }
            lines.clear();
            out.clear();
        }
        anyhow::Ok(())
    };
    stop.run_until_cancelled(print).await.unwrap_or(Ok(()))
}
