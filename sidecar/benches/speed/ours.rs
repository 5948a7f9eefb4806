//! The release builds of the sidecar and of the SDK's `count` example. Nothing is set but where to read and write.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    scenarios::{Input, Output},
    trial::Wiring,
};

const SIDECAR: &str = env!("CARGO_BIN_EXE_nozzle-sidecar");

/// What `syslog-release` and `job-index` lines say of the machine.
const INSTANCE: &str = "{address: 10.0.16.7, director: bosh, deployment: cf, group: diego-cell, az: z1, \
                        id: 4f0c9a1e-77b2-4b7a-9c3f-0d5e8a6b21c4}";

pub fn name(output: Output) -> &'static str {
    if output == Output::Count { "nozzle-sdk" } else { "nozzle-sidecar" }
}

pub fn build_count() -> Result<()> {
    let arguments = "build --quiet --release --example count".split(' ');
    ensure!(
        Command::new(env!("CARGO")).args(arguments).status()?.success(),
        "cannot build the count example"
    );
    Ok(())
}

pub fn command(wiring: &Wiring) -> Result<Command> {
    let (scenario, mut command) = (wiring.scenario, Command::new(SIDECAR));
    let arguments = scenario.options.split_whitespace();
    match scenario.to {
        Output::Count => {
            command = Command::new(Path::new(SIDECAR).with_file_name("examples/count"));
            command.arg(&wiring.url).arg(scenario.most.to_string()).args(arguments)
        }
        Output::Tail => command.args(["tail", "--from", &wiring.url]).args(arguments),
        _ => {
            let config = wiring.dir.join("sidecar.yml");
            fs::write(&config, settings(wiring))?;
            command.arg("run").arg("--config").arg(config).arg("--data-dir").arg(wiring.dir.join("data"))
        }
    };
    Ok(command)
}

fn settings(Wiring { scenario, dir, port, sinks, url }: &Wiring) -> String {
    let dir = dir.display();
    let source = match scenario.from {
        Input::Tcp { .. } | Input::Backlog => format!("tcp://127.0.0.1:{port}"),
        Input::Udp => format!("udp://127.0.0.1:{port}"),
        Input::Relp => format!("relp://127.0.0.1:{port}"),
        Input::Unix => format!("unix://{dir}/in.sock"),
        Input::Files(_) => format!("file://{dir}/logs/*/*.log"),
        Input::Firehose { .. } | Input::Gateway => url.clone(),
        Input::Rlp => format!(
            "grpcs://127.0.0.1:{port}?subscription=bench&ca={dir}/ca.pem&cert={dir}/ca.pem&key={dir}/key.pem\
             &peer=reverselogproxy"
        ),
    };
    let (scheme, query) = match scenario.to {
        Output::Tls => ("tls", format!("?ca={dir}/ca.pem")),
        Output::Udp => ("udp", String::new()),
        Output::Relp { .. } => ("relp", String::new()),
        Output::Http => ("http-batch", String::new()),
        _ => ("tcp", String::new()),
    };
    let destination =
        |port| format!("- {{url: '{scheme}://127.0.0.1:{port}{query}', {}}}\n", scenario.options);
    let destinations: String = sinks.iter().map(destination).collect();
    format!("instance: {INSTANCE}\nsources: ['{source}']\ndestinations:\n{destinations}")
}
