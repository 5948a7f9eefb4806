use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use super::{Receiver, free_port};

/// What a scripted aggregator does with a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Accept,
    /// A RELP 500.
    Refuse,
    /// No answer.
    Ignore,
    Close,
}

type Script = Box<dyn Fn(&str) -> Verdict + Send + Sync>;

/// A TCP or RELP aggregator that can misbehave. It shares no code with the sidecar.
pub struct Aggregator {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    is_relp: bool,
    script: Script,
    lines: Mutex<Vec<String>>,
    connections: Mutex<Vec<TcpStream>>,
    accepted: AtomicUsize,
    stalled: AtomicBool,
    listening: Mutex<Option<(TcpListener, thread::JoinHandle<()>)>>,
}

impl Aggregator {
    pub fn tcp() -> Self {
        Self::scripted("tcp", |_| Verdict::Accept)
    }

    /// `transport` is `tcp` or `relp`.
    pub fn scripted(transport: &str, script: impl Fn(&str) -> Verdict + Send + Sync + 'static) -> Self {
        let (lines, connections, accepted, stalled, listening) = Default::default();
        let (is_relp, script) = (transport == "relp", Box::new(script));
        let state = Arc::new(State { is_relp, script, lines, connections, accepted, stalled, listening });
        let aggregator = Self { port: free_port(), state };
        aggregator.start();
        aggregator
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.state.is_relp { "relp" } else { "tcp" }, self.port)
    }

    pub fn start(&self) {
        let (listener, state) =
            (TcpListener::bind(("127.0.0.1", self.port)).unwrap(), Arc::clone(&self.state));
        let kept = listener.try_clone().unwrap();
        let acceptor = thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                state.accepted.fetch_add(1, SeqCst);
                state.connections.lock().unwrap().push(stream.try_clone().unwrap());
                let state = Arc::clone(&state);
                thread::spawn(move || {
                    let _ = state.serve(&stream);
                    let _ = stream.shutdown(Shutdown::Both);
                    let ours = stream.peer_addr().ok();
                    state.connections.lock().unwrap().retain(|other| other.peer_addr().ok() != ours);
                });
            }
        });
        *self.state.listening.lock().unwrap() = Some((kept, acceptor));
    }

    /// Closes the port, and then its connections.
    pub fn stop(&self) {
        if let Some((listener, acceptor)) = self.state.listening.lock().unwrap().take() {
            // Unlike a close, this also ends the copy in a child that another test has forked and not yet started.
            socket2::SockRef::from(&listener).shutdown(Shutdown::Both).unwrap();
            acceptor.join().unwrap();
        }
        self.close_connections();
    }

    pub fn close_connections(&self) {
        for stream in self.state.connections.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn stall(&self, stalled: bool) {
        self.state.stalled.store(stalled, SeqCst);
    }

    pub fn connections_accepted(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        loop {
            reader.fill_buf()?;
            while self.stalled.load(SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            let (txnr, line) = if self.is_relp {
                relp_frame(&mut reader)?
            } else {
                (String::new(), until(&mut reader, b'\n')?)
            };
            let verdict = if txnr == "1" { Verdict::Accept } else { (self.script)(&line) };
            let reply = match verdict {
                Verdict::Accept if txnr == "1" => "200 OK\nrelp_version=0\ncommands=syslog",
                Verdict::Accept => {
                    self.lines.lock().unwrap().push(line);
                    "200 OK"
                }
                Verdict::Refuse => "500 not that one",
                Verdict::Ignore => continue,
                Verdict::Close => return Ok(()),
            };
            if self.is_relp {
                stream.write_all(format!("{txnr} rsp {} {reply}\n", reply.len()).as_bytes())?;
            }
        }
    }
}

fn until(reader: &mut impl BufRead, end: u8) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.read_until(end, &mut bytes)?;
    bytes.pop_if(|last| *last == end).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(String::from_utf8_lossy_owned(bytes))
}

fn relp_frame(reader: &mut impl BufRead) -> io::Result<(String, String)> {
    let (txnr, command) = (until(reader, b' ')?, until(reader, b' ')?);
    if command == "close" {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut data = vec![0; until(reader, b' ')?.parse::<usize>().unwrap() + 1];
    reader.read_exact(&mut data)?;
    assert_eq!(data.pop(), Some(b'\n'));
    Ok((txnr, String::from_utf8_lossy_owned(data)))
}

impl Receiver for Aggregator {
    fn lines(&self) -> Vec<String> {
        self.state.lines.lock().unwrap().clone()
    }
}

impl Drop for Aggregator {
    fn drop(&mut self) {
        self.stall(false);
        self.stop();
    }
}
