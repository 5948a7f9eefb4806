use std::{
    cell::{Cell, RefCell},
    fs::{self, File},
    io::Write,
    ops::Range,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, SystemTime},
};

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{
    logs::{Logs, Round},
    track::Reader,
};
use crate::{
    batch::Batch,
    settings::{AppName, Files},
};

/// A directory of logs, and a tailer that runs only when it is told to.
struct Rig {
    root: TempDir,
    source: Files,
    most_held: usize,
    logs: Option<Logs>,
    /// Each line with its APP-NAME.
    sent: Rc<RefCell<Vec<(String, String)>>>,
    queue_takes: Rc<Cell<bool>>,
    /// Stands in for the clock, whose ticks are too coarse for files that are written this fast.
    writes: Cell<u64>,
}

impl Rig {
    fn new(glob: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("log/data")).unwrap();
        let source = Files { glob: format!("{}/log/{glob}", root.path().display()), ..Files::default() };
        let queue_takes = Rc::new(Cell::new(true));
        Self {
            root,
            source,
            most_held: 8,
            logs: None,
            sent: Rc::default(),
            queue_takes,
            writes: Cell::new(0),
        }
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("log").join(name)
    }

    fn append(&self, name: impl AsRef<Path>, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        self.writes.set(self.writes.get() + 1);
        file.set_modified(SystemTime::now() + Duration::from_micros(self.writes.get())).unwrap();
    }

    fn age(&self, name: &str) {
        File::open(self.path(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(99))
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        self.append(to, &fs::read_to_string(self.path(from)).unwrap());
    }

    fn truncate(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    fn compress(&self, name: &str) {
        let plain = self.path(name);
        let mut archive =
            GzEncoder::new(File::create(self.path(format!("{name}.gz"))).unwrap(), Compression::fast());
        archive.write_all(&fs::read(&plain).unwrap()).unwrap();
        archive.finish().unwrap().set_modified(plain.metadata().unwrap().modified().unwrap()).unwrap();
        fs::remove_file(plain).unwrap();
    }

    fn start(&mut self) -> anyhow::Result<&mut Logs> {
        let (sent, queue_takes) = (self.sent.clone(), self.queue_takes.clone());
        let send = move |batch: &mut Batch| {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            if queue_takes.get() {
                sent.borrow_mut()
                    .extend(batch.messages().map(|message| (text(message.label), text(message.bytes))));
                batch.clear();
            }
            queue_takes.get()
        };
        let reader = Reader::new(send, self.most_held);
        Ok(self.logs.insert(Logs::open(vec![self.source.clone()], &self.path("data"), 300_000, reader)?))
    }

    fn stop(&mut self) {
        if let Some(mut logs) = self.logs.take() {
            logs.save().unwrap();
        }
    }

    fn labelled(&mut self) -> Vec<(String, String)> {
        if self.logs.is_none() {
            self.start().unwrap();
        }
        for _ in 0..2 {
            while self.logs.as_mut().unwrap().sweep() == Round::Behind {}
        }
        self.sent.take()
    }

    /// What is sent since the last call.
    fn lines(&mut self) -> Vec<String> {
        self.labelled().into_iter().map(|(_, line)| line).collect()
    }
}

const NOTHING: [&str; 0] = [];

fn numbered(range: Range<usize>) -> Vec<String> {
    range.map(|number| format!("line {number} {}", "x".repeat(number % 7 * 60))).collect()
}

#[test]
fn the_app_name_is_the_directory_below_the_root() {
    let names = |glob, app_name| {
        let mut rig = Rig::new(glob);
        rig.source = Files { app_name, exclude: vec!["*/skip/*".into(), "gc.log".into()], ..rig.source };
        for name in [
            "top.log",
            "uaa/a.log",
            "uaa/au dit/b.log",
            "uaa/c.txt",
            "uaa/gc.log",
            "skip/d.log",
            "data/e.log",
        ] {
            rig.append(name, "x\n");
        }
        symlink(rig.path(""), rig.path("uaa/circle")).unwrap();
        rig.labelled().into_iter().map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(names("*/**/*.log", AppName::Directory), ["uaa", "uaa/audit"]);
    assert_eq!(names("**/*.log", AppName::Path), ["top.log", "uaa/a.log", "uaa/audit/b.log"]);
    assert_eq!(names("uaa/a.log", AppName::Directory), ["uaa"]);
    assert_eq!(names("*/*.log", AppName::Fixed("mine".into())), ["mine"]);
}

#[test]
fn a_half_written_line_waits_for_its_end_but_not_for_ever() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\ntw");
    assert_eq!(rig.lines(), ["one"]);
    rig.append("a.log", "o\nthree");
    assert_eq!(rig.lines(), ["two"]);
    rig.rename("a.log", "a.log.1");
    rig.append("a.log", "four\n");
    assert_eq!(rig.lines(), ["three", "four"]);
    rig.append("b.log", "saved long ago");
    rig.age("b.log");
    assert_eq!(rig.lines(), ["saved long ago"]);
}

#[test]
fn a_line_longer_than_a_read_stays_whole_and_one_past_the_limit_has_no_tail() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", &format!("{}\n{}", "a".repeat(299_000), "b".repeat(900_000)));
    assert_eq!(rig.lines().iter().map(String::len).collect::<Vec<_>>(), [299_000, 300_000]);
    rig.stop();
    rig.append("a.log", "bbb\nnext\n");
    assert_eq!(rig.lines(), ["next"]);
}

