//! Binds a unix socket without taking over one that is someone else's.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::{
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
        net::UnixDatagram,
    },
    path::{Path, PathBuf},
};

use socket2::{Domain, SockAddr, Socket, Type};

/// A socket's name, removed when this is dropped.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            // If it stays, the next start finds it dead and replaces it.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Anyone who can reach the socket may log to it, as with `/dev/log`. The name of an inherited one is not ours.
pub fn bind(path: &Path, kind: Type) -> io::Result<(Socket, Option<SocketFile>)> {
    if let Some(socket) = super::inherited::at_path(path, kind)? {
        return Ok((socket, None));
    }
    if let Ok(existing) = fs::symlink_metadata(path) {
        let is_dead = || {
            Ok::<_, io::Error>(
                UnixDatagram::unbound()?
                    .connect(path)
                    .is_err_and(|e| e.kind() == ErrorKind::ConnectionRefused),
            )
        };
        if !existing.file_type().is_socket() && !existing.is_symlink() {
            return Err(io::Error::other(
                "a file that is not a socket is there; remove it, or choose another path",
            ));
        }
        if existing.is_symlink() || !is_dead()? {
            return Err(io::Error::new(ErrorKind::AddrInUse, "it belongs to another process"));
        }
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, kind, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok((socket, Some(SocketFile { path: path.to_owned(), inode: fs::symlink_metadata(path)?.ino() })))
}
