//! The sidecar's own log, on stderr. It is rate-limited, and a reader that stalls does not hold up the data.

mod limit;

use std::{
    collections::VecDeque,
    io::{self, Write},
    os::fd::AsFd,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use log::{Level, LevelFilter, Log, Metadata, Record};
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use self::limit::Limit;
use crate::{alerts::Alert, settings::LogSettings, wire::text};

/// Bytes kept while stderr takes none. Alerts may use as much again.
const MOST_UNWRITTEN: usize = 256 * 1024;

/// A pipe with any room takes this much without blocking.
const PIPE_BUF: usize = 4096;

/// How long the last lines wait for a stalled reader, in milliseconds.
const LAST_WAIT: u16 = 500;

struct Stderr;

struct State {
    json: bool,
    limit: Limit,
    unwritten: VecDeque<u8>,
    lost: u64,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> =
        Mutex::new(State { json: false, limit: Limit::new(), unwritten: VecDeque::new(), lost: 0 });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(LevelFilter::Info);
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}; this is a bug, please report it")));
    }
}

pub fn configure(settings: LogSettings) {
    log::set_max_level(settings.level);
    state().json = settings.json;
}

/// Neither the level nor the rate limit applies: alerts are coalesced where they are raised.
pub fn alert(alert: &Alert) {
    let level = if alert.ended.is_some() { Level::Info } else { Level::Warn };
    let mut fields = json!({"kind": alert.kind.as_str(), "subject": alert.subject});
    if let Some(ended) = alert.ended {
        fields["ended"] = ended.as_str().into();
    }
    state().add(level, &alert.to_string(), fields, 2 * MOST_UNWRITTEN);
}

/// Says what has been left out, and writes what waits. To be called now and then.
pub fn catch_up() {
    state().catch_up(Instant::now());
}

/// Ends the log, with the error that ends the process if there is one.
pub fn finish(error: Option<&anyhow::Error>) {
    let mut state = state();
    state.catch_up(Instant::now() + limit::WINDOW);
    match error {
        Some(error) if state.json => state.add(Level::Error, &format!("{error:#}"), json!({}), usize::MAX),
        Some(error) => state.unwritten.extend(format!("error: {error:#}\n").as_bytes()),
        None => {}
    }
    state.write(LAST_WAIT);
}

impl State {
    fn catch_up(&mut self, now: Instant) {
        self.write(0);
        let mut notes = self.limit.expire(now);
        if self.lost > 0 && self.unwritten.is_empty() {
            notes
                .push(format!("left out {} lines while stderr was not read", std::mem::take(&mut self.lost)));
        }
        notes.iter().for_each(|note| self.add(Level::Warn, note, json!({}), MOST_UNWRITTEN));
    }

    fn add(&mut self, level: Level, message: &str, mut fields: Value, room: usize) {
        let now = format!("{:.3}", jiff::Timestamp::now());
        let line = if self.json {
            fields["time"] = now.into();
            fields["level"] = level.as_str().to_lowercase().into();
            fields["message"] = message.into();
            format!("{fields}\n")
        } else {
            format!("{now} {level:5} {}\n", text::printable(message))
        };
        if self.unwritten.len() < room {
            self.unwritten.extend(line.as_bytes());
        } else {
            self.lost += 1;
        }
        self.write(0);
    }

    fn write(&mut self, wait_millis: u16) {
        let mut stderr = io::stderr();
        while !self.unwritten.is_empty()
            && poll(&mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)], wait_millis) == Ok(1)
        {
            let bytes = self.unwritten.make_contiguous();
            // There is nowhere else to report a broken stderr.
            let written = stderr.write(&bytes[..bytes.len().min(PIPE_BUF)]).unwrap_or(bytes.len());
            self.unwritten.drain(..written.max(1));
        }
    }
}

impl Log for Stderr {
    /// Libraries are left out: at debug level they would show tokens.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("nozzle_")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let statement = (record.file_static().unwrap_or_default(), record.line().unwrap_or_default());
            let (message, mut state) = (record.args().to_string(), state());
            if state.limit.admits(statement, &message, Instant::now()) {
                state.add(record.level(), &message, json!({}), MOST_UNWRITTEN);
            }
        }
    }

    fn flush(&self) {
        state().write(LAST_WAIT);
    }
}
