//! Lines on standard output, written on another thread because a pipe may block.

use std::io::{self, IsTerminal, Write};

use anyhow::anyhow;
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;

use super::{Cause, Failure, Link, Outcome};
use crate::{
    format::Lines,
    wire::{framing, text},
};

pub struct Stdout {
    is_terminal: bool,
    writing: Option<JoinHandle<io::Result<usize>>>,
}

impl Stdout {
    pub fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal(), writing: None }
    }
}

impl Link for Stdout {
    fn has_room(&self) -> bool {
        self.writing.is_none()
    }

    fn submit(&mut self, lines: &Lines) {
        let (count, mut out) = (lines.len(), Vec::with_capacity(lines.size() + lines.len()));
        for line in lines.iter() {
            if self.is_terminal {
                out.extend(
                    text::printable(&String::from_utf8_lossy(line.trim_ascii_end())).bytes().chain(*b"\n"),
                );
            } else {
                framing::write_lf(&mut out, line);
            }
        }
        self.writing =
            Some(tokio::task::spawn_blocking(move || io::stdout().write_all(&out).map(|()| count)));
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async {
            let Some(writing) = &mut self.writing else { return std::future::pending().await };
            let written = writing.await.unwrap_or_else(|error| Err(error.into()));
            self.writing = None;
            written.map(Outcome::Accepted).map_err(|error| match error.kind() {
                io::ErrorKind::BrokenPipe => Cause::Fatal.because(anyhow!("standard output was closed")),
                _ => Cause::DOWN.because(error),
            })
        })
    }

    fn can_time_out(&self) -> bool {
        false
    }
}
