//! Log files as the source.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    process::Command,
};

use crate::support::*;

fn append(path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    File::options().create(true).append(true).open(path).unwrap().write_all(text.as_ref()).unwrap();
}

fn numbered(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|number| format!("GET /index.html 200 seq={number}\n")).collect()
}

fn tailing(options: &str, to: &str) -> Sidecar {
    Sidecar::start(&format!("--from file://{{dir}}/log/**/*.log{options} --to {to}"))
}

#[test]
fn a_busy_log_loses_nothing_to_either_kind_of_rotation() {
    for copies in [false, true] {
        let mut sidecar = tailing("", "stdout");
        let log = sidecar.path("log/router/access.log");
        for number in paced(0..3000, 1000) {
            append(&log, numbered([number]));
            let rotated = log.with_extension(format!("log.{number}"));
            match (number % 500, copies) {
                (250, false) => fs::rename(&log, rotated).unwrap(),
                (250, true) => {
                    // A truncation shows only in a file of which something has been read.
                    sidecar.wait_for(number - 250..number - 249);
                    fs::copy(&log, rotated).unwrap();
                    File::create(&log).unwrap();
                }
                _ => {}
            }
        }
        sidecar.expect(0..3000);
        sidecar.stop();
        assert!(!sidecar.log().contains("WARN"));
        assert_eq!(sidecar.log().contains("truncations=6 "), copies);
    }
}

#[test]
fn a_stop_repeats_nothing_and_a_rotation_meanwhile_loses_nothing() {
    let mut sidecar = tailing("", "stdout");
    let log = sidecar.path("log/uaa/uaa.log");
    append(&log, numbered(0..100));
    sidecar.expect(0..100);
    sidecar.stop();
    append(&log, numbered(100..200));
    fs::rename(&log, log.with_extension("log.1")).unwrap();
    append(&log, numbered(200..300));
    sidecar.restart();
    sidecar.expect(0..300);
}

#[test]
fn a_full_queue_pauses_the_reading_and_a_kill_loses_nothing() {
    let aggregator = Aggregator::scripted("relp", |_| Verdict::Accept);
    aggregator.stop();
    let mut sidecar = tailing("", &format!("{} --queue-size 1m", aggregator.url()));
    append(sidecar.path("log/a/a.log"), numbered(0..60_000));
    let queued =
        |sidecar: &Sidecar| sidecar.segments().iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    wait_until("the queue to fill", || queued(&sidecar) > 700_000);
    assert!((1..60_000).contains(&sidecar.stop()[0]["queued"]));
    sidecar.restart();
    aggregator.start();
    aggregator.wait_for(0..30_000);
    sidecar.kill();
    sidecar.restart();
    aggregator.wait_for(0..60_000);
    assert_eq!(sidecar.stop()[0]["dropped"], 0);
}

#[test]
fn lines_arrive_whole_up_to_the_limit_and_are_cut_past_it() {
    let dir = tempfile::tempdir().unwrap();
    append(dir.path().join("settings.yml"), "max_message_size: 64k\nsources: file://./log/*/*.log\n");
    let whole = [format!("{{\"a\":\"{}\"}}", "j".repeat(6000)), "k".repeat(60_000)];
    append(
        dir.path().join("log/a/a.log"),
        format!("{}\r\n{}\nx{}\n", whole[0], whole[1], "é".repeat(35_000)),
    );
    append(dir.path().join("log/a/a.log"), b"caf\xe9 seq=0\n");
    let mut sidecar = Sidecar::start_in(dir, "--config {dir}/settings.yml --to stdout?format=raw", &[]);
    sidecar.wait_for(0..1);
    assert_eq!(sidecar.lines()[..2], whole);
    assert_eq!(sidecar.lines()[2..], [format!("x{}", "é".repeat(32_767)), "caf\u{fffd} seq=0".into()]);
    sidecar.stop();
    assert!(sidecar.log().contains("cut=1 "));
}

#[test]
fn a_stack_trace_is_one_message_named_after_its_directory() {
    let sidecar = tailing(r"?join=^(\s|Caused)", "stdout?format=json");
    append(sidecar.path("log/uaa/audit/a.log"), "boom\n\tat a\nCaused by: b\nfine\n");
    sidecar.wait_for_line("fine");
    let first: serde_json::Value = serde_json::from_str(&sidecar.lines()[0]).unwrap();
    assert_eq!(
        (&first["app"], &first["message"]),
        (&"uaa/audit".into(), &"boom\n\tat a\nCaused by: b".into())
    );
}

#[test]
fn five_thousand_files_need_few_descriptors_and_deleted_ones_are_released() {
    struct Output(std::process::Child, std::path::PathBuf);
    impl Receiver for Output {
        fn lines(&self) -> Vec<String> {
            fs::read_to_string(&self.1)
                .unwrap()
                .split_inclusive('\n')
                .filter(|l| l.ends_with('\n'))
                .map(Into::into)
                .collect()
        }
    }
    impl Drop for Output {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
    let dir = tempfile::tempdir().unwrap();
    let write = |first: u64| {
        (0..5000)
            .for_each(|n| append(dir.path().join(format!("log/{}/{n}.log", n % 50)), numbered([first + n])))
    };
    write(0);
    let child = Command::new("/bin/sh")
        .args(["-c", "ulimit -n 64 && exec \"$0\" run --data-dir data --from 'file://./log/*/*.log' --to stdout >>out 2>err"])
        .arg(command().get_program())
        .current_dir(dir.path())
        .spawn();
    append(dir.path().join("out"), "");
    let sidecar = Output(child.unwrap(), dir.path().join("out"));
    sidecar.wait_for(0..5000);
    write(5000);
    sidecar.wait_for(0..10_000);
    assert_eq!(sidecar.numbers().len(), 10_000);

    fs::remove_dir_all(dir.path().join("log")).unwrap();
    wait_until("the files to be closed", || {
        let open = fs::read_dir(format!("/proc/{}/fd", sidecar.0.id())).unwrap().flatten();
        !open
            .filter_map(|entry| entry.path().read_link().ok())
            .any(|file| file.starts_with(dir.path().join("log")))
    });
    assert!(!fs::read_to_string(dir.path().join("err")).unwrap().contains("WARN"));
}

#[test]
fn its_own_output_log_and_queue_are_not_read_back() {
    let dead = format!("tcp://127.0.0.1:{}", free_port());
    let sidecar = Sidecar::start(&format!("--from file://{{dir}}/**/* --to stdout --to {dead}"));
    sidecar.wait_for_log("destination_down");
    for number in 0..3 {
        append(sidecar.path("log/a.log"), numbered([number]));
        sidecar.expect(0..number + 1);
    }
    let is_ours = |line: &String| line.contains("seq=") || line.contains("[notice@47450");
    assert!(sidecar.lines().iter().all(is_ours), "{:?}", sidecar.lines());
}
