//! The job on a make-believe VM: namespaces in which `/var/vcap`, `/etc/rsyslog.d` and port 514 are the test's own.

use std::{net::UdpSocket, thread};

use nix::{
    sched::{CloneFlags, unshare},
    sys::signal::Signal,
};

use super::*;
use crate::support::*;

const JOB: &str = "/var/vcap/jobs/nozzle-sidecar";
const LOG: &str = "/var/vcap/sys/log/gorouter/access.log";
const RESTARTS: &str = "/var/restarts";

/// Namespaces belong to a thread and what it starts, so the test gets a thread to itself.
fn on_a_vm(test: fn()) {
    let disk = tempfile::tempdir().unwrap();
    let vm = || {
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).expect("namespaces need root");
        let stemcell = format!(
            r#"mount --make-rprivate /
            ip link set lo up
            mkdir -p rsyslog.d var/bin
            install -D "$1" var/vcap/packages/nozzle-sidecar/bin/nozzle-sidecar
            printf '#!/bin/sh\necho "$@" >>{RESTARTS}' >var/bin/service && chmod +x var/bin/service
            echo 'module(load="omrelp") include(file="/etc/rsyslog.d/*.conf")' >rsyslog.conf
            mount --bind rsyslog.d /etc/rsyslog.d
            mount --bind rsyslog.conf /etc/rsyslog.conf
            mount --bind var /var
            install -d -m 700 -o nobody /var/vcap/data/nozzle-sidecar
            install -D -m 600 /dev/null {LOG}"#
        );
        let binary = env!("CARGO_BIN_EXE_nozzle-sidecar");
        Said::of(Command::new("sh").args(["-ec", &stemcell, "sh", binary]).current_dir(&disk)).success();
        test();
    };
    thread::scope(|scope| drop(scope.spawn(vm)));
}

/// Renders the job with the sample runtime config, so changed, and runs its pre-start.
fn prepare(port: u16, changes: &[(&str, &str)]) -> Said {
    let variables = [("((syslog_address))", "127.0.0.1"), ("((syslog_port))", &*port.to_string())];
    let mut ruby = Command::new("ruby");
    ruby.args(["tests/deployment/render.rb", "examples/bosh/jobs/nozzle-sidecar"].map(repository));
    Said::of(ruby.args([&filled("bosh/runtime-config.yml", &[&variables, changes].concat()), JOB])).success();
    Said::of(Command::new(format!("{JOB}/bin/pre-start")).env("PATH", "/var/bin:/usr/sbin:/usr/bin:/bin"))
}

/// As bpm does: the command of `bpm.yml`, as a user with only the capabilities listed there.
fn start() -> KillOnDrop {
    let process = &yaml(&fs::read_to_string(format!("{JOB}/config/bpm.yml")).unwrap())["processes"][0];
    assert!(Path::new(LOG).starts_with(text(&process["unsafe"]["unrestricted_volumes"][0]["path"])));
    let capabilities: Vec<_> =
        items(&process["capabilities"]).map(|name| format!("+{}", text(name))).collect();
    let capabilities = capabilities.join(",").to_lowercase();
    let mut setpriv = Command::new("setpriv");
    setpriv.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
    setpriv.args(["--inh-caps", &capabilities, "--ambient-caps", &capabilities]);
    setpriv.arg(text(&process["executable"])).args(items(&process["args"]).map(text));
    let sidecar = KillOnDrop(setpriv.stderr(fs::File::create("/var/own.log").unwrap()).spawn().unwrap());
    wait_until("the start", || own_log().contains("started") || own_log().contains("error"));
    assert!(!own_log().contains("error") && !own_log().contains("cannot"), "{}", own_log());
    sidecar
}

fn own_log() -> String {
    fs::read_to_string("/var/own.log").unwrap()
}

fn send_udp(text: &str) {
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(text.as_bytes(), "127.0.0.1:514").unwrap();
}

#[test]
#[ignore = "needs root, Ruby and rsyslog"]
fn the_job_forwards_files_udp_and_what_rsyslog_took_during_an_update() {
    on_a_vm(|| {
        let aggregator = Rsyslog::receiving("tcp");
        prepare(aggregator.port, &[]).success();
        let rsyslog = Rsyslog::with(
            r#"module(load="imuxsock" sysSock.name="{dir}/log") module(load="omrelp")
            include(file="/etc/rsyslog.d/*.conf")"#,
        );
        let logger = |text: &str| {
            Said::of(Command::new("logger").args(["-t", "sshd", text, "-u"]).arg(rsyslog.path("log")))
                .success()
        };
        fs::write(LOG, "before the start\n").unwrap();
        let mut sidecar = start();
        logger("from /dev/log");
        send_udp("<14>Mar  4 05:06:07 uaa: over UDP");
        let instance =
            r#"[instance@47450 director="" deployment="cf" group="router" az="z1" id="aaaa-bbbb"]"#;
        for (app, text) in [("gorouter", "before the start"), ("sshd", "from /dev/log"), ("uaa", "over UDP")]
        {
            let line = aggregator.wait_for_line(text);
            let is_whole = line.ends_with(&format!("{instance} {text}"));
            assert!(is_whole && line.contains(&format!(" 192.0.2.7 {app} ")), "{line}");
        }

        signal(&sidecar.0, Signal::SIGTERM);
        assert!(sidecar.0.wait().unwrap().success());
        logger("during the update");
        prepare(aggregator.port, &[]).success();
        let _sidecar = start();
        aggregator.wait_for_line("during the update");
        assert_eq!(fs::read_to_string(RESTARTS).unwrap(), "rsyslog restart\n");
    });
}

#[test]
#[ignore = "needs root, Ruby and rsyslog"]
fn the_job_takes_the_older_properties_and_its_own_and_refuses_a_mistake() {
    on_a_vm(|| {
        let (aggregator, second) = (Rsyslog::receiving("relp"), Aggregator::tcp());
        let refused = prepare(aggregator.port, &[("transport: tcp", "transport: smoke")]);
        assert!(refused.code == Some(2) && refused.stderr.contains("transport"), "{refused:?}");
        assert!(!Path::new(RESTARTS).exists());

        let own = format!("nozzle_sidecar: {{settings: {{destinations: ['{}']}}}}", second.url());
        let older = format!("{own}\n          syslog_daemon_config:");
        prepare(aggregator.port, &[("syslog:", &older), ("transport: tcp", "transport: relp")]).success();
        let _sidecar = start();
        send_udp("<14>Mar  4 05:06:07 vcap.uaa: hello");
        assert_has(&aggregator.wait_for_line("hello"), &[" 192.0.2.7 vcap.uaa [job=router index=3] "]);
        second.wait_for_line("hello");
    });
}
