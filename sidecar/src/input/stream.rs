//! Syslog on a connection, and lines on standard input. Both pause while the queue is full.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    time::{Instant, sleep, timeout},
};

use super::{
    Context,
    reading::{self, READ_SIZE},
};
use crate::{
    batch::{Batch, Kind},
    wire::{framing::Deframer, partial::Frame},
};

/// A busy sender of small writes is read this often, so that its messages share their system calls.
pub const GATHER: Duration = Duration::from_millis(1);

/// At a stop, a connection is read until it has been quiet this long, and no longer than the second.
const QUIET: Duration = Duration::from_millis(100);
pub const LINGER: Duration = Duration::from_secs(1);

pub async fn syslog(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    label: &str,
    context: &Context,
) -> io::Result<()> {
    let push = |frame: Frame<'_>, batch: &mut Batch| batch.push_frame(Kind::Syslog, label.as_bytes(), frame);
    let mut pump = Pump { deframer: Deframer::syslog(context.max_message_size), push, context };
    let mut ended = pump.run(&mut stream).await;
    if matches!(ended, Ok(false)) {
        // A sender that sees our close writes no more, and keeps its next message for our return.
        let _ = timeout(QUIET, stream.shutdown()).await;
        ended = pump.empty(&mut stream, LINGER).await;
    }
    pump.finish(ended).await
}

pub async fn stdin(context: &Context) -> io::Result<()> {
    let push = |frame: Frame<'_>, batch: &mut Batch| {
        let bytes = frame.bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(frame.bytes);
        let is_syslog = matches!(bytes, [b'<', b'0'..=b'9', ..]);
        let (kind, label) = if is_syslog { (Kind::Syslog, "") } else { (Kind::Line, "stdin") };
        batch.push_frame(kind, label.as_bytes(), Frame { bytes, ..frame });
    };
    let (mut pump, mut stdin) =
        (Pump { deframer: Deframer::lines(context.max_message_size), push, context }, tokio::io::stdin());
    let mut ended = pump.run(&mut stdin).await;
    if matches!(ended, Ok(false)) {
        ended = pump.empty(&mut stdin, Duration::ZERO).await;
    }
    pump.finish(ended).await
}

struct Pump<'a, Push> {
    deframer: Deframer,
    push: Push,
    context: &'a Context,
}

impl<Push: Fn(Frame<'_>, &mut Batch)> Pump<'_, Push> {
    /// Reads until the stream ends (`true`) or the sidecar stops (`false`).
    async fn run(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        let Context { intake, stop, .. } = self.context;
        let mut last_read = None::<Instant>;
        loop {
            let read = reading::read(stream, Some(intake), |bytes, batch| self.parse(bytes, batch));
            let Some(mut reading) = stop.run_until_cancelled(read).await.transpose()? else {
                return Ok(false);
            };
            let size = reading.size;
            self.queue(&mut reading.batch).await;
            drop(reading);
            let now = Instant::now();
            let is_busy = last_read.replace(now).is_some_and(|last| now - last < 3 * GATHER);
            match size {
                0 => return Ok(true),
                _ if size < READ_SIZE / 8 && is_busy => sleep(GATHER).await,
                // Destinations share this thread.
                READ_SIZE => tokio::task::yield_now().await,
                _ => {}
            }
        }
    }

    /// Takes what has been sent already. What the queue has no room for is counted.
    async fn empty(&mut self, stream: &mut (impl AsyncRead + Unpin), limit: Duration) -> io::Result<bool> {
        let began = Instant::now();
        while let Ok(reading) =
            timeout(QUIET, reading::read(stream, None, |bytes, batch| self.parse(bytes, batch))).await
        {
            let mut reading = reading?;
            self.context.intake.send_or_drop(&mut reading.batch);
            if reading.size == 0 || began.elapsed() >= limit {
                return Ok(reading.size == 0);
            }
        }
        Ok(false)
    }

    async fn finish(mut self, ended: io::Result<bool>) -> io::Result<()> {
        let mut batch = Batch::default();
        self.deframer.finish(matches!(ended, Ok(true)), |frame| (self.push)(frame, &mut batch));
        self.queue(&mut batch).await;
        ended.map(drop)
    }

    fn parse(&mut self, bytes: &[u8], batch: &mut Batch) {
        self.deframer.feed(bytes, |frame| (self.push)(frame, batch));
    }

    async fn queue(&mut self, batch: &mut Batch) {
        let Context { intake, stop, .. } = self.context;
        if !batch.is_empty() && stop.run_until_cancelled(intake.send(batch)).await.is_none() {
            intake.send_or_drop(batch);
        }
    }
}
