//! Runs the release build beside its peers, on loopback, and prints what each costs. See `docs/performance.md`.

mod chart;
mod envelopes;
mod load;
mod messages;
mod ours;
mod peers;
mod process;
mod report;
mod rlp;
mod scenarios;
mod sink;
mod tally;
mod trial;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::{
    report::Row,
    scenarios::{Output, Scenario},
    trial::Rig,
};

/// Measures the sidecar and the SDK beside their peers. Fails if ours loses a message.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench speed --")]
struct Options {
    /// Run only the scenarios whose names start with one of these
    scenarios: Vec<String>,
    /// Runs of each program; the median is shown
    #[arg(long, default_value = "3", value_parser = value_parser!(u64).range(1..100))]
    runs: u64,
    /// How long each run sends
    #[arg(long, default_value = "2", value_parser = value_parser!(u64).range(1..600))]
    seconds: u64,
    /// Leave out the peers
    #[arg(long)]
    alone: bool,
    /// V1 envelopes, each after a 4-byte big-endian length, to use instead of made-up ones
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Also draw the comparisons as an SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    programs: peers::Programs,
    /// `cargo bench` passes this, and `cargo test` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    // Cargo starts in the crate's folder, and users in the workspace's.
    std::env::set_current_dir("..")?;
    let options = Options::parse();
    let chosen = choose(&options.scenarios)?;
    if chosen.iter().any(|scenario| scenario.to == Output::Count) {
        ours::build_count()?;
    }
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let rig = Rig::new(Duration::from_secs(options.seconds), envelopes::load(options.capture.as_deref())?)?;

    println!("{}", report::HEADER);
    let (mut compared, mut lossy) = (Vec::new(), Vec::new());
    for scenario in &chosen {
        let rows = measure(scenario, &rig, &options).context(scenario.name)?;
        report::print(scenario, &rows);
        lossy.extend((rows[0].figures.lost_percent > 0.0).then_some(scenario.name));
        compared.extend((!scenario.is_idle()).then_some((scenario.name, rows)));
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, chart::svg(&compared))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(lossy.is_empty(), "not every message arrived in {}", lossy.join(", "));
    Ok(())
}

fn choose(prefixes: &[String]) -> Result<Vec<Scenario>> {
    let mut scenarios = scenarios::all();
    let names: Vec<_> = scenarios.iter().map(|scenario| scenario.name).collect();
    for prefix in prefixes {
        let is_known = names.iter().any(|name| name.starts_with(prefix));
        ensure!(is_known, "no scenario starts with `{prefix}`; there are {}", names.join(", "));
    }
    scenarios.retain(|scenario| prefixes.is_empty() || prefixes.iter().any(|p| scenario.name.starts_with(p)));
    Ok(scenarios)
}

/// The programs take turns, so that a change in the machine's mood falls on all of them.
fn measure(scenario: &Scenario, rig: &Rig, options: &Options) -> Result<Vec<Row>> {
    let (mut own_runs, mut peers) = (Vec::new(), Vec::new());
    for &peer in scenario.peers.iter().filter(|_| !options.alone) {
        match peer.program(&options.programs) {
            Some(program) => peers.push((peer, program, Vec::new())),
            None => {
                eprintln!("{}: {} is left out; --help says how to give its path", scenario.name, peer.name())
            }
        }
    }
    for _ in 0..options.runs {
        own_runs.push(rig.run(scenario, ours::command)?);
        for (peer, program, runs) in &mut peers {
            runs.push(rig.run(scenario, |wiring| peer.command(program, wiring)).context(peer.name())?);
        }
    }
    let peers = peers.into_iter().map(|(peer, _, runs)| (peer.name(), runs));
    let all = [(ours::name(scenario.to), own_runs)].into_iter().chain(peers);
    Ok(all.map(|(program, runs)| Row { program, figures: report::summary(&runs) }).collect())
}
