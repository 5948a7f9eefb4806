//! The programs that users have today, each set up to be as fast as we know how, except `RsyslogRelease`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use clap::Args;

use crate::{
    scenarios::{Input, Output},
    trial::Wiring,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Rsyslog,
    /// With the queue and the template that Cloud Foundry's syslog-release gives it.
    RsyslogRelease,
    SyslogNg,
    SyslogNgOnDisk,
    Noaa,
    NoaaToJson,
    NoaaToSyslog,
    GoLoggregator,
}

/// The Go clients read their token from `FIREHOSE_TOKEN`, and the path of a CA from `FIREHOSE_CA`.
#[derive(Args)]
pub struct Programs {
    #[arg(long, value_name = "PATH", default_value = "/usr/sbin/rsyslogd")]
    rsyslog: PathBuf,
    #[arg(long, value_name = "PATH", default_value = "/opt/nozzle-peers/syslog-ng/syslog-ng")]
    syslog_ng: PathBuf,
    /// Run as `PATH URL N`, it reads N envelopes with noaa and exits
    #[arg(long, value_name = "PATH")]
    noaa: Option<PathBuf>,
    /// Run as `PATH URL HOST:PORT json|rfc5424`, it writes each envelope from noaa there as a line
    #[arg(long, value_name = "PATH")]
    noaa_writer: Option<PathBuf>,
    /// Run as `PATH URL N`, it reads N envelopes with go-loggregator's gateway client and exits
    #[arg(long, value_name = "PATH")]
    go_loggregator: Option<PathBuf>,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rsyslog => "rsyslog, tuned",
            Self::RsyslogRelease => "rsyslog, syslog-release",
            Self::SyslogNg => "syslog-ng",
            Self::SyslogNgOnDisk => "syslog-ng, disk buffer",
            Self::Noaa => "noaa",
            Self::NoaaToJson => "noaa, encoding/json",
            Self::NoaaToSyslog => "noaa, own writer",
            Self::GoLoggregator => "go-loggregator",
        }
    }

    /// `None` if it is not installed.
    pub fn program(self, programs: &Programs) -> Option<&Path> {
        let path = match self {
            Self::Rsyslog | Self::RsyslogRelease => Some(&programs.rsyslog),
            Self::SyslogNg | Self::SyslogNgOnDisk => Some(&programs.syslog_ng),
            Self::Noaa => programs.noaa.as_ref(),
            Self::NoaaToJson | Self::NoaaToSyslog => programs.noaa_writer.as_ref(),
            Self::GoLoggregator => programs.go_loggregator.as_ref(),
        };
        path.filter(|path| path.exists()).map(PathBuf::as_path)
    }

    pub fn command(self, program: &Path, wiring: &Wiring) -> Result<Command> {
        let (mut command, config) = (Command::new(program), wiring.dir.join("peer.conf"));
        match self {
            Self::Rsyslog | Self::RsyslogRelease => {
                fs::write(&config, rsyslog(wiring, self == Self::RsyslogRelease))?;
                command.args(["-n", "-iNONE", "-f"]).arg(config)
            }
            Self::SyslogNg | Self::SyslogNgOnDisk => {
                fs::write(&config, syslog_ng(wiring, self == Self::SyslogNgOnDisk))?;
                for flag in ["--pidfile", "--persist-file", "--control"] {
                    command.arg(flag).arg(wiring.dir.join(&flag[2..]));
                }
                command.args(["--foreground", "--no-caps", "--cfgfile"]).arg(config)
            }
            Self::Noaa | Self::GoLoggregator => {
                command.arg(&wiring.url).arg(wiring.scenario.most.to_string())
            }
            Self::NoaaToJson | Self::NoaaToSyslog => {
                let format = if self == Self::NoaaToJson { "json" } else { "rfc5424" };
                command.args([&wiring.url, &format!("127.0.0.1:{}", wiring.sinks[0]), format])
            }
        };
        // Go's clients cost the least CPU on one thread.
        command.env("GOMAXPROCS", "1");
        Ok(command)
    }
}

