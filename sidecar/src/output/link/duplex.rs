//! Writes a buffer to a stream while reading from it, so that neither side can wait for the other for ever.

use std::{
    future::poll_fn,
    io::{self, ErrorKind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::Stream;

pub struct Duplex {
    pub stream: Stream,
    /// Bytes to write. It is emptied when all of them have reached the kernel.
    pub outgoing: Vec<u8>,
    sent: usize,
    /// Bytes written since the connection opened.
    pub written: u64,
    incoming: Box<[u8]>,
}

pub enum Event<'a> {
    /// Empty at the end of the stream.
    Read(&'a [u8]),
    Flushed,
}

impl Duplex {
    pub fn new(stream: Stream, read_size: usize) -> Self {
        Self { stream, outgoing: Vec::new(), sent: 0, written: 0, incoming: vec![0; read_size].into() }
    }

    /// Cancel-safe. Reading comes first, so that a close is noticed before more is written.
    pub async fn next(&mut self) -> io::Result<Event<'_>> {
        let read = poll_fn(|cx| {
            let mut buffer = ReadBuf::new(&mut self.incoming);
            match Pin::new(&mut self.stream).poll_read(cx, &mut buffer) {
                // Many TLS peers close without saying so first.
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                    Poll::Ready(Ok(Some(0)))
                }
                Poll::Ready(result) => Poll::Ready(result.map(|()| Some(buffer.filled().len()))),
                Poll::Pending if self.outgoing.is_empty() => Poll::Pending,
                Poll::Pending => self.poll_flush(cx).map_ok(|()| None),
            }
        });
        Ok(read.await?.map_or(Event::Flushed, |size| Event::Read(&self.incoming[..size])))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.outgoing.len() {
            let size = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.outgoing[self.sent..]))?;
            if size == 0 {
                return Poll::Ready(Err(ErrorKind::WriteZero.into()));
            }
            self.sent += size;
            self.written += size as u64;
        }
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        self.outgoing.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }
}
