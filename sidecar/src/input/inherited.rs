//! Sockets that systemd has opened for us. They stay open through a restart, so that no sender is refused.

use std::{
    fs, io,
    net::SocketAddr,
    os::{fd::FromRawFd, unix::ffi::OsStrExt},
    path::Path,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use socket2::{SockAddr, Socket, Type};

/// Each with whether a source has taken it.
static SOCKETS: LazyLock<Vec<(Socket, AtomicBool)>> = LazyLock::new(|| {
    #[allow(unsafe_code)]
    // SAFETY: `listen_fds` has checked that the descriptors are open and meant for this process, and this runs once.
    let adopt = |descriptor| (unsafe { Socket::from_raw_fd(descriptor) }, AtomicBool::new(false));
    sd_notify::listen_fds().into_iter().flatten().map(adopt).collect()
});

/// systemd's `ListenStream=514` is `[::]:514`, which serves a source at `0.0.0.0:514` too.
pub fn at_address(wanted: &[SocketAddr], kind: Type) -> io::Result<Option<Socket>> {
    let serves = |bound: SocketAddr, wanted: &SocketAddr| {
        let any = bound.ip().is_unspecified() && wanted.ip().is_unspecified();
        bound.port() == wanted.port() && (any || bound.ip() == wanted.ip())
    };
    take(kind, |bound| {
        bound.as_socket().is_some_and(|bound| wanted.iter().any(|wanted| serves(bound, wanted)))
    })
}

/// `path` may be a link to the socket, as `/dev/log` usually is.
pub fn at_path(path: &Path, kind: Type) -> io::Result<Option<Socket>> {
    let Ok(path) = fs::canonicalize(path) else { return Ok(None) };
    take(kind, |bound| {
        bound.as_pathname().is_some_and(|bound| fs::canonicalize(bound).is_ok_and(|bound| bound == path))
    })
}

pub fn includes(socket: &Socket) -> bool {
    let identity = |socket: &Socket| (socket.r#type().ok(), socket.local_addr().ok());
    SOCKETS.iter().any(|(inherited, _)| identity(inherited) == identity(socket))
}

fn take(kind: Type, is_wanted: impl Fn(&SockAddr) -> bool) -> io::Result<Option<Socket>> {
    let fits = |socket: &Socket| {
        socket.r#type().is_ok_and(|own| own == kind)
            && socket.local_addr().is_ok_and(|bound| is_wanted(&bound))
    };
    let Some((socket, taken)) = SOCKETS.iter().find(|(socket, _)| fits(socket)) else { return Ok(None) };
    taken.store(true, Relaxed);
    socket.try_clone().map(Some)
}

/// Closing a socket that nobody reads would not help: systemd holds it too, and its senders would hang.
pub fn ensure_all_taken() -> anyhow::Result<()> {
    let Some((socket, _)) = SOCKETS.iter().find(|(_, taken)| !taken.load(Relaxed)) else { return Ok(()) };
    let bound = socket.local_addr()?;
    let path = bound.as_pathname().map_or(&b""[..], |path| path.as_os_str().as_bytes());
    let shown =
        bound.as_socket().map_or_else(|| String::from_utf8_lossy(path).into(), |address| address.to_string());
    anyhow::bail!(
        "systemd passed a socket at {shown} that no source reads; add the source, or take it out of the socket unit"
    )
}
