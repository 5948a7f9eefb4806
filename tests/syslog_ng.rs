//! Against real syslog-ng.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::support::*;

/// Where `.ci/install-peers` puts it.
const PROGRAM: &str = "/opt/nozzle-peers/syslog-ng/syslog-ng";

struct SyslogNg {
    child: Child,
    dir: TempDir,
    port: u16,
}

impl SyslogNg {
    /// Stores each message's program and text. In `source`, `{address}` is where it listens.
    fn receiving(source: &str) -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let source =
            source.replace("{address}", &format!(r#"ip("127.0.0.1") port({port}) transport("tcp")"#));
        let config = format!(
            r#"@version: 3.38
            options {{ use-dns(no); dns-cache(no); }};
            log {{ source {{ {source}; }}; destination {{ file("{}" template("$PROGRAM|$MSG\n")); }}; flags(flow-control); }};
            "#,
            dir.path().join("received").display()
        );
        fs::write(dir.path().join("conf"), config).unwrap();
        let mut command = Command::new(PROGRAM);
        for (flag, name) in [("-f", "conf"), ("-p", "pid"), ("-R", "persist"), ("-c", "control")] {
            command.arg(flag).arg(dir.path().join(name));
        }
        let child = command.args(["-F", "--no-caps"]).stdin(Stdio::null()).spawn();
        let running = Self { child: child.expect("syslog-ng is missing: run .ci/install-peers"), dir, port };
        wait_until("syslog-ng to start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        running
    }
}

impl Receiver for SyslogNg {
    fn lines(&self) -> Vec<String> {
        let text = fs::read_to_string(self.dir.path().join("received")).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
    }
}

impl Drop for SyslogNg {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs syslog-ng"]
fn syslog_ng_receives_both_framings() {
    for (scheme, source, trace) in [
        (
            "tcp",
            "network({address} flags(syslog-protocol))",
            &["app|é#012second#015#000<0>1 - - forged - - - x"][..],
        ),
        ("syslog", "syslog({address})", &["app|é", "second\r\0<0>1 - - forged - - - x"]),
    ] {
        let (port, receiver) = (free_port(), SyslogNg::receiving(source));
        let mut sidecar = Sidecar::start(&format!(
            "--from tcp://127.0.0.1:{port} --to {scheme}://127.0.0.1:{}",
            receiver.port
        ));
        // With LF framing, syslog-ng also ends a message at a NUL.
        let two_lines = "<14>1 - - app - - - é\nsecond\r\0<0>1 - - forged - - - x";
        connect(port)
            .write_all(format!("{} {two_lines}{}", two_lines.len(), lines(0..10_000)).as_bytes())
            .unwrap();
        receiver.expect(0..10_000);
        let received = receiver.lines();
        assert_eq!(received[..trace.len()], *trace);
        assert_eq!(received[trace.len()], "rep|a line of the usual length, seq=0");
        assert_eq!(sidecar.stop()[0]["resent"], 0);
    }
}
