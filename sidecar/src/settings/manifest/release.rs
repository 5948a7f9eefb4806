//! `syslog`, of syslog-release's syslog_forwarder job.

use std::path::PathBuf;

use super::{Block, Forwarder, Manifest, Protocol, loopback};
use crate::{
    filter::FilterSettings,
    format::Format,
    settings::{AppName, Files, SourceKind, Tls, read::Field, tls},
};

const FORWARDER: Forwarder =
    Forwarder { protocol: Protocol::Tcp, fallbacks: "fallback_servers", format: Format::SyslogRelease };

/// They tune rsyslog, its memory queue and its confinement.
const NEEDLESS: [&str; 12] = [
    "resume_interval",
    "queue_size",
    "queue_timeout_enqueue",
    "queue_high_water_mark",
    "queue_low_water_mark",
    "queue_discard_mark",
    "queue_discard_severity",
    "queue_file_name",
    "queue_checkpoint_interval",
    "queue_save_on_shutdown",
    "tls_library",
    "custom_apparmor_rules",
];

pub fn read<'a>(block: &Block<'a>, takes_over: bool, manifest: &mut Manifest<'a>) {
    let mut instance = block.instance.clone();
    for (key, value) in [("director", &mut instance.director), ("environment", &mut instance.environment)] {
        let written = block.get(key).and_then(|field| field.text());
        if value.is_empty() {
            *value = written.unwrap_or_default();
        }
    }
    let filter = FilterSettings {
        drop_legacy_vcap: block.switch("filter_legacy_vcap_messages", false),
        drop_debug_text: block.switch("heuristically_filter_debug_messages", false),
        ..FilterSettings::default()
    };
    FORWARDER.read(block, takes_over, tls(block), filter, instance, manifest);
    manifest.queue_size = block.get("queue_max_disk_space");

    let blackbox = block.child("blackbox");
    let local_tcp = block.switch("use_tcp_for_file_forwarding_local_transport", false);
    // Their properties are read even when they are not forwarded.
    let files = files(block, &blackbox);
    let files = block.switch("forward_files", true).then_some(files);
    if takes_over {
        manifest.sources.extend(local_tcp.then(|| SourceKind::Tcp { address: loopback(), tls: None }));
        manifest.sources.extend(files.map(SourceKind::Files));
    }

    let mut needless: Vec<_> = NEEDLESS.into_iter().filter(|key| block.get(key).is_some()).collect();
    needless.extend(blackbox.get("limit_cpu").map(|_| "blackbox.limit_cpu"));
    if !needless.is_empty() {
        block.field().note(format_args!(
            "not needed, since there is no rsyslog and every message is queued on disk: {}",
            needless.join(", ")
        ));
    }
    block.note_unknown();
    blackbox.note_unknown();
}

fn files(block: &Block, blackbox: &Block) -> Files {
    let root = blackbox.get("source_dir").and_then(|field| field.path());
    let root = root.unwrap_or_else(|| PathBuf::from("/var/vcap/sys/log"));
    Files {
        glob: format!("{}/*/**/*.log", glob::Pattern::escape(root.to_string_lossy().trim_end_matches('/'))),
        app_name: if blackbox.switch("log_filename", false) { AppName::Path } else { AppName::Directory },
        respect_permissions: block.switch("respect_file_permissions", false),
        ..Files::default()
    }
}

fn tls(block: &Block) -> Option<Tls> {
    let [ca, cert, key, peer] =
        ["ca_cert", "client_cert", "client_key", "permitted_peer"].map(|key| block.get(key));
    if !block.switch("tls_enabled", false) {
        ca.inspect(|ca| ca.refuse("is given, but `tls_enabled` is not true"));
        for unused in [cert, key, peer].into_iter().flatten() {
            unused.note("has no effect, since `tls_enabled` is not true");
        }
        return None;
    }
    let tls = Tls {
        ca: ca.as_ref().and_then(tls::pem),
        identity: tls::identity(cert, key),
        peers: peer.iter().flat_map(Field::list).filter_map(|peer| tls::peer(&peer)).collect(),
        fingerprints: Vec::new(),
    };
    Some(tls::checked(tls, block.field()))
}
