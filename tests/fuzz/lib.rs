//! What the fuzz targets share.

use std::cell::RefCell;

use nozzle_sidecar::{
    batch::{Kind, Message},
    filter,
    format::{Format, FormatSettings, Formatter, Lines},
};

#[path = "../../sidecar/src/format/tests/strict.rs"]
mod strict;

const FORMATS: [Format; 9] = [
    Format::Rfc5424,
    Format::Rfc3164,
    Format::Raw,
    Format::Json,
    Format::Solr,
    Format::SyslogRelease,
    Format::JobIndex,
    Format::FirehoseToSyslog,
    Format::Text,
];

fn formatter(format: Format, max_line_size: Option<usize>) -> (Format, Formatter) {
    (format, Formatter::new(&FormatSettings { format, max_line_size, ..FormatSettings::default() }, "host"))
}

thread_local! {
    static FORMATTERS: RefCell<Vec<(Format, Formatter)>> = RefCell::new(
        [None, Some(FormatSettings::MIN_LINE_SIZE)].into_iter().flat_map(|size| FORMATS.map(|f| formatter(f, size))).collect(),
    );
}

/// Writes a message in every format, and checks that its text stayed text.
pub fn format_everywhere(kind: Kind, bytes: &[u8]) {
    let (message, mut lines) = (
        Message { kind, label: b"", bytes, received: 1_800_000_000_000_000_000, origin: None },
        Lines::default(),
    );
    filter::source_hash(&message);
    FORMATTERS.with_borrow_mut(|formatters| {
        for (format, formatter) in formatters {
            lines.clear();
            let _ = formatter.format(&message, &mut lines);
            for line in lines.iter() {
                match format {
                    Format::Json | Format::Solr => {
                        drop(serde_json::from_slice::<serde_json::Value>(line).expect("JSON"))
                    }
                    Format::Text => assert!(
                        !str::from_utf8(line).expect("UTF-8").contains(|c: char| c.is_control() && c != '\t')
                    ),
                    Format::Rfc5424 => assert!(strict::text_of(line).is_some(), "{}", line.escape_ascii()),
                    _ => assert!(!line.is_empty()),
                }
            }
        }
    });
}

/// Splits the first byte off, as the size of the pieces in which the rest arrives.
pub fn with_piece_size(data: &[u8]) -> Option<(usize, &[u8])> {
    data.split_first().map(|(size, rest)| (usize::from(*size) + 1, rest))
}
