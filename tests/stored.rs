//! Data directories that released versions wrote. They are never regenerated: a new format gets a folder of its own.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use crate::support::*;

/// `0.1.0` was stopped with its destination `logs` down. Of 0 to 4, it had set 2 aside and delivered the rest.
/// It holds syslog 5 to 9, the log file's lines 10 to 14, envelopes 15 (V1) and 16 (V2),
/// and one short-lived counter.
#[test]
fn a_queue_and_offsets_from_0_1_0_open_whole() {
    let (dir, aggregator) = (tempfile::tempdir().unwrap(), Aggregator::tcp());
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored/0.1.0/.");
    Said::of(Command::new("cp").arg("-r").arg(stored).arg(dir.path())).success();
    let (offsets, log) =
        (dir.path().join("data/file-offsets.json"), dir.path().join("log/router/access.log"));
    // The offsets name the log by its path and its inode.
    let moved = fs::read_to_string(&offsets).unwrap().replace("/srv", dir.path().to_str().unwrap());
    fs::write(offsets, moved.replace(",852502]", &format!(",{}]", log.metadata().unwrap().ino()))).unwrap();
    fs::write(&log, fs::read_to_string(&log).unwrap() + "seq=17\n").unwrap();
    fs::write(dir.path().join("settings.yml"), "queue: {short_lived: {expire_after: 1s}}").unwrap();

    let args = format!(
        "--config {{dir}}/settings.yml --from file://{{dir}}/log/*/*.log --to {}?name=logs",
        aggregator.url()
    );
    let mut sidecar = Sidecar::start_in(dir, &args, &[]);
    aggregator.expect(5..18);
    assert_eq!(aggregator.wait_for_line("seq=5"), message(5));
    assert_has(&aggregator.wait_for_line("seq=10"), &[" router "]);
    assert_has(&aggregator.wait_for_line("seq=16"), &[r#"app_name="shop""#]);
    assert_has(&sidecar.control("set-aside list").success(), &[&message(2)]);
    let totals = &sidecar.stop()[0];
    let counts = ["received", "delivered", "dropped.set_aside", "dropped.expired"].map(|name| totals[name]);
    assert_eq!(counts, [19, 17, 1, 1]);
}