#[test]
fn follows_a_writer_that_stays_with_the_renamed_file() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.rename("a.log", "kept");
    rig.append("a.log", "");
    assert_eq!(rig.lines(), NOTHING);
    rig.stop();
    rig.append("kept", "two\n");
    rig.append("a.log", "three\n");
    assert_eq!(rig.lines(), ["two", "three"]);
}

#[test]
fn reads_a_file_that_logrotate_moved_out_of_its_own_way() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.rename("a.log", "a.log.1");
    rig.append("a.log-2027010423.backup", "two\n");
    rig.append("a.log", "three\n");
    assert_eq!(rig.lines(), ["two", "three"]);
}

#[test]
fn a_file_is_sent_once_whatever_names_it_gets() {
    let mut rig = Rig::new("**/*.log");
    rig.most_held = 0;
    rig.append("x/a.log", "one\n");
    symlink(rig.path("x/a.log"), rig.path("x/current.log")).unwrap();
    assert_eq!(rig.lines(), ["one"]);
    rig.rename("x/a.log", "x/a-2027.log");
    rig.append("x/a-2027.log", "two\n");
    assert_eq!(rig.lines(), ["two"]);
    rig.rename("x", "moved");
    rig.append("moved/a-2027.log", "three\n");
    assert_eq!(rig.lines(), ["three"]);
}

#[test]
fn a_deleted_file_is_read_to_its_end() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.append("a.log", "two\n");
    fs::remove_file(rig.path("a.log")).unwrap();
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["two", "one"]);
}

#[test]
fn counts_a_truncation_even_if_the_file_has_outgrown_the_offset() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.truncate("a.log");
    rig.append("a.log", "something longer\n");
    assert_eq!(rig.lines(), ["something longer"]);
    assert_eq!(rig.logs.unwrap().shared.truncations, 1);
}

#[test]
fn a_copy_that_lacks_the_last_lines_is_not_sent_again() {
    for glob in ["*.log", "*.log*"] {
        let mut rig = Rig::new(glob);
        rig.append("a.log", "one\n");
        assert_eq!(rig.lines(), ["one"]);
        rig.copy("a.log", "a.log.1");
        rig.append("a.log", "two\n");
        assert_eq!(rig.lines(), ["two"]);
        rig.truncate("a.log");
        rig.append("a.log", "three\n");
        assert_eq!(rig.lines(), ["three"]);
    }
}

