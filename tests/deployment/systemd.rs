use nozzle_sdk::testing::Platform;

use super::*;
use crate::support::*;

/// What `check` makes of the settings.
fn described(settings: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, settings).unwrap();
    let login =
        [("FIREHOSE_CLIENT_ID", Platform::CLIENT_ID), ("FIREHOSE_CLIENT_SECRET", Platform::CLIENT_SECRET)];
    Said::of(command().args(["check", "--config"]).arg(file.path()).envs(login)).success()
}

#[test]
fn the_sample_settings_read_every_socket_of_the_unit() {
    let (unit, sources) =
        (sample("systemd/nozzle-sidecar.socket"), described(&sample("systemd/settings.yml")));
    let url = |line: &str| match line.split_once('=')? {
        ("ListenDatagram", path) if path.starts_with('/') => Some(format!("unix://{path}")),
        ("ListenDatagram", address) => Some(format!("udp://{address}")),
        ("ListenStream", address) => Some(format!("tcp://{address}")),
        _ => None,
    };
    assert_eq!(unit.lines().filter_map(url).inspect(|url| assert_has(&sources, &[url])).count(), 3);
}

#[test]
fn the_sample_settings_load_with_every_option_uncommented() {
    let settings = sample("systemd/settings.yml");
    let uncommented = settings.lines().filter(|line| !line.trim_start().starts_with("# "));
    let uncommented: String = uncommented.map(|line| line.replacen('#', "", 1) + "\n").collect();
    assert_has(&described(&uncommented), &["/var/log/apps", "api.sys", "spare", "9514", "alertmanager"]);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units_and_finds_the_service_confined() {
    let dir = tempfile::tempdir().unwrap();
    let binary = [("/usr/bin/nozzle-sidecar", env!("CARGO_BIN_EXE_nozzle-sidecar"))];
    let [service, socket] =
        ["service", "socket"].map(|kind| dir.path().join(format!("nozzle-sidecar.{kind}")));
    fs::write(&service, filled("systemd/nozzle-sidecar.service", &binary)).unwrap();
    fs::write(&socket, sample("systemd/nozzle-sidecar.socket")).unwrap();
    let verdict =
        Said::of(Command::new("systemd-analyze").args(["verify", "--man=no"]).args([&service, &socket]));
    // An unknown key is only a warning.
    assert!(verdict.code == Some(0) && !verdict.stderr.contains("nozzle-sidecar"), "{verdict:?}");
    // An exposure of at most 2.0, on its scale to 10.
    let security = ["security", "--offline=yes", "--threshold=20"];
    Said::of(Command::new("systemd-analyze").args(security).arg(service)).success();
}
