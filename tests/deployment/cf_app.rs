use std::fs::File;

use nix::sys::signal::Signal;
use nozzle_sdk::testing::{Platform, Sample};

use super::*;
use crate::support::*;

#[test]
#[ignore = "needs Ruby"]
fn two_instances_share_the_stream_and_one_stops_with_its_aggregator_dead() {
    let (platform, aggregator) = (Platform::start(), Aggregator::scripted("relp", |_| Verdict::Accept));
    let variables = [
        ("((api_url))", &*platform.api_url()),
        ("((client_id))", Platform::CLIENT_ID),
        ("((client_secret))", Platform::CLIENT_SECRET),
        ("((aggregator_url))", &aggregator.url()),
    ];
    let app = &yaml(&filled("cf-app/manifest.yml", &variables))["applications"][0];
    let start = |index: u64| {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        fs::write(dir.path().join("settings.yml"), sample("cf-app/settings.yml")).unwrap();
        std::os::unix::fs::symlink(command().get_program(), dir.path().join("nozzle-sidecar")).unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", &text(&app["command"]).replace("0.0.0.0", "127.0.0.1")]).current_dir(&dir);
        shell.env_clear().env("PORT", port.to_string()).env("CF_INSTANCE_GUID", index.to_string());
        shell.envs(app["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
        (KillOnDrop(shell.stderr(File::create(dir.path().join("log")).unwrap()).spawn().unwrap()), port, dir)
    };
    let mut instances: Vec<_> = (0..app["instances"].as_u64().unwrap()).map(start).collect();
    wait_until("both subscriptions", || platform.connections() == 2);
    let push = || (0..200).for_each(|number| platform.push(Sample::log("app", format!("seq={number}"))));
    push();
    aggregator.wait_for(0..200);
    assert_eq!(aggregator.numbers().len(), 200);

    aggregator.stop();
    push();
    let (process, port, dir) = &mut instances[0];
    wait_until("a failing /healthz", || get(*port, "/healthz").0 == 503);
    assert_eq!(get(*port, text(&app["health-check-http-endpoint"])).0, 200);
    signal(&process.0, Signal::SIGTERM);
    assert!(process.0.wait().unwrap().success());
    assert_has(&fs::read_to_string(dir.path().join("log")).unwrap(), &["messages were not delivered"]);
}
