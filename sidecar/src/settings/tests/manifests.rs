use super::*;
use crate::format::{Format, Instance};

fn manifest_with(options: Options, text: &str) -> Result<Settings, String> {
    load_files(Options { data_dir: Some("/d".into()), ..options }, &[("manifest.yml", text.as_bytes())])
}

fn manifest(text: &str) -> Result<Settings, String> {
    manifest_with(Options::default(), text)
}

fn primary(text: &str) -> Endpoint {
    manifest(text).unwrap().destinations.remove(0).endpoints.remove(0)
}

#[test]
fn the_daemon_config_means_udp_and_the_old_line() {
    let text = "properties:\n  syslog_daemon_config:\n    address: 192.0.2.9\n    port: ' 5140 '\n";
    let settings = manifest(text).unwrap();
    assert_eq!(source_names(&settings), ["unix:///dev/log", "udp://127.0.0.1:514", "unix:///d/syslog.sock"]);
    assert!(settings.sources.iter().all(|source| source.implied));
    let Endpoint { name, format, .. } = primary(text);
    assert_eq!(
        (&*name, format.format, format.max_line_size),
        ("udp://192.0.2.9:5140", Format::JobIndex, Some(8096))
    );
}

#[test]
fn with_other_sources_it_is_only_a_destination() {
    let text = "syslog_daemon_config: {address: '2001:db8::1', port: 2514, transport: RELP}";
    let settings = manifest_with(flags(&["stdin"], &[]), text).unwrap();
    let Endpoint { name, format, .. } = &settings.destinations[0].endpoints[0];
    assert_eq!(
        (&**name, format.format, format.max_line_size),
        ("relp://[2001:db8::1]:2514", Format::Rfc5424, None)
    );
    assert_eq!(source_names(&settings), ["stdin"]);

    let both = manifest_with(flags(&["stdin", "manifest"], &[]), text).unwrap();
    assert_eq!((both.sources.len(), both.destinations[0].endpoints[0].format.format), (4, Format::JobIndex));
}

#[test]
fn its_files_can_skip_what_the_old_forwarder_sent() {
    let settings = manifest_with(flags(&["manifest?skip-existing"], &[]), "syslog: {address: a}").unwrap();
    let SourceKind::Files(files) = &settings.sources[2].kind else { panic!("{settings:?}") };
    assert_eq!((&*files.glob, files.skip_existing), ("/var/vcap/sys/log/*/**/*.log", true));
}

#[test]
fn its_sources_can_leave_dev_log_alone() {
    for (source, reads_it) in
        [("manifest", true), ("manifest?dev-log=no", false), ("{url: manifest, dev_log: no}", false)]
    {
        let own = format!("sources:\n  - {source}");
        let files = [("config.yml", own.as_bytes()), ("manifest.yml", b"syslog: {address: a}")];
        let settings = load_files(Options::default(), &files).unwrap();
        assert_eq!(settings.sources.iter().any(|source| source.name == "unix:///dev/log"), reads_it);
    }
}

#[test]
fn names_the_key_and_the_choices() {
    assert_says(
        manifest("properties:\n  syslog_daemon_config:\n    transport: smoke\n    port: 70000\n"),
        &[
            "syslog_daemon_config: `address` is missing",
            "manifest.yml:3: properties.syslog_daemon_config.transport: unknown value \"smoke\"; use one of tcp, udp, relp",
            "manifest.yml:4: properties.syslog_daemon_config.port: \"70000\" is not",
        ],
    );
    assert_says(manifest("syslog: {address: 'a:514'}"), &["the port goes in `port`"]);
    assert_says(manifest("syslog: {address: a, custom_rule: 'if x then stop'}"), &["custom_rule", "`drop`"]);
    assert_says(
        manifest("syslog:\n  address: ((host))\n  port: ((port))"),
        &["((host)) is left", "((port)) is left"],
    );
    assert_says(manifest("syslog: {address: a, transport: udp, tls_enabled: true}"), &["not udp"]);
    assert_says(manifest("syslog: {address: a, ca_cert: x}"), &["`tls_enabled` is not true"]);
    assert_says(
        manifest("syslog: {address: a, transport: udp, fallback_servers: [{address: b}]}"),
        &["tcp or relp"],
    );
    assert_says(manifest("syslog: {address: a, migration: {disabled: true}}"), &["turns forwarding off"]);
    assert_says(
        manifest("syslog: {address: a, tls_enabled: true, ca_cert: \"not\\nPEM\"}"),
        &["manifest.yml:1: syslog: syslog.ca_cert holds no PEM certificate"],
    );
    assert_says(manifest("name: cf"), &["has no `syslog_daemon_config`"]);
}

