//! A Reverse Log Proxy that answers one gRPC call with the same round of envelopes, as often as it is told to.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    thread::spawn,
};

use anyhow::Result;
use bytes::Bytes;
use futures_util::stream;
use http_body_util::StreamBody;
use hyper::{Response, body::Frame, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nozzle_sdk::Envelope;
use rustls::ServerConfig;
use tokio::{net::TcpStream, runtime, sync::Semaphore};
use tokio_rustls::TlsAcceptor;

/// The real one's batch size.
const BATCH: usize = 100;

/// Each permit that is added to the result lets out one round.
pub fn serve(port: u16, tls: &ServerConfig, envelopes: &[Envelope]) -> Result<Arc<Semaphore>> {
    let (listener, mut tls) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, tls.clone());
    tls.alpn_protocols = vec![b"h2".into()];
    let round: Bytes = envelopes.chunks(BATCH).flat_map(message).collect();
    let permits = Arc::new(Semaphore::new(0));
    let shared = (Arc::clone(&permits), round);
    let answer = service_fn(move |_| {
        let rounds = stream::unfold(shared.clone(), |(permits, round)| async {
            permits.acquire().await.ok()?.forget();
            Some((Ok::<_, !>(Frame::data(round.clone())), (permits, round)))
        });
        async { Response::builder().header("content-type", "application/grpc").body(StreamBody::new(rounds)) }
    });
    spawn(move || -> Result<()> {
        let (socket, _) = listener.accept()?;
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let secured = TlsAcceptor::from(Arc::new(tls)).accept(TcpStream::from_std(socket)?).await?;
            Ok(http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(secured), answer)
                .await?)
        })
    });
    Ok(permits)
}

/// An `EnvelopeBatch` in gRPC's framing.
fn message(envelopes: &[Envelope]) -> Vec<u8> {
    let mut batch = Vec::new();
    for bytes in envelopes.iter().map(Envelope::as_bytes) {
        // Field 1, and a length of up to 16 KiB as a varint of two bytes.
        batch.extend([0x0A, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8]);
        batch.extend(bytes);
    }
    [&[0][..], &(batch.len() as u32).to_be_bytes(), &batch].concat()
}
