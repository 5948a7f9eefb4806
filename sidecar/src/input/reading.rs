//! Reads from a stream into memory that all connections share, so that an idle one holds none.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    io::{self, ErrorKind},
    pin::Pin,
    task::{Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

use crate::{batch::Batch, queue::Intake};

pub const READ_SIZE: usize = 128 * 1024;

/// The room that one read usually takes in the queue.
const READ_STORED: usize = READ_SIZE + READ_SIZE / 4;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
    static SPARE: Cell<Batch> = Cell::default();
}

/// The messages of one read. Its memory goes to the next read.
pub struct Reading {
    pub batch: Batch,
    /// Bytes read; 0 at the end of the stream.
    pub size: usize,
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.batch.clear();
        SPARE.set(std::mem::take(&mut self.batch));
    }
}

/// Waits for bytes and has `parse` turn them into a batch. With `pause_for`, it reads nothing while that queue is
/// full. Cancel-safe.
pub async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    pause_for: Option<&Intake>,
    mut parse: impl FnMut(&[u8], &mut Batch),
) -> io::Result<Reading> {
    loop {
        let attempt = poll_fn(|cx| {
            if let Some(intake) = pause_for.filter(|intake| !intake.has_room(READ_STORED)) {
                return Poll::Ready(Ok(Err(intake)));
            }
            BUFFER.with_borrow_mut(|buffer| {
                let (mut buffer, mut result) = (ReadBuf::new(buffer), Ok(()));
                // TLS gives one record at a time. An error after data shows again, as an end, on the next read.
                while buffer.remaining() > 0 {
                    let before = buffer.filled().len();
                    match Pin::new(&mut *stream).poll_read(cx, &mut buffer) {
                        Poll::Ready(Ok(())) if buffer.filled().len() > before => {}
                        _ if before > 0 => break,
                        polled => {
                            result = ready!(polled);
                            break;
                        }
                    }
                }
                // Many TLS senders close without saying so first.
                result.or_else(
                    |error| if error.kind() == ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) },
                )?;
                let mut batch = SPARE.take();
                parse(buffer.filled(), &mut batch);
                Poll::Ready(io::Result::Ok(Ok(Reading { batch, size: buffer.filled().len() })))
            })
        });
        match attempt.await? {
            Ok(reading) => return Ok(reading),
            Err(full) => full.room(READ_STORED).await,
        }
    }
}
