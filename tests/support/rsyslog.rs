use std::{
    fs,
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Receiver, free_port, wait_until};

/// A real rsyslog that stores what it receives, with no queue of its own: what it has read is in the file.
pub struct Rsyslog {
    pub port: u16,
    child: Child,
    /// Listens once every input does: modules start in the order of loading, and its module is the last.
    ready_port: u16,
    dir: TempDir,
}

impl Rsyslog {
    /// `transport` is `tcp`, `udp` or `relp`.
    pub fn receiving(transport: &str) -> Self {
        let extra = if transport == "udp" { r#"rcvbufSize="8m""# } else { "" };
        Self::with(&format!(
            r#"input(type="im{transport}" address="127.0.0.1" port="{{port}}" ruleset="store" {extra})"#
        ))
    }

    /// In `rules`, `{port}` is a free port and `{dir}` its directory. The ruleset `store` keeps messages.
    pub fn with(rules: &str) -> Self {
        let (dir, port, ready_port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        let config = format!(
            r#"global(processInternalMessages="on" net.enableDNS="off" workDirectory="{{dir}}" maxMessageSize="300k")
            module(load="imtcp") module(load="imudp") module(load="imrelp" tls.tlslib="openssl")
            main_queue(queue.type="Direct")
            template(name="raw" type="string" string="%rawmsg%\n")
            ruleset(name="store") {{ action(type="omfile" file="{{dir}}/received" template="raw") }}
            action(type="omfile" file="{{dir}}/own.log")
            {rules}
            module(load="imptcp") input(type="imptcp" address="127.0.0.1" port="{ready_port}")
            "#
        );
        let config =
            config.replace("{dir}", dir.path().to_str().unwrap()).replace("{port}", &port.to_string());
        fs::write(dir.path().join("rsyslog.conf"), config).unwrap();
        let rsyslog = Self { port, child: spawn(&dir), ready_port, dir };
        rsyslog.wait_for_start();
        rsyslog
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn freeze(&self) {
        super::signal(&self.child, Signal::SIGSTOP);
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn stop(&mut self) {
        super::signal(&self.child, Signal::SIGTERM);
        self.child.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.child = spawn(&self.dir);
        self.wait_for_start();
    }

    fn wait_for_start(&self) {
        wait_until("rsyslog to start", || TcpStream::connect(("127.0.0.1", self.ready_port)).is_ok());
    }
}

fn spawn(dir: &TempDir) -> Child {
    let mut command = Command::new("rsyslogd");
    command
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .args(["-n", "-iNONE", "-f"])
        .arg(dir.path().join("rsyslog.conf"));
    command
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("rsyslogd is missing: install rsyslog and rsyslog-relp")
}

impl Receiver for Rsyslog {
    fn lines(&self) -> Vec<String> {
        let bytes = fs::read(self.path("received")).unwrap_or_default();
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        String::from_utf8_lossy(&bytes[..whole]).lines().map(String::from).collect()
    }
}

impl Drop for Rsyslog {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("rsyslog's log:\n{}", fs::read_to_string(self.path("own.log")).unwrap_or_default());
        }
    }
}
