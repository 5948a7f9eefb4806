use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::Receiver;

#[derive(Debug, Clone)]
pub struct Request {
    pub target: String,
    /// Names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// Answers each request with the status line, and any headers, that its script gives.
pub struct HttpServer {
    pub port: u16,
    accepted: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    pub fn start(script: impl Fn(&Request) -> &'static str + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), accepted: Arc::default() };
        let (script, accepted) = (Arc::new(script), Arc::clone(&server.accepted));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (script, accepted) = (Arc::clone(&script), Arc::clone(&accepted));
                thread::spawn(move || {
                    let mut reader = BufReader::new(&stream);
                    while let Some(request) = read(&mut reader) {
                        let status = script(&request);
                        if status.starts_with('2') {
                            accepted.lock().unwrap().push(request);
                        }
                        let _ = (&stream)
                            .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes());
                    }
                });
            }
        });
        server
    }

    /// The requests that it answered with a 2xx.
    pub fn accepted(&self) -> Vec<Request> {
        self.accepted.lock().unwrap().clone()
    }
}

fn read(reader: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut head = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = head.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = head.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Request { target, headers, body: String::from_utf8_lossy_owned(body) })
}

impl Receiver for HttpServer {
    fn lines(&self) -> Vec<String> {
        self.accepted().iter().flat_map(|request| request.body.lines().map(String::from)).collect()
    }
}
