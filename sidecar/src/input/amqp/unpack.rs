//! From the body of an AMQP message into the queue.

use anyhow::{Result, bail};

use crate::{
    batch::{Batch, Message, now},
    decode,
    input::Context,
    ledger::Reason,
    queue::{Class, Receipt},
    wire::{
        broker::{self, Unreadable},
        text,
    },
};

/// What cannot be read counts as one dropped message, unless a newer sidecar could read it: that is an error, and
/// leaves it with the broker. If cancelled, it has queued nothing.
pub async fn queue(body: &[u8], batch: &mut Batch, context: &Context) -> Result<Receipt> {
    let (class, mut messages) = match broker::read_body(body, now()) {
        Ok(read) => read,
        Err(Unreadable::Newer(version)) => {
            bail!("a batch has the format {version}, from a newer nozzle-sidecar; upgrade this worker")
        }
        Err(Unreadable::Foreign) => {
            count_unreadable(body, context);
            return Ok(Receipt::default());
        }
    };
    batch.clear();
    for message in &mut messages {
        // A cut envelope would be no envelope.
        let limit = if decode::encoding(&message).is_some() { usize::MAX } else { context.max_message_size };
        batch.push_message(&Message { bytes: text::cut(message.bytes, limit), ..message });
        batch.cut += u32::from(message.bytes.len() > limit);
    }
    let receipt = match class {
        _ if batch.is_empty() => Receipt::default(),
        Class::Durable => context.intake.send(batch).await,
        Class::ShortLived => context.intake.send_short_lived(batch).await,
    };
    if !messages.entries.is_empty() {
        count_unreadable(messages.entries, context);
    }
    Ok(receipt)
}

fn count_unreadable(bytes: &[u8], context: &Context) {
    log::debug!("{}: {} bytes from the broker are not in the form of a batch", context.name, bytes.len());
    context.intake.count_dropped(1, Reason::Undecodable);
}
