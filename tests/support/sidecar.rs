use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, Stdio},
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Receiver, wait_until};

/// The binary, with none of the caller's credentials.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nozzle-sidecar"));
    command.env_clear();
    command
}

/// What came of a command.
#[derive(Debug)]
pub struct Said {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Said {
    pub fn of(command: &mut Command) -> Self {
        let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Checks for exit status 1, with `cause` on stderr.
    #[track_caller]
    pub fn failure(self, cause: &str) -> String {
        assert!(self.code == Some(1) && self.stderr.contains(cause), "{self:?}");
        self.stdout
    }
}

/// A running `nozzle-sidecar run`. In its arguments, `{dir}` is a directory that outlives restarts.
pub struct Sidecar {
    pub child: Child,
    pub args: Vec<String>,
    env: Vec<(String, String)>,
    dir: TempDir,
}

/// One destination's ledger, from the log of a stop.
#[derive(Debug)]
pub struct Totals(BTreeMap<String, u64>);

impl std::ops::Index<&str> for Totals {
    type Output = u64;

    fn index(&self, name: &str) -> &u64 {
        self.0.get(name).unwrap_or(&0)
    }
}

fn spawn(dir: &Path, args: &[String], env: &[(String, String)]) -> Child {
    command()
        .args(["run", "--data-dir"])
        .arg(dir.join("data"))
        .args(args.iter().map(|arg| arg.replace("{dir}", dir.to_str().unwrap())))
        .envs(env.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(File::options().create(true).append(true).open(dir.join("stdout")).unwrap())
        .stderr(File::create(dir.join("stderr")).unwrap())
        .spawn()
        .unwrap()
}

impl Sidecar {
    /// `args` is split at spaces.
    #[track_caller]
    pub fn start(args: &str) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), args, &[])
    }

    #[track_caller]
    pub fn start_in(dir: TempDir, args: &str, env: &[(&str, &str)]) -> Self {
        let args: Vec<String> = args.split_whitespace().map(String::from).collect();
        let env: Vec<_> = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut sidecar = Self { child: spawn(dir.path(), &args, &env), args, env, dir };
        sidecar.wait_for_start();
        sidecar
    }

    /// Starts again, after `stop` or `kill`, with a new log.
    #[track_caller]
    pub fn restart(&mut self) {
        self.child = spawn(self.dir.path(), &self.args, &self.env);
        self.wait_for_start();
    }

    #[track_caller]
    fn wait_for_start(&mut self) {
        wait_until("the sidecar to start", || {
            self.child.try_wait().unwrap().is_some() || self.log().contains("started")
        });
        assert!(self.log().contains("started"), "the sidecar did not start");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_until(&format!("`{text}` in the log"), || self.log().contains(text));
        self.log().lines().find(|line| line.contains(text)).unwrap().to_owned()
    }

    /// Runs a control command on its data directory.
    pub fn control(&self, args: &str) -> Said {
        Said::of(command().args(args.split(' ')).arg("--data-dir").arg(self.path("data")))
    }

    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        self.control("status --json").success().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        super::signal(&self.child, signal);
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn stop(&mut self) -> Vec<Totals> {
        self.signal(Signal::SIGTERM);
        self.finish()
    }

    /// Waits for exit status 0, and checks that each destination's ledger adds up.
    #[track_caller]
    pub fn finish(&mut self) -> Vec<Totals> {
        wait_until("the sidecar to exit", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
        let count = |word: &str| {
            word.split_once('=').and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)))
        };
        let totals = |line: &str| Totals(line.split(' ').filter_map(count).collect());
        let ledger: Vec<_> =
            self.log().lines().filter(|line| line.contains(": received=")).map(totals).collect();
        for t in &ledger {
            assert_eq!(t["received"], t["delivered"] + t["queued"] + t["filtered"] + t["dropped"], "{t:?}");
        }
        ledger
    }

    pub fn peak_memory_mib(&self) -> u64 {
        self.memory_kib("VmHWM") / 1024
    }

    /// A figure of `/proc/PID/status`.
    pub fn memory_kib(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once(&format!("{name}:")).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// The queue's segment files, oldest first.
    pub fn segments(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("data/queue")).unwrap().map(|entry| entry.unwrap().path());
        let mut segments: Vec<_> =
            files.filter(|path| path.extension().is_some_and(|end| end == "segment")).collect();
        segments.sort();
        segments
    }
}

/// What it wrote to stdout.
impl Receiver for Sidecar {
    fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(&fs::read(self.path("stdout")).unwrap()).lines().map(String::from).collect()
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the sidecar's log:\n{}", self.log());
        }
    }
}