#[test]
fn leaves_alone_what_was_rotated_before_the_first_run_and_what_is_no_log() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log.1", "old\n");
    rig.age("a.log.1");
    rig.append("a.log", "one\n");
    nix::unistd::mkfifo(&rig.path("pipe.log"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(rig.lines(), ["one"]);
    rig.append("a.log.key", "secret\n");
    rig.append("a.log.2.gz", "not gzip\n");
    rig.truncate("a.log");
    rig.append("a.log", "two\n");
    assert_eq!(rig.lines(), ["two"]);
}

#[test]
fn skips_only_what_predates_the_first_run() {
    let mut rig = Rig::new("*.log*");
    rig.source.skip_existing = true;
    rig.append("a.log.1", "older\n");
    rig.append("a.log", "old\nhalf");
    rig.start().unwrap();
    rig.append("a.log", " of it\none\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.stop();
    rig.append("a.log", "two\n");
    rig.append("b.log", "three\n");
    assert_eq!(rig.lines(), ["two", "three"]);
}

#[test]
fn offsets_do_not_pass_what_the_queue_has_taken() {
    let mut rig = Rig::new("*.log");
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9 100%.log");
    rig.append(name, "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.append(name, "two\n");
    rig.queue_takes.set(false);
    assert_eq!(rig.lines(), NOTHING);
    rig.stop();
    rig.queue_takes.set(true);
    assert_eq!(rig.lines(), ["two"]);
}

#[test]
fn offsets_are_private_and_survive_a_slip_in_the_glob() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", "one\n");
    assert_eq!(rig.lines(), ["one"]);
    rig.stop();
    let offsets = rig.path("data/file-offsets.json");
    assert_eq!(offsets.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for (from, to) in [("*.log", "*.lgo"), ("*.lgo", "a.*")] {
        rig.source.glob = rig.source.glob.replace(from, to);
        assert_eq!(rig.lines(), NOTHING);
        rig.stop();
    }

    fs::write(&offsets, r#"{"version":2}"#).unwrap();
    assert!(rig.start().err().unwrap().to_string().contains("newer sidecar"));
    fs::write(&offsets, "{\"vers").unwrap();
    rig.source.skip_existing = true;
    assert_eq!(rig.lines(), ["one"]);
}

/// Later versions must open this, and find the file by its content although its inode differs.
#[test]
fn opens_offsets_of_version_1() {
    let mut rig = Rig::new("*.log");
    rig.append("a.log", &format!("{}\nnew\n", "x".repeat(1999)));
    let saved = r#"{"version":1,"searched":1799103600000000000,"globs":[],"logs":[{"path":"ROOT/a.log",
        "since":1799103600000000000,"files":[{"path":"ROOT/a.log","unread":false,
        "stamp":{"id":[1,2],"size":2000,"modified":1799103600000000000},
        "position":{"offset":2000,"skipping":false,"before":4141670515,"first":1222111331}}]}]}"#;
    let root = rig.path("");
    fs::write(rig.path("data/file-offsets.json"), saved.replace("ROOT/", root.to_str().unwrap())).unwrap();
    assert_eq!(rig.lines(), ["new"]);
}

#[test]
fn respects_permissions_when_asked() {
    let mut rig = Rig::new("*.log");
    rig.source.respect_permissions = true;
    let set_mode = |path: PathBuf, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    rig.append("a.log", "one\n");
    for (path, mode) in [(rig.root.path().into(), 0o755), (rig.path(""), 0o755), (rig.path("a.log"), 0o600)] {
        set_mode(path, mode);
    }
    assert_eq!(rig.lines(), NOTHING);
    set_mode(rig.path("a.log"), 0o644);
    assert_eq!(rig.lines(), ["one"]);
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Write(usize),
    Rotate { copies: bool, compresses: bool },
    Poll,
    Stop,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (1..12usize).prop_map(Step::Write),
        3 => any::<(bool, bool)>().prop_map(|(copies, compresses)| Step::Rotate { copies, compresses }),
        2 => Just(Step::Poll),
        1 => Just(Step::Stop),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_line_arrives_once_and_in_order_through_any_rotation(
        steps in prop::collection::vec(step(), 0..30),
        glob in prop::sample::select(&["*.log", "*.log*"][..]),
        most_held in 0..2usize,
    ) {
        let mut rig = Rig::new(glob);
        rig.most_held = most_held;
        rig.append("a.log", "");
        let (mut lines, mut written, mut rotations) = (rig.lines(), 0, 0);
        for step in steps {
            match step {
                Step::Write(count) => {
                    rig.append("a.log", &(numbered(written..written + count).join("\n") + "\n"));
                    written += count;
                }
                Step::Rotate { copies, compresses } => {
                    rotations += 1;
                    for (number, suffix) in (1..rotations).rev().flat_map(|number| [(number, ""), (number, ".gz")]) {
                        let name = |number| rig.path(format!("a.log.{number}{suffix}"));
                        fs::rename(name(number), name(number + 1)).ok();
                    }
                    if copies {
                        rig.copy("a.log", "a.log.1");
                        rig.truncate("a.log");
                    } else {
                        rig.rename("a.log", "a.log.1");
                    }
                    if compresses {
                        rig.compress("a.log.1");
                    }
                    rig.append("a.log", "");
                }
                Step::Poll => lines.extend(rig.lines()),
                Step::Stop => rig.stop(),
            }
        }
        lines.extend(rig.lines());
        let numbers = |lines: &[String]| lines.iter().map(|line| line.trim_end_matches('x').to_owned()).collect::<Vec<_>>();
        prop_assert_eq!(numbers(&lines), numbers(&numbered(0..written)));
    }
}
