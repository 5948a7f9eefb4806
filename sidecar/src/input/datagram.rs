//! Unix datagram and UDP listeners. A thread of their own keeps reading whatever the disk does, so that no sender hangs.

use std::{
    io::IoSliceMut,
    net::{IpAddr, Shutdown},
    os::fd::AsRawFd,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use nix::{
    errno::Errno,
    sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg, setsockopt, sockopt::RcvBufForce},
};
use socket2::{Socket, Type};

use super::{
    Context,
    hand_over::{HandOver, PATIENCE},
    inherited, listener,
    stream::{GATHER, LINGER},
    unix_socket::{self, SocketFile},
};
use crate::{
    net::kernel,
    settings::Address,
    wire::{framing::trim_datagram, partial::Frame},
};

const PER_CALL: usize = 32;

/// The queue's thread is woken when the socket is empty, or after this many datagrams.
const PER_WAKE: usize = 4 * PER_CALL;

/// How often a quiet socket is checked for a stop and for kernel drops.
const CHECK_EVERY: Duration = Duration::from_millis(200);

/// Between reads of a UDP socket the thread sleeps, so that datagrams share their wake-ups. It sleeps for no longer
/// than a flood, at these bytes a microsecond, would take to fill the kernel's buffer.
const FLOOD: usize = 4096;
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub struct Receiver {
    socket: Socket,
    file: Option<SocketFile>,
    /// The kernel's count when the socket became ours. An inherited one has a past.
    earlier_drops: u32,
}

impl Receiver {
    pub fn unix(path: &Path, context: &Context) -> Result<Self> {
        let (socket, file) = unix_socket::bind(path, Type::DGRAM)?;
        log::info!("listening on {}", context.name);
        Ok(Self { socket, file, earlier_drops: 0 })
    }

    pub fn udp(address: &Address, receive_buffer: usize, context: &Context) -> Result<Self> {
        let socket = listener::bind(address, Type::DGRAM, context)?;
        // Only a privileged process may exceed net.core.rmem_max. systemd is one, so we could only shrink its buffer.
        if !inherited::includes(&socket) && setsockopt(&socket, RcvBufForce, &receive_buffer).is_err() {
            socket.set_recv_buffer_size(receive_buffer)?;
        }
        Ok(Self { earlier_drops: kernel::dropped(&socket), socket, file: None })
    }

    pub async fn run(self, context: Context) -> Result<()> {
        let hand_over = Arc::new(HandOver::default());
        let (shared, own_context) = (Arc::clone(&hand_over), context.clone());
        let nap = self.nap()?;
        let mut thread = tokio::task::spawn_blocking(move || self.receive(nap, &shared, &own_context));
        loop {
            tokio::select! {
                () = hand_over.filled.notified() => hand_over.queue(&context.intake),
                ended = &mut thread => {
                    hand_over.queue(&context.intake);
                    let ended = ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
                    return ended.with_context(|| format!("cannot receive on {}", context.name));
                }
            }
            if nap < GATHER {
                // What comes meanwhile makes one batch, and wakes nobody.
                tokio::time::sleep(GATHER).await;
            }
        }
    }

    /// A unix socket gets none: it holds few datagrams, and then blocks its senders.
    fn nap(&self) -> Result<Duration> {
        let room = if self.socket.local_addr()?.is_unix() { 0 } else { self.socket.recv_buffer_size()? };
        Ok(Duration::from_micros((room / FLOOD) as u64).min(LONGEST_NAP))
    }

    fn receive(mut self, nap: Duration, hand_over: &HandOver, context: &Context) -> Result<()> {
        let (limit, is_udp) = (context.max_message_size, !self.socket.local_addr()?.is_unix());

        // Untouched pages cost nothing. A few bytes over the limit hold a line end, or show the excess.
        let mut memory = vec![0; PER_CALL * (limit + 4)];
        let mut headers = MultiHeaders::<SockaddrStorage>::preallocate(PER_CALL, None);
        let (mut sender, mut label) = (None, String::new());
        let (mut kernel_drops, mut unannounced) = (self.earlier_drops, 0);
        let (mut checked, mut stopping) = (Instant::now(), None::<Instant>);
        self.socket.set_nonblocking(false)?;
        self.socket.set_read_timeout(Some(CHECK_EVERY))?;
        loop {
            let mut buffers: Vec<_> =
                memory.chunks_mut(limit + 4).map(|buffer| [IoSliceMut::new(buffer)]).collect();
            let may_wait = stopping.is_none() && unannounced == 0;
            let flags = if may_wait { MsgFlags::MSG_WAITFORONE } else { MsgFlags::MSG_DONTWAIT };
            let mut received = 0;
            match recvmmsg(self.socket.as_raw_fd(), &mut headers, &mut buffers, flags, None) {
                Ok(datagrams) => {
                    let mut pending = hand_over.room(PATIENCE);
                    for datagram in datagrams {
                        let from = datagram.address.filter(|_| is_udp).and_then(|address| ip(&address));
                        if std::mem::replace(&mut sender, from) != from {
                            label = from.map(listener::label).unwrap_or_default();
                        }
                        let bytes = trim_datagram(datagram.iovs().next().unwrap_or_default());
                        if !bytes.is_empty() {
                            pending.push(&label, Frame::within(bytes, limit));
                        }
                        received += 1;
                    }
                }
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            unannounced += received;
            let is_emptied = received < PER_CALL && unannounced > 0;
            if is_emptied || unannounced >= PER_WAKE {
                unannounced = 0;
                hand_over.filled.notify_one();
            }
            let is_done = stopping.is_some_and(|since| received == 0 || since.elapsed() > LINGER);
            if checked.elapsed() >= CHECK_EVERY / 2 || is_done {
                checked = Instant::now();
                context.intake.meter().pulse.beat();
                let before = std::mem::replace(
                    &mut kernel_drops,
                    if is_udp { kernel::dropped(&self.socket) } else { 0 },
                );
                if kernel_drops != before {
                    hand_over.count_kernel_drops(kernel_drops.wrapping_sub(before).into());
                }
                if is_done {
                    return Ok(());
                }
                if stopping.is_none() && context.stop.is_cancelled() {
                    stopping = Some(checked);
                    // From here on a local sender gets an error, rather than being ignored.
                    if self.file.take().is_some() {
                        self.socket.shutdown(Shutdown::Read)?;
                    }
                }
            }
            if is_emptied && !nap.is_zero() {
                std::thread::sleep(nap);
            }
        }
    }
}

fn ip(address: &SockaddrStorage) -> Option<IpAddr> {
    address.as_sockaddr_in().map(|v4| v4.ip().into()).or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
}
