//! `set-aside`: the messages that a destination refused while it took others.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::json;

use super::{control::Target, print};
use crate::{
    admin::control::Request,
    format::{Format, FormatSettings, Formatter, Lines},
    queue::set_aside::{self, Entry},
    wire::text::{cut, printable},
};

const LONGEST_SHOWN: usize = 300;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    /// Only the messages of this destination, named as in `status`
    #[arg(long, value_name = "NAME", global = true)]
    destination: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Action {
    /// Show them, oldest first, with what the destination said
    List {
        /// One JSON object for each, with the whole message
        #[arg(long)]
        json: bool,
    },
    /// Queue them again, each for the destination that refused it
    Resend,
}

pub async fn run(Options { action, destination, target }: Options) -> Result<()> {
    let Action::List { json } = action else { return target.order(Request::Resend { destination }).await };
    let dir = target.dir();
    let entries = dir.metadata().and_then(|_| set_aside::read(&dir));
    let mut entries = entries.with_context(|| format!("cannot read {}; check --data-dir", dir.display()))?;
    entries.retain(|entry| destination.as_ref().is_none_or(|name| *name == entry.destination));
    if entries.is_empty() {
        log::info!("no messages are set aside in {}", dir.display());
    }
    let mut formatter =
        Formatter::new(&FormatSettings { format: Format::Raw, ..FormatSettings::default() }, "");
    print(&entries.iter().map(|entry| show(entry, &mut formatter, json)).collect::<String>())
}

fn show(entry: &Entry, formatter: &mut Formatter, json: bool) -> String {
    let (Entry { destination, why, received, .. }, mut lines) = (entry, Lines::default());
    for message in entry.batch().unwrap_or_default().messages() {
        // One that cannot be decoded is listed without its text.
        let _ = formatter.format(&message, &mut lines);
    }
    let text = lines.iter().collect::<Vec<_>>().join(&b'\n');
    let time = format!("{:.3}", jiff::Timestamp::from_nanosecond((*received).into()).unwrap_or_default());
    if json {
        let message = String::from_utf8_lossy(&text);
        return format!(
            "{}\n",
            json!({"received": time, "destination": destination, "why": why, "message": message})
        );
    }
    let more = if text.len() > LONGEST_SHOWN { format!("… ({} bytes)", text.len()) } else { String::new() };
    let start = printable(&String::from_utf8_lossy(cut(&text, LONGEST_SHOWN)));
    format!("{time} {} said: {}\n    {start}{more}\n", printable(destination), printable(why))
}
