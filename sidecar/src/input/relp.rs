//! The RELP server. A message is acknowledged only when it is synced to disk.

use anyhow::Result;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{Context, reading, stream::LINGER};
use crate::{
    batch::{Batch, Kind},
    queue::Receipt,
    wire::relp::{self, Command, Decoder, Session},
};

/// Reads whose replies wait for a sync, or for a client that does not read them.
const MOST_WAITING: usize = 64;

/// The replies to one read, and the receipt that they wait for.
type Replies = (Receipt, Vec<u8>);

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    label: &str,
    context: &Context,
) -> Result<()> {
    let (mut reader, writer) = tokio::io::split(stream);
    let (replies, waiting) = mpsc::channel(MOST_WAITING);
    let session = async {
        let receiving = context.stop.run_until_cancelled(receive(&mut reader, label, context, replies));
        let (received, replied) = tokio::join!(receiving, reply(writer, waiting, context));
        // Closing with frames unread would reset the connection, and could destroy replies on their way.
        let _ = timeout(LINGER, tokio::io::copy(&mut reader, &mut tokio::io::sink())).await;
        received.transpose()?;
        replied
    };
    let overdue = async {
        context.stop.cancelled().await;
        sleep(2 * LINGER).await;
    };
    tokio::select! {
        result = session => result,
        () = overdue => Ok(()),
    }
}

/// If cancelled, it leaves nothing in the queue without a reply waiting.
async fn receive(
    reader: &mut (impl AsyncRead + Unpin),
    label: &str,
    context: &Context,
    replies: mpsc::Sender<Replies>,
) -> Result<()> {
    let (mut decoder, mut session) = (Decoder::new(context.max_message_size), Session::default());
    while !session.closed
        && let Ok(slot) = replies.reserve().await
    {
        let (mut answers, mut decoded) = (Vec::new(), Ok(()));
        let parse = |bytes: &[u8], batch: &mut Batch| {
            decoded = decoder.feed(bytes, |txnr, command, frame| {
                if session.answer(txnr, command, frame.bytes, &mut answers)? && !frame.bytes.is_empty() {
                    batch.push_frame(Kind::Syslog, label.as_bytes(), frame);
                }
                Ok(())
            });
        };
        let mut reading = reading::read(reader, Some(&context.intake), parse).await?;
        let receipt = if reading.batch.is_empty() {
            Receipt::default()
        } else {
            context.intake.send(&mut reading.batch).await
        };
        slot.send((receipt, answers));
        decoded?;
        if reading.size == 0 {
            break;
        }
    }
    Ok(())
}

async fn reply(
    mut writer: impl AsyncWrite + Unpin,
    mut waiting: mpsc::Receiver<Replies>,
    context: &Context,
) -> Result<()> {
    while let Some((receipt, answers)) = waiting.recv().await {
        context.intake.synced(receipt).await;
        writer.write_all(&answers).await?;
        writer.flush().await?;
    }
    let mut hint = Vec::new();
    relp::write(&mut hint, 0, Command::ServerClose, b"");
    // A client that has gone has had every reply.
    let _ = writer.write_all(&hint).await;
    let _ = writer.shutdown().await;
    Ok(())
}
