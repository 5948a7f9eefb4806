use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// A TCP stream on which only a read reports the end. A write that fails must not make the layers above
/// discard what the server sent before it closed.
pub(super) struct Socket(TcpStream);

/// Ends our side of a connection and leaves the server's open: the polite close of an HTTP stream.
pub(crate) struct HalfClose(socket2::Socket);

impl Socket {
    pub async fn connect(authority: &str) -> io::Result<(Self, HalfClose)> {
        let stream = TcpStream::connect(authority).await?;
        stream.set_nodelay(true)?;
        let half_close = HalfClose(SockRef::from(&stream).try_clone()?);
        Ok((Self(stream), half_close))
    }
}

impl HalfClose {
    #[cfg_attr(not(any(feature = "gateway", feature = "rlp")), expect(dead_code))]
    pub fn close(&self) {
        // It fails only if the connection has ended already.
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes).map(|written| match written {
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                Ok(bytes.len())
            }
            other => other,
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
