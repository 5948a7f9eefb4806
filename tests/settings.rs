//! Settings and manifests, through the binary. No test takes a manifest's own sources, which include `/dev/log`.

use std::{fs, io::Write, os::unix::net::UnixDatagram};

use nozzle_sdk::testing::{Platform, Sample};

use crate::support::*;

#[test]
fn mistakes_exit_2_together_and_without_secrets() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("s.yml"), "sources: stdin\nqueue:\n  sise: 1g\n").unwrap();
    fs::write(dir.path().join("m.yml"), "properties:\n  syslog_daemon_config:\n    transport: smtp\n")
        .unwrap();
    let args =
        "run --data-dir data --config s.yml --manifest m.yml --to htps://me:hunter2@127.0.0.1/?k=hunter2";
    let output = command().args(args.split(' ')).current_dir(dir.path()).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    for part in [
        "s.yml:3: queue: unknown key `sise`; did you mean `size`?",
        "`address` is missing",
        "tcp, udp, relp",
        "`https`?",
    ] {
        assert!(error.contains(part), "{error}");
    }
    assert!(!error.contains("hunter2") && !dir.path().join("data").exists());
}

#[test]
fn a_manifest_gives_the_destination_its_fallbacks_and_its_filters() {
    let (dir, fallback) = (tempfile::tempdir().unwrap(), Aggregator::tcp());
    let manifest = format!(
        "\u{feff}properties:\r\n  syslog:\r\n    address: 127.0.0.1\r\n    port: '{}'\r\n    transport: RELP\r\n    \
         queue_size: 5\r\n    filter_legacy_vcap_messages: true\r\n    fallback_servers:\r\n    \
         - {{address: 127.0.0.1, port: {}, transport: tcp}}\r\n",
        free_port(),
        fallback.port
    );
    fs::write(dir.path().join("m.yml"), manifest).unwrap();
    fs::create_dir(dir.path().join("x")).unwrap();
    let args = "--manifest {dir}/m.yml --from unix://{dir}/in --from file://{dir}/*/*.log";
    let mut sidecar = Sidecar::start_in(dir, args, &[]);
    UnixDatagram::unbound()
        .unwrap()
        .send_to(b"<14>Mar  4 05:06:07 vcap.x: both seq=0", sidecar.path("in"))
        .unwrap();
    fs::write(sidecar.path("x/x.log"), "both seq=0\n").unwrap();
    fallback.expect(0..1);
    assert_eq!(sidecar.stop()[0]["filtered"], 1);
    assert_eq!(sidecar.log().matches("queue_size").count(), 1);
}

#[test]
fn a_yaml_file_sets_what_urls_cannot() {
    let (dir, members) = (tempfile::tempdir().unwrap(), [Aggregator::tcp(), Aggregator::tcp()]);
    let settings = format!(
        "sources: stdin\ninstance: {{address: 192.0.2.7, deployment: cf, group: router, az: z1, id: i}}\n\
         destinations:\n- balance: [{}, {}]\n  format: syslog-release\n  structured_data: {{env: TOKEN}}\n  \
         drop: {{pattern: 'seq=\\d\\d\\d'}}\n",
        members[0].url(),
        members[1].url()
    );
    fs::write(dir.path().join("s.yml"), settings).unwrap();
    let mut sidecar = Sidecar::start_in(dir, "--config {dir}/s.yml", &[("TOKEN", "hunter2@41058")]);
    sidecar.stdin().write_all(lines(0..200).as_bytes()).unwrap();
    sidecar.finish();
    let arrived = || members.iter().flat_map(Receiver::lines).collect::<Vec<_>>();
    wait_until("the lines", || arrived().len() == 100);
    let added =
        r#"[instance@47450 director="" deployment="cf" group="router" az="z1" id="i"][hunter2@41058] "#;
    assert!(arrived().iter().all(|line| line.contains(added) && number(line) < Some(100)), "{:?}", arrived());
    assert!(!sidecar.log().contains("hunter2"));
}

#[test]
fn a_firehose_takes_its_login_and_its_tuning_from_the_file() {
    const APP: &str = "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d";

    let (client, user) = (Platform::CLIENT_ID, Platform::USER);
    for own_address in [true, false] {
        let (platform, dir) = (Platform::start(), tempfile::tempdir().unwrap());
        platform.add_app(APP, "shop", "dev", "acme");
        let (api, firehose) = (platform.api_url(), platform.firehose_url("test"));
        let (source, secret, connections) = if own_address {
            let login = format!("uaa: '{api}', client_id: {client}, client_secret: {{env: S}}");
            (
                format!("url: '{firehose}', connections: 2, buffer_size: 1m, {login}"),
                Platform::CLIENT_SECRET,
                2,
            )
        } else {
            (
                format!("url: '{api}', app: {APP}, names: false, user: {user}, password: {{env: S}}"),
                Platform::PASSWORD,
                1,
            )
        };
        fs::write(dir.path().join("s.yml"), format!("sources: {{{source}}}")).unwrap();
        let sidecar = Sidecar::start_in(dir, "--config {dir}/s.yml --to stdout", &[("S", secret)]);
        wait_until("the connections", || platform.connections() == connections);
        platform.push(Sample::log(APP, "seq=0"));
        sidecar.expect(0..1);
    }
}