#[test]
fn reads_syslog_release_from_a_runtime_config() {
    let settings = manifest(
        "addons:\n- name: logs\n  jobs:\n  - name: syslog_forwarder\n    release: syslog\n    properties:\n      \
         use_bpm: true\n      syslog:\n        address: logs.example.com\n        tls_enabled: true\n        \
         permitted_peer: '*.example.com'\n        director: lab\n        custom_rule: ''\n        \
         fallback_servers: [{address: b, port: 2514, transport: relp}]\n        max_message_size: 64k\n        \
         queue_max_disk_space: 128m\n        queue_size: 5\n        resume_interval: ((later))\n        \
         filter_legacy_vcap_messages: true\n        use_tcp_for_file_forwarding_local_transport: true\n        \
         blackbox: {source_dir: /logs/, log_filename: true}\n        forward_file: false\n",
    )
    .unwrap();
    let destination = &settings.destinations[0];
    assert_eq!(endpoint_names(destination), ["tls://logs.example.com:514", "relp+tls://b:2514"]);
    let Endpoint { transport: Transport::Tcp { tls: Some(tls), .. }, format, .. } = &destination.endpoints[0]
    else {
        panic!()
    };
    assert_eq!(tls.peers, ["*.example.com"]);
    assert_eq!((format.format, format.max_line_size), (Format::SyslogRelease, Some(64 << 10)));
    assert_eq!((&*format.instance.director, settings.queue.size), ("lab", 128 << 20));
    assert!(destination.filter.drop_legacy_vcap);
    assert_eq!(source_names(&settings)[2..4], ["tcp://127.0.0.1:514", "file:///logs/*/**/*.log"]);
    assert!(matches!(&settings.sources[3].kind, SourceKind::Files(Files { app_name: AppName::Path, .. })));
    let [needless, unknown] = &settings.notes[..] else { panic!("{:?}", settings.notes) };
    assert!(
        needless.ends_with("resume_interval, queue_size")
            && unknown.ends_with("did you mean `forward_files`?")
    );
}

const DEPLOYMENT: &str = "name: cf
variables: [{name: unrelated}]
instance_groups:
- name: store
  jobs: [{name: syslog_storer, properties: {syslog: {port: 1}, secret: ((unrelated)), a: 1, a: 2}}]
- name: router
  jobs:
  - name: syslog_forwarder
    properties: {syslog: &shared {address: a, port: 5140}}
- name: cell
  jobs:
  - name: syslog_forwarder
    properties: {syslog: {<<: *shared}}
";

#[test]
fn finds_the_block_that_applies_in_a_whole_manifest() {
    let endpoint = primary(DEPLOYMENT);
    assert_eq!((&*endpoint.name, &*endpoint.format.instance.deployment), ("tcp://a:5140", "cf"));

    let differing = DEPLOYMENT.replace("*shared", "*shared, address: b");
    assert_says(manifest(&differing), &["manifest.yml:13:", "differs from manifest.yml:9", "instance.group"]);
    let files = [("manifest.yml", differing.as_bytes()), ("config.yml", b"instance: {group: cell}")];
    assert_eq!(load_files(Options::default(), &files).unwrap().destinations[0].name, "tcp://b:5140");
}

#[test]
fn a_groups_properties_override_the_deployments() {
    let text = "properties: {syslog_daemon_config: {address: a, port: 1, transport: tcp}}\n\
                jobs: [{name: router_z1, templates: [{name: metron_agent}], properties: {syslog_daemon_config: {port: 2}}}]";
    let files = [("manifest.yml", text.as_bytes()), ("config.yml", b"instance: {group: router_z1}")];
    assert_eq!(load_files(Options::default(), &files).unwrap().destinations[0].name, "tcp://a:2");
}

#[test]
fn does_not_listen_where_it_sends() {
    let settings = manifest("syslog_daemon_config: {address: 127.0.0.1, port: 514}").unwrap();
    assert_eq!(source_names(&settings), ["unix:///dev/log", "unix:///d/syslog.sock"]);
}

#[test]
fn learns_the_instance_from_the_bosh_agents_files() {
    let root = tempfile::tempdir().unwrap();
    let spec = r#"{"index":3,"networks":{"a":{"ip":"192.0.2.1"},"b":{"ip":"192.0.2.7","default":["dns","gateway"]}}}"#;
    for (name, text) in [("instance/name", "router"), ("instance/az", "z1\n"), ("bosh/spec.json", spec)] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let Instance { address, group, az, index, id, .. } = instance::of_machine(root.path());
    assert_eq!([address, group, az, index, id], ["192.0.2.7", "router", "z1", "3", ""]);
}
