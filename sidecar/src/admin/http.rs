//! `/metrics`, `/healthz` and `/livez`. Nothing here changes anything.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::{Board, accept_all, metrics};

const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const LARGEST_REQUEST: usize = 16 * 1024;

pub fn bind(address: SocketAddr) -> Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)
        .with_context(|| format!("cannot serve metrics at {address}; choose another --metrics"))?;
    listener.set_nonblocking(true)?;
    log::info!("serving /metrics and /healthz at http://{}", listener.local_addr()?);
    Ok(listener)
}

pub async fn serve(listener: TcpListener, board: Board) {
    let connection = |stream| {
        let board = board.clone();
        let service = service_fn(move |request| answer(request, board.clone()));
        http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(LARGEST_REQUEST)
            .serve_connection(TokioIo::new(stream), service)
    };
    accept_all(|context| listener.poll_accept(context), LONGEST_CONNECTION, connection).await;
}

async fn answer(request: Request<Incoming>, board: Board) -> Result<Response<String>, !> {
    let verdict = |problems: &[String]| match problems {
        [] => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    };
    let (status, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
        }
        "/metrics" => (StatusCode::OK, metrics::write(&board.report().await)),
        "/healthz" => verdict(&board.fresh().await.unwrap_or_else(|last| *last).problems),
        "/livez" => verdict(&board.fresh().await.err().unwrap_or_default().problems),
        _ => (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /livez\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    Ok(response)
}
