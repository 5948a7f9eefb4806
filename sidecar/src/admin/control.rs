//! The control socket in the data directory, at both ends: one line of JSON each way.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    time::timeout,
};

use super::{Board, Order, accept_all, report::VERSION};
use crate::{choice::choose, settings::LOG_LEVELS};

const NAME: &str = "control.sock";
const LONGEST_REQUEST: u64 = 4096;

/// A status comes in seconds at worst; a reload may have peers to wait for.
const STATUS_TIMEOUT: Duration = Duration::from_secs(8);
const ORDER_TIMEOUT: Duration = Duration::from_secs(80);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub enum Request {
    Status,
    LogLevel { level: String },
    Reload,
    Resend { destination: Option<String> },
}

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u32,
    #[serde(flatten)]
    request: Request,
}

/// The socket's name, removed when this is dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        // If it stays, it refuses connections, which says the same.
        let _ = fs::remove_file(&self.0);
    }
}

/// A socket's path holds 107 bytes, so it is reached through the directory's descriptor, which must stay open.
fn short_path(data_dir: &Path) -> io::Result<(PathBuf, File)> {
    let directory = File::options().read(true).custom_flags(nix::libc::O_PATH).open(data_dir)?;
    Ok((format!("/proc/self/fd/{}/{NAME}", directory.as_raw_fd()).into(), directory))
}

pub(super) fn bind(data_dir: &Path) -> io::Result<(std::os::unix::net::UnixListener, SocketFile)> {
    let (path, _directory) = short_path(data_dir)?;
    // The directory is ours, so a socket in it is a dead sidecar's.
    drop(SocketFile(path.clone()));
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(&path)?)?;
    // Nobody can connect before `listen`.
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    socket.listen(128)?;
    socket.set_nonblocking(true)?;
    Ok((socket.into(), SocketFile(data_dir.join(NAME))))
}

pub(super) async fn serve(listener: UnixListener, board: Board) {
    let connection = |mut stream: UnixStream| {
        let board = board.clone();
        async move {
            let mut line = Vec::new();
            BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_until(b'\n', &mut line).await?;
            let answer = obey(&line, &board).await.map_err(|error| format!("{error:#}"));
            stream.write_all((serde_json::to_string(&answer)? + "\n").as_bytes()).await
        }
    };
    accept_all(|context| listener.poll_accept(context), ORDER_TIMEOUT, connection).await;
}

async fn obey(line: &[u8], board: &Board) -> Result<Value> {
    let unknown =
        concat!("the running sidecar, version ", env!("CARGO_PKG_VERSION"), ", does not know this request");
    let Versioned { version, request } = serde_json::from_slice(line).context(unknown)?;
    ensure!(version == VERSION, unknown);
    Ok(match request {
        Request::Status => serde_json::to_value(board.report().await)?,
        Request::LogLevel { level } => {
            let (before, level) = (log::max_level(), choose("log level", &level, LOG_LEVELS)?);
            log::set_max_level(level);
            let done = format!("the log level is now {level} (it was {before})").to_lowercase();
            log::info!("{done}");
            done.into()
        }
        Request::Reload => board.order(Order::Reload).await?.into(),
        Request::Resend { destination } => {
            board.order(|answer| Order::Resend(destination, answer)).await?.into()
        }
    })
}

/// Asks the sidecar that runs in `data_dir`. `None` means that none does.
pub async fn ask<T: DeserializeOwned>(data_dir: &Path, request: Request) -> Result<Option<T>> {
    let limit = if matches!(request, Request::Status) { STATUS_TIMEOUT } else { ORDER_TIMEOUT };
    let request = serde_json::to_string(&Versioned { version: VERSION, request })? + "\n";
    let exchange = async {
        let (path, _directory) = short_path(data_dir)?;
        let (mut stream, mut answer) = (UnixStream::connect(path).await?, Vec::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_end(&mut answer).await?;
        io::Result::Ok(answer)
    };
    let sidecar = format!("the sidecar in {}", data_dir.display());
    let answer = match timeout(limit, exchange).await.map_err(|_| anyhow!("{sidecar} does not answer"))? {
        Ok(answer) if answer.is_empty() => {
            return Err(anyhow!("{sidecar} closed the connection; it may be stopping"));
        }
        Ok(answer) => answer,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            return Ok(None);
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(anyhow!("{sidecar} answers only its own user and root; try sudo"));
        }
        Err(error) => return Err(error).with_context(|| format!("cannot reach {sidecar}")),
    };
    let answer: Result<T, String> =
        serde_json::from_slice(&answer).with_context(|| format!("{sidecar} is of another version"))?;
    answer.map(Some).map_err(anyhow::Error::msg)
}
