//! A program under measurement.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{time::clock_getcpuclockid, unistd::Pid};

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, dir: &Path) -> Result<Self> {
        let log = dir.join("stderr");
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot run {:?}", command.get_program()))?, log })
    }

    pub fn stdout(&mut self) -> Result<ChildStdout> {
        self.child.stdout.take().context("standard output is taken")
    }

    /// User and system time of all its threads. It can still be read after the exit.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.child.id() as i32))?.now()?.into())
    }

    /// The most resident memory that it has had; `None` once it has exited.
    pub fn peak_mib(&self) -> Option<f64> {
        self.memory("VmHWM:")
    }

    /// The resident memory that is not a cached file, such as its code.
    pub fn private_mib(&self) -> Option<f64> {
        self.memory("RssAnon:")
    }

    fn memory(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        Some(status.split_once(field)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn succeed(mut self) -> Result<()> {
        ensure!(self.child.wait()?.success(), "it failed:\n{}", self.log());
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
