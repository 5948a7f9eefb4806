//! The sidecar's own log, on stderr.

use std::io::Write;

use log::{LevelFilter, Log, Metadata, Record};

use crate::wire::text;

struct Stderr;

pub fn start() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

impl Log for Stderr {
    /// Libraries are left out: at debug level they would show tokens.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "alert" || metadata.target().starts_with("nozzle_")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let (now, level, text) = (jiff::Timestamp::now(), record.level(), record.args().to_string());
            let line = format!("{now:.3} {level:5} {}\n", text::printable(&text));
            // There is nowhere else to report a broken stderr.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}
