//! Numbered RFC 5424 lines. The number comes last, so a message that is counted has arrived whole.

use std::ops::Range;

pub const MARK: &[u8] = b"seq=";
pub const DIGITS: usize = 10;

const APPS: [&str; 5] = ["gorouter", "rep", "uaa", "bbs", "garden"];
const TEXT: &str = r#"{"level":"info","source":"rep","message":"container started","data":{"guid":"4f0c9a1e-77b2","took":12}} "#;

/// Lines are made once, this many bytes of them, and then only renumbered.
const ROUND: usize = 256 * 1024;

pub struct Messages {
    bytes: Vec<u8>,
    /// Where each line starts, and where the last ends.
    bounds: Vec<usize>,
    /// How many have been handed out.
    pub count: u64,
}

/// 130 to 2,000 bytes, and 250 on average.
fn mixed_size(index: usize) -> usize {
    let sizes: Range<usize> = match index * 37 % 100 {
        0..66 => 130..210,
        66..93 => 210..410,
        93..99 => 410..710,
        _ => 1000..2000,
    };
    sizes.start + index * 7919 % sizes.len()
}

impl Messages {
    pub fn new(size: Option<usize>) -> Self {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        while bytes.len() < ROUND {
            let index = bounds.len();
            let text_end = bytes.len() + size.unwrap_or(mixed_size(index)) - MARK.len() - DIGITS - 2;
            let (micros, app) = (index * 173 % 1_000_000, APPS[index % APPS.len()]);
            let header = match size {
                Some(..100) => "<14>1 2026-05-06T07:08:09Z cell rep - - - ".into(),
                _ => format!("<14>1 2026-05-06T07:08:09.{micros:06}Z cell-0 {app} {} - - ", 3000 + index % 5),
            };
            bytes.extend(header.bytes().chain(TEXT.bytes().cycle()).take(text_end - bytes.len()));
            bytes.extend([b" ", MARK, &[b'0'; DIGITS], b"\n"].concat());
            bounds.push(bytes.len());
        }
        Self { bytes, bounds, count: 0 }
    }

    /// The next lines: at least one, and no more than `most`.
    pub fn next(&mut self, most: u64) -> &[u8] {
        let lines = self.bounds.len() - 1;
        let first = self.count as usize % lines;
        let last = lines.min(first + most as usize);
        for &end in &self.bounds[first + 1..=last] {
            let mut number = self.count;
            for digit in self.bytes[end - 1 - DIGITS..end - 1].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
            self.count += 1;
        }
        &self.bytes[self.bounds[first]..self.bounds[last]]
    }
}