/// One queue in memory, emptied in large batches straight into the action; messages pass unchanged.
const TUNED: &str = r#"
template(name="line" type="string" string="%rawmsg%")
ruleset(name="relay" queue.type="FixedArray" queue.size="100000" queue.dequeueBatchSize="16384"
        queue.workerThreads="1") {
  action({action})
}"#;

const RELEASE: &str = r#"
template(name="line" type="string" string="<%pri%>1 %timestamp:::date-rfc3339% 10.0.16.7 %app-name% %procid% %msgid% [instance@47450 director=\"%$.director%\" deployment=\"%$.deployment%\" group=\"%$.group%\" az=\"%$.az%\" id=\"%$.id%\"]%msg:::sp-if-no-1st-sp%%msg%")
ruleset(name="relay") {
  set $.director = "bosh"; set $.deployment = "cf"; set $.group = "diego-cell"; set $.az = "z1";
  set $.id = "4f0c9a1e-77b2-4b7a-9c3f-0d5e8a6b21c4";
  action({action} queue.type="LinkedList" queue.size="100000" queue.dequeueBatchSize="16"
         queue.filename="spool" queue.maxDiskSpace="128m" queue.checkpointInterval="100"
         queue.lowWatermark="2000" queue.highWatermark="80000" queue.discardMark="97500"
         queue.discardSeverity="0" queue.timeoutEnqueue="0" queue.saveOnShutdown="on")
}"#;

fn rsyslog(Wiring { scenario, dir, port, sinks, .. }: &Wiring, is_release: bool) -> String {
    let (dir, listen) = (dir.display(), format!(r#"address="127.0.0.1" port="{port}""#));
    let (module, parameters, listen) = match scenario.from {
        Input::Unix => ("imuxsock", r#"SysSock.Use="off""#, format!(r#"socket="{dir}/in.sock""#)),
        Input::Udp => ("imudp", "", listen),
        _ if is_release => ("imtcp", "", listen),
        _ => ("imptcp", r#"threads="1""#, listen),
    };
    let (needs, transport) = match scenario.to {
        Output::Relp { .. } => (r#"module(load="omrelp")"#, r#"type="omrelp" windowSize="8192""#),
        Output::Udp => ("", r#"type="omfwd" protocol="udp""#),
        Output::Tls => (
            "",
            r#"type="omfwd" protocol="tcp" streamDriver="ossl" streamDriverMode="1"
               streamDriverAuthMode="x509/name" streamDriverPermittedPeers="localhost""#,
        ),
        _ => ("", r#"type="omfwd" protocol="tcp""#),
    };
    let action = format!(
        r#"{transport} target="127.0.0.1" port="{}" template="line" action.resumeRetryCount="-1""#,
        sinks[0]
    );
    let rules = if is_release { RELEASE } else { TUNED }.replace("{action}", &action);
    format!(
        r#"global(workDirectory="{dir}" net.enableDNS="off" processInternalMessages="on"
                  defaultNetstreamDriverCAFile="{dir}/ca.pem")
        module(load="{module}" {parameters}) {needs}
        input(type="{module}" {listen} ruleset="relay")
        action(type="omfile" file="{dir}/own.log")
        {rules}"#
    )
}

/// One thread and no parsing, which is its cheapest. Flow control keeps it from dropping.
fn syslog_ng(Wiring { scenario, dir, port, sinks, .. }: &Wiring, on_disk: bool) -> String {
    let (transport, sink) = (if scenario.to == Output::Udp { "udp" } else { "tcp" }, sinks[0]);
    let buffer = format!(r#"disk-buffer(reliable(yes) disk-buf-size(1073741824) dir("{}"))"#, dir.display());
    let buffer = if on_disk { &buffer[..] } else { "" };
    format!(
        r#"@version: 3.38
        options {{ threaded(no); use-dns(no); dns-cache(no); keep-hostname(yes);
                   flush-lines(1000); log-fifo-size(100000); }};
        log {{
          source {{ network(ip("127.0.0.1") port({port}) max-connections(1) flags(no-parse)
                            log-fetch-limit(1000) log-iw-size(2000)); }};
          destination {{ network("127.0.0.1" port({sink}) transport("{transport}") template("$MSG\n") {buffer}); }};
          flags(flow-control);
        }};"#
    )
}
