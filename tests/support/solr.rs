use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    free_port, last_lines,
    rabbit::{installed, server},
    wait_until,
};

/// A real Solr on loopback, with one core, `logs`, that has the default schema.
pub struct Solr {
    port: u16,
    child: Child,
    dir: TempDir,
}

impl Solr {
    pub fn start() -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut copy = Command::new("cp");
        copy.arg("-r").arg(installed("libexec/apache-solr/server/solr/configsets/_default"));
        assert!(copy.arg(dir.path().join("logs")).status().unwrap().success());
        fs::write(dir.path().join("logs/core.properties"), "").unwrap();
        let log = File::create(dir.path().join("output")).unwrap();
        let child = server("libexec/apache-solr/bin/solr")
            .args(["start", "-f", "--force", "-p", &port.to_string()])
            .env("SOLR_JAVA_HOME", installed("lib/jvm"))
            .env("SOLR_HOME", dir.path())
            .env("SOLR_LOGS_DIR", dir.path().join("server-logs"))
            .env("SOLR_PID_DIR", dir.path())
            .env("SOLR_JETTY_HOST", "127.0.0.1")
            .env("STOP_PORT", free_port().to_string())
            // Java 24 and later have none.
            .env("SOLR_SECURITY_MANAGER_ENABLED", "false")
            .env("GC_TUNE", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut solr = Self { port, child, dir };
        wait_until("Solr to start", || {
            assert!(solr.child.try_wait().unwrap().is_none(), "Solr ended");
            solr.try_post("admin/ping", &json!({})).is_ok_and(|answer| answer["status"] == "OK")
        });
        solr
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/solr/logs/update?format=solr", self.port)
    }

    #[track_caller]
    pub fn post(&self, handler: &str, body: &Value) -> Value {
        let answer = self.try_post(handler, body).unwrap();
        assert_eq!(answer["responseHeader"]["status"], 0, "{answer}");
        answer
    }

    #[track_caller]
    pub fn count(&self, query: &str) -> u64 {
        self.post("select", &json!({"query": query, "limit": 0}))["response"]["numFound"].as_u64().unwrap()
    }

    /// Waits for `count` documents to match, and gives them.
    #[track_caller]
    pub fn find(&self, query: &str, count: u64) -> Vec<Value> {
        wait_until(&format!("{count} documents for {query}"), || self.count(query) >= count);
        let mut answer = self.post("select", &json!({"query": query, "limit": count}));
        assert_eq!(answer["response"]["numFound"], count, "{query}");
        serde_json::from_value(answer["response"]["docs"].take()).unwrap()
    }

    fn try_post(&self, handler: &str, body: &Value) -> io::Result<Value> {
        let (mut stream, body, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port))?, body.to_string(), String::new());
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        stream
            .write_all(format!("POST /solr/logs/{handler} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes())?;
        stream.read_to_string(&mut answer)?;
        Ok(serde_json::from_str(answer.split_once("\r\n\r\n").unwrap_or_default().1)?)
    }
}

impl Drop for Solr {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("output")).unwrap_or_default();
            eprintln!("the end of Solr's log:\n{}", last_lines(&log, 6));
        }
    }
}
