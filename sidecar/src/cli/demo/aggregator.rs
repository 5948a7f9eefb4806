//! The demo's aggregator: a TCP server that prints what it receives.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::{TcpListener, TcpSocket},
    sync::watch,
    task::JoinHandle,
};

/// Of a flood, only the first lines are shown.
const SHOWN: u64 = 7;

#[derive(Default)]
pub struct Seen {
    pub messages: u64,
    /// The sidecar's own lines.
    pub notices: Vec<String>,
}

pub struct Aggregator {
    pub address: SocketAddr,
    pub seen: watch::Sender<Seen>,
    server: JoinHandle<io::Result<()>>,
    /// Bound but not listening, so that the kernel gives the port to nobody else during the outage.
    _reservation: TcpSocket,
}

impl Aggregator {
    pub async fn start() -> io::Result<Self> {
        let reservation = TcpSocket::new_v4()?;
        reservation.set_reuseaddr(true)?;
        reservation.bind(([127, 0, 0, 1], 0).into())?;
        let (address, seen) = (reservation.local_addr()?, watch::Sender::default());
        let server = tokio::spawn(serve(TcpListener::bind(address).await?, seen.clone()));
        Ok(Self { address, seen, server, _reservation: reservation })
    }

    pub fn kill(&self) {
        self.server.abort();
    }

    pub async fn restart(&mut self) -> io::Result<()> {
        self.server = tokio::spawn(serve(TcpListener::bind(self.address).await?, self.seen.clone()));
        Ok(())
    }
}

/// An envelope's tags would fill the screen.
fn without_tags(line: &str) -> String {
    let parts =
        line.split_once("[tags@47450 ").and_then(|(header, rest)| Some((header, rest.split_once(']')?.1)));
    parts.map_or(line.to_owned(), |(header, text)| format!("{header}[tags@47450 …]{text}"))
}

async fn serve(listener: TcpListener, seen: watch::Sender<Seen>) -> io::Result<()> {
    loop {
        let mut lines = BufReader::new(listener.accept().await?.0).lines();
        while let Some(line) = lines.next_line().await? {
            let is_notice = line.contains(" nozzle-sidecar ");
            if is_notice || seen.borrow().messages < SHOWN {
                super::say(format_args!("  aggregator | {}", without_tags(&line)));
            }
            seen.send_modify(|seen| if is_notice { seen.notices.push(line) } else { seen.messages += 1 });
        }
    }
}
