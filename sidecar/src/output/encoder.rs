//! Turns a queued message into what an endpoint's link takes.

use crate::{
    batch::{Message, Origin},
    filter::source_hash,
    format::{Format, Formatter, Lines, Undecodable},
    queue::Class,
    settings::{Endpoint, Transport},
    wire::broker,
};

pub enum Encoder {
    Lines(Formatter),
    /// Lines that carry the message's id.
    Documents {
        formatter: Formatter,
        hostname: String,
    },
    /// For a broker: `class: u8 | partition: u16 LE`, then the whole message as a batch's entry.
    Entries {
        partitions: u16,
        hostname: String,
    },
}

impl Encoder {
    /// `longest_line` is the transport's own limit.
    pub fn new(endpoint: &Endpoint, longest_line: Option<usize>, hostname: &str) -> Self {
        if let Transport::Amqp(to) = &endpoint.transport {
            return Self::Entries {
                partitions: to.broker.partitions.unwrap_or(1),
                hostname: hostname.into(),
            };
        }
        let mut format = endpoint.format.clone();
        format.max_line_size = [format.max_line_size, longest_line].into_iter().flatten().min();
        let formatter = Formatter::new(&format, hostname);
        match format.format {
            Format::Solr => Self::Documents { formatter, hostname: hostname.into() },
            _ => Self::Lines(formatter),
        }
    }

    /// `class` and `sequence` are the message's place in the queue.
    #[inline]
    pub fn encode(
        &mut self,
        message: &Message<'_>,
        class: Class,
        sequence: u64,
        lines: &mut Lines,
    ) -> Result<(), Undecodable> {
        match self {
            Self::Lines(formatter) => formatter.format(message, lines),
            Self::Documents { formatter, hostname } => {
                formatter.format(&with_origin(message, hostname, sequence), lines)
            }
            Self::Entries { partitions, hostname } => {
                let message = with_origin(message, hostname, sequence);
                let hash = if *partitions > 1 { source_hash(&message) } else { 0 };
                let [low, high] = broker::partition(hash, *partitions).to_le_bytes();
                lines.push_with(|out| {
                    out.extend_from_slice(&[class as u8, low, high]);
                    message.write_entry(out);
                });
                Ok(())
            }
        }
    }
}

/// A message that has none yet starts here.
fn with_origin<'a>(message: &Message<'a>, hostname: &'a str, sequence: u64) -> Message<'a> {
    Message { origin: message.origin.or(Some(Origin { host: hostname.as_bytes(), sequence })), ..*message }
}

/// The class, the partition and the entry in a line from [`Encoder::Entries`].
#[inline]
pub fn split_entry(line: &[u8]) -> (Class, u16, &[u8]) {
    (Class::ALL[usize::from(line[0])], u16::from_le_bytes([line[1], line[2]]), &line[3..])
}
