//! A line of coloured text, and the small drawings in it.

use crate::wire::text::printable;

/// The numbers are the terminal's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Wary = 33,
    Flow = 36,
}

#[derive(Debug, Default)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn of(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().and(tone, text)
    }

    /// Names and alerts hold others' text, which must not drive the terminal.
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.0.push((tone, printable(text.as_ref())));
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.chars().count()).sum()
    }

    pub fn show(&self, colour: bool) -> String {
        let paint = |(tone, text): &(Tone, String)| match tone {
            _ if !colour || *tone == Tone::Plain || text.is_empty() => text.clone(),
            _ => format!("\x1b[{}m{text}\x1b[0m", *tone as u8),
        };
        self.0.iter().map(paint).collect::<String>().trim_end().to_owned()
    }
}

/// Pads to `width`, or leaves out the middle: names differ at their ends.
pub fn fit(text: &str, width: usize) -> String {
    let characters: Vec<char> = printable(text).chars().collect();
    if characters.len() <= width {
        return format!("{:width$}", String::from_iter(characters));
    }
    let (front, back) = (width / 3, (width - width / 3).saturating_sub(1));
    characters[..front].iter().chain(&['…']).chain(&characters[characters.len() - back..]).collect()
}

/// Joins `pieces` into lines of at most `width`, and at most `most` of them.
pub fn wrap<'a>(
    pieces: impl IntoIterator<Item = &'a str>,
    gap: &str,
    width: usize,
    most: usize,
) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for piece in pieces.into_iter().map(printable) {
        match lines.last_mut() {
            Some(line) if line.chars().count() + gap.len() + piece.chars().count() <= width => {
                line.extend([gap, &piece])
            }
            _ if piece.chars().count() > width => lines.push(fit(&piece, width)),
            _ => lines.push(piece),
        }
    }
    if lines.len() > most {
        lines.truncate(most);
        if let Some(last) = lines.last_mut() {
            *last = last.chars().take(width.saturating_sub(1)).chain(['…']).collect();
        }
    }
    lines
}

/// The newest `width` samples, on a scale from 0 to the highest of them. Nothing at all is a dot.
pub fn sparkline(history: &[u64], width: usize) -> String {
    const BARS: [char; 8] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let shown = &history[history.len().saturating_sub(width)..];
    let top = shown.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |&value: &u64| BARS[((value as f64 / top * 7.0).round() as usize).max(usize::from(value > 0))];
    format!("{:>width$}", shown.iter().map(bar).collect::<String>())
}

/// The filled part and the empty part of a bar. Anything at all shows.
pub fn gauge(share: f64, width: usize) -> (String, String) {
    let filled = ((share * width as f64).ceil() as usize).min(width);
    ("█".repeat(filled), "░".repeat(width - filled))
}
