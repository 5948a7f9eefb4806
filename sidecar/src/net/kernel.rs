//! Two figures that the kernel keeps for a socket and that no library reads.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd};

use nix::libc;

/// Bytes written to a TCP socket that the peer's kernel has not acknowledged (`SIOCOUTQ`).
pub fn unacknowledged(socket: &impl AsFd) -> u64 {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `int`.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes as u64
}

/// Datagrams dropped for lack of buffer space; the count wraps. Unlike `SO_RXQ_OVFL`, this needs no later datagram.
pub fn dropped(socket: &impl AsFd) -> u32 {
    const DROPS: usize = libc::SK_MEMINFO_DROPS as usize;
    let mut figures = [0_u32; DROPS + 1];
    let mut size = size_of_val(&figures) as libc::socklen_t;
    let (descriptor, buffer) = (socket.as_fd().as_raw_fd(), figures.as_mut_ptr().cast());
    // SAFETY: the descriptor is open, and the kernel writes at most `size` bytes.
    unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_MEMINFO, buffer, &raw mut size) };
    figures[DROPS]
}
