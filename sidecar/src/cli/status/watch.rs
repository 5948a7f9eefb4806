//! The live view: takes the terminal, redraws it, and gives it back as it was.

use std::{
    io::{self, Read},
    time::Duration,
};

use anyhow::Result;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize, tcsetattr,
};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    line::{Line, Tone, wrap},
    view,
};
use crate::cli::{control::Target, print, stop_signal, wants_colour};

pub const EVERY: Duration = Duration::from_secs(1);

/// The alternate screen, with no cursor and no wrapping; and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

/// Columns and rows, if stdout is a terminal that tells.
pub fn size() -> Option<(usize, usize)> {
    let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

struct Screen {
    keyboard: Option<Termios>,
}

impl Screen {
    fn take() -> Result<Self> {
        let screen = Self { keyboard: tcgetattr(io::stdin()).ok() };
        if let Some(mut modes) = screen.keyboard.clone() {
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            // Ctrl-Z and Ctrl-\ would leave the shell with this screen.
            modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
            modes.special_codes[SpecialCodeIndex::VQUIT] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        }
        print(ENTER)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    /// A terminal that has gone needs no repair.
    fn drop(&mut self) {
        let _ = print(LEAVE);
        if let Some(modes) = &self.keyboard {
            let _ = tcsetattr(io::stdin(), OptionalActions::Flush, modes);
        }
    }
}

pub async fn run(target: &Target) -> Result<()> {
    let (stop, mut resizes, screen) = (stop_signal()?, signal(SignalKind::window_change())?, Screen::take()?);
    if screen.keyboard.is_some() {
        let stop = stop.clone();
        std::thread::spawn(move || {
            if io::stdin().lock().bytes().map_while(Result::ok).any(|key| key.eq_ignore_ascii_case(&b'q')) {
                stop.cancel();
            }
        });
    }
    let redraw = async {
        loop {
            let (report, (width, height)) = (target.report().await, size().unwrap_or((80, 24)));
            let lines = match report {
                Ok(report) => view::status(&report, Some(width), height),
                // It may be restarting.
                Err(error) => wrap(format!("{error:#}").split(' '), " ", width, height)
                    .iter()
                    .map(|text| Line::of(Tone::Bad, text))
                    .collect(),
            };
            let rows = (0..height)
                .map(|row| lines.get(row).map(|line| line.show(wants_colour())).unwrap_or_default());
            print(&format!(
                "\x1b[H{}",
                rows.map(|row| format!("\x1b[2K{row}")).collect::<Vec<_>>().join("\r\n")
            ))?;
            let _ = tokio::time::timeout(EVERY, resizes.recv()).await;
        }
    };
    stop.run_until_cancelled(redraw).await.unwrap_or(Ok(()))
}
