//! Mixed sources and destinations under random faults. `SOAK_SECONDS` and `SOAK_SEED` change the run.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::Write,
    os::unix::net::UnixDatagram,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use nozzle_sdk::testing::{Behavior, Platform, Sample};

use crate::{relp::send_relp, support::*};

/// Each source numbers its messages from its own multiple of this.
const SOURCE: u64 = 1_000_000_000_000;
const STEP: Duration = Duration::from_millis(50);
const EACH_STEP: u64 = 5;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Resident KiB and open descriptors.
fn usage(sidecar: &Sidecar) -> (u64, usize) {
    (sidecar.memory_kib("RssAnon"), fs::read_dir(format!("/proc/{}/fd", sidecar.child.id())).unwrap().count())
}

#[test]
#[ignore = "mounts a small tmpfs, which needs root"]
fn the_ledger_agrees_with_the_receivers_after_random_faults() {
    let (length, mut random) =
        (Duration::from_secs(setting("SOAK_SECONDS", 25)), Random(setting("SOAK_SEED", 1)));
    let platform =
        Platform::with(Behavior { token_lifetime: Duration::from_secs(3), ..Behavior::default() }).unwrap();
    let aggregators = ["tcp", "relp"].map(|transport| Aggregator::scripted(transport, |_| Verdict::Accept));
    let (dir, relp_port) = (tempfile::tempdir().unwrap(), free_port());
    let (disk, path) = (SmallDisk::mount(dir.path().join("data"), "32m"), dir.path().to_owned());
    let write_settings = |rate: u64| {
        let destinations =
            aggregators.each_ref().map(|to| format!("{{url: '{}', wait: true, rate: {rate}}}", to.url()));
        fs::write(path.join("settings.yml"), format!("destinations: [{}]\n", destinations.join(", ")))
            .unwrap();
    };
    write_settings(100_000);
    let mut log = File::create(path.join("app.log")).unwrap();
    let from = format!("--from {}?subscription=soak --from relp://127.0.0.1:{relp_port}", platform.api_url());
    let args =
        format!("--config {{dir}}/settings.yml {from} --from unix://{{dir}}/in --from file://{{dir}}/*.log");
    let login =
        [("FIREHOSE_CLIENT_ID", Platform::CLIENT_ID), ("FIREHOSE_CLIENT_SECRET", Platform::CLIENT_SECRET)];
    let mut sidecar = Sidecar::start_in(dir, &args, &login);

    let (done, steps, mut faults, mut calm) = (AtomicBool::new(false), AtomicU64::new(0), [0; 7], Vec::new());
    let acknowledged = thread::scope(|scope| {
        scope.spawn(|| {
            let socket = UnixDatagram::unbound().unwrap();
            while !done.load(SeqCst) {
                let first = steps.fetch_add(1, SeqCst) * EACH_STEP;
                for number in first..first + EACH_STEP {
                    writeln!(log, "seq={}", SOURCE + number).unwrap();
                    let _ = socket.send_to(message(2 * SOURCE + number).as_bytes(), path.join("in"));
                    platform.push(Sample::log("router", format!("seq={}", 3 * SOURCE + number)));
                }
                sleep(STEP);
            }
        });
        // A window that fails is not repeated, so that no two messages in the queue are alike.
        let relp = scope.spawn(|| {
            let (mut acknowledged, mut first) = (Vec::new(), 0);
            while !done.load(SeqCst) {
                let next = AtomicU64::new(first);
                let _ = send_relp(relp_port, &next, first + EACH_STEP);
                acknowledged.extend(first..next.into_inner());
                first += EACH_STEP;
                sleep(STEP);
            }
            acknowledged
        });
        let _finish = Finally(|| done.store(true, SeqCst));
        let began = Instant::now();
        while began.elapsed() < length {
            // One process lives through the second half, so that a leak has time to show.
            let is_early = began.elapsed() < length / 2;
            let fault = random.below(if is_early { 7 } else { 6 }) as usize;
            let aggregator = &aggregators[random.below(2) as usize];
            let last_a_while = Duration::from_millis(random.below(1500));
            faults[fault] += 1;
            match fault {
                0 => {
                    aggregator.stop();
                    sleep(last_a_while);
                    aggregator.start();
                }
                1 => {
                    aggregator.stall(true);
                    sleep(last_a_while);
                    aggregator.stall(false);
                }
                2 => platform.close([1000, 1008][random.below(2) as usize]),
                3 => {
                    platform.revoke_tokens();
                    platform.cut();
                }
                4 => {
                    write_settings(50_000 + random.below(50_000));
                    sidecar.signal(Signal::SIGHUP);
                }
                5 => {
                    disk.fill();
                    sleep(last_a_while);
                    disk.free();
                }
                _ => {
                    sidecar.kill();
                    sidecar.restart();
                }
            }
            sleep(Duration::from_millis(random.below(1000)));
            if !is_early {
                calm.push(usage(&sidecar));
            }
        }
        drop(_finish);
        relp.join().unwrap()
    });

    let in_file = SOURCE..SOURCE + steps.into_inner() * EACH_STEP;
    aggregators.iter().for_each(|aggregator| aggregator.wait_for(in_file.clone()));
    for (totals, aggregator) in sidecar.stop().iter().zip(&aggregators) {
        let lines: Vec<String> =
            aggregator.lines().into_iter().filter(|line| number(line).is_some()).collect();
        let (distinct, numbers) = (lines.iter().collect::<HashSet<_>>().len(), aggregator.distinct());
        println!("{totals:?}: {distinct} arrived, and {} duplicates", lines.len() - distinct);
        assert_eq!((totals["delivered"], totals["queued"]), (distinct as u64, 0));
        assert_eq!(acknowledged.iter().filter(|number| !numbers.contains(number)).count(), 0);
        assert_eq!(numbers.iter().map(|number| number / SOURCE).collect::<BTreeSet<_>>().len(), 4);
    }
    // A fault raises both for a moment; a leak raises their floor.
    let floor = |samples: &[(u64, usize)]| {
        samples.iter().fold((u64::MAX, usize::MAX), |a, b| (a.0.min(b.0), a.1.min(b.1)))
    };
    let third = calm.len().div_ceil(3);
    let (before, after) = (floor(&calm[..third]), floor(&calm[calm.len() - third..]));
    println!("faults of each kind: {faults:?}; KiB and descriptors: {before:?}, then {after:?}");
    assert!(after.0 < before.0 + 4096 && after.1 <= before.1 + 6);
}

struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
