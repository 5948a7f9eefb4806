//! What is measured: each scenario is a way in, a way out, and the peers that can do the same.

use std::time::Duration;

use crate::peers::Peer::{self, *};

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Tcp {
        connections: usize,
    },
    Udp,
    Unix,
    Relp,
    /// This many log files, written before the start.
    Files(usize),
    /// A queue that an earlier process filled while the destination was down.
    Backlog,
    Firehose {
        tls: bool,
    },
    Gateway,
    Rlp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Tcp {
        destinations: usize,
    },
    Tls,
    Udp,
    Relp {
        round_trip: Duration,
    },
    Http,
    /// `nozzle-sidecar tail` into a pipe.
    Tail,
    /// The SDK's `count` example, which sends nothing on.
    Count,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub from: Input,
    pub to: Output,
    /// A destination's YAML keys, or the arguments of `tail` or `count`.
    pub options: &'static str,
    /// Sending ends here, or earlier if time is up.
    pub most: u64,
    /// Messages a second; `None` is as fast as they are taken.
    pub pace: Option<u64>,
    /// The size of every message; `None` is a mix.
    pub size: Option<usize>,
    pub peers: &'static [Peer],
}

const TCP: Input = Input::Tcp { connections: 1 };
const WS: Input = Input::Firehose { tls: false };
const TO_TCP: Output = Output::Tcp { destinations: 1 };
const TO_RELP: Output = Output::Relp { round_trip: Duration::ZERO };

/// Rules that look at every message and drop none.
const FILTERS: &str =
    r#"keep: [{min_severity: info}], drop: [{app: nobody}, {pattern: 'health(check|z) \d+'}]"#;

fn path(name: &'static str, from: Input, to: Output) -> Scenario {
    Scenario { name, from, to, options: "", most: 100_000_000, pace: None, size: None, peers: &[] }
}

impl Scenario {
    /// At one message a second, CPU is a cost of time and not of messages.
    pub fn is_idle(&self) -> bool {
        self.pace == Some(1)
    }

    fn against(self, peers: &'static [Peer]) -> Self {
        Self { peers, ..self }
    }

    fn with(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    fn up_to(self, most: u64) -> Self {
        Self { most, ..self }
    }

    fn paced(self, per_second: u64) -> Self {
        Self { pace: Some(per_second), ..self }
    }

    fn sized(self, bytes: usize) -> Self {
        Self { size: Some(bytes), ..self }
    }
}

pub fn all() -> Vec<Scenario> {
    let far_relp = Output::Relp { round_trip: Duration::from_millis(50) };
    vec![
        path("tcp-to-tcp", TCP, TO_TCP).against(&[Rsyslog, SyslogNg, SyslogNgOnDisk]),
        path("tcp-to-tls", TCP, Output::Tls).against(&[Rsyslog]),
        path("tcp-to-relp", TCP, TO_RELP).against(&[Rsyslog]),
        path("tcp-to-udp", TCP, Output::Udp).up_to(600_000).against(&[Rsyslog, SyslogNg]),
        path("unix-to-tcp", Input::Unix, TO_TCP).against(&[Rsyslog]),
        path("instance-line", TCP, TO_TCP).with("format: syslog-release").against(&[RsyslogRelease]),
        path("paced-tcp", TCP, TO_TCP).paced(20_000).against(&[Rsyslog]),
        path("paced-udp", Input::Udp, TO_TCP).paced(20_000).against(&[Rsyslog]),
        path("firehose-to-json", WS, TO_TCP).with("format: json").against(&[NoaaToJson]),
        path("firehose-to-rfc5424", WS, TO_TCP).against(&[NoaaToSyslog]),
        path("sdk-ws", WS, Output::Count).up_to(1_000_000).against(&[Noaa]),
        path("sdk-wss", Input::Firehose { tls: true }, Output::Count).up_to(1_000_000).against(&[Noaa]),
        path("sdk-every-field", WS, Output::Count).with("--all").up_to(1_000_000).against(&[Noaa]),
        path("sdk-gateway", Input::Gateway, Output::Count).up_to(500_000).against(&[GoLoggregator]),
        path("idle", TCP, TO_TCP).paced(1).against(&[Rsyslog, SyslogNg]),
        path("size-60", TCP, TO_TCP).sized(60),
        path("size-60k", TCP, TO_TCP).sized(60_000),
        path("connections-100", Input::Tcp { connections: 100 }, TO_TCP),
        path("connections-1000", Input::Tcp { connections: 1000 }, TO_TCP),
        path("files-1", Input::Files(1), TO_TCP).up_to(2_000_000),
        path("files-500", Input::Files(500), TO_TCP).up_to(2_000_000),
        path("files-5000", Input::Files(5000), TO_TCP).up_to(2_000_000),
        path("filters", TCP, TO_TCP).with(FILTERS),
        path("format-raw", TCP, TO_TCP).with("format: raw"),
        path("format-rfc3164", TCP, TO_TCP).with("format: rfc3164"),
        path("format-job-index", TCP, TO_TCP).with("format: job-index"),
        path("format-json", TCP, TO_TCP).with("format: json"),
        path("format-text", TCP, TO_TCP).with("format: text"),
        path("format-firehose-to-syslog", WS, TO_TCP).with("format: firehose-to-syslog"),
        path("three-destinations", TCP, Output::Tcp { destinations: 3 }),
        path("grpc-to-json", Input::Rlp, TO_TCP).with("format: json"),
        path("http-batch", TCP, Output::Http),
        path("relp-in", Input::Relp, TO_TCP),
        path("relp-50ms", TCP, far_relp).up_to(1_000_000),
        path("gateway-to-json", Input::Gateway, TO_TCP).with("format: json"),
        path("tail-text", WS, Output::Tail).with("--format=text"),
        path("tail-json", WS, Output::Tail).with("--format=json"),
        path("backlog-100m", Input::Backlog, TO_TCP).up_to(380_000),
        path("backlog-1g", Input::Backlog, TO_TCP).up_to(3_800_000),
    ]
}
