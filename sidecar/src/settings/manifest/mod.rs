//! The forwarding properties of a BOSH manifest: syslog-release's `syslog` and the older `syslog_daemon_config`.

mod daemon_config;
mod find;
mod release;

use std::path::Path;

use self::find::Block;
use super::{
    Address, Destination, Endpoint, Framing, SourceKind, Tls, Transport, destinations, endpoint, format,
    read::{Context, Dialect, Field, Section, host},
    sources::{RECEIVE_BUFFER, syslog_port},
};
use crate::{
    filter::FilterSettings,
    format::{Format, FormatSettings, Instance},
};

/// The longest line that a stock rsyslog takes: a little under the `8k` that manifests mean by it.
const STOCK_LINE_SIZE: usize = 8096;

#[derive(Default)]
pub struct Manifest<'a> {
    pub destinations: Vec<Destination>,
    /// Empty unless the sidecar takes over from the VM's forwarder.
    pub sources: Vec<SourceKind>,
    pub queue_size: Option<Field<'a>>,
    pub longest_line: usize,
}

/// Whether a file that was given as the sidecar's own settings is a manifest instead.
pub fn is_one(file: &Section) -> bool {
    ["properties", "instance_groups", "addons", "syslog", "syslog_daemon_config"]
        .iter()
        .any(|key| file.has(key))
}

/// Whether a source is the word `manifest`, which stands for those that the manifest implies.
pub fn is_source(field: &Field) -> bool {
    let url = if field.is_mapping() { field.section().and_then(|entry| entry.get("url")) } else { None };
    url.as_ref()
        .unwrap_or(field)
        .literal()
        .and_then(|url| url.split('?').next())
        .is_some_and(|word| word.eq_ignore_ascii_case("manifest"))
}

pub fn apply_source_options(field: &Field, sources: &mut Vec<SourceKind>) {
    let Some((_, options)) = Section::of_url(field) else { return };
    let skip_existing = options.switch("skip_existing").unwrap_or(false);
    if options.switch("dev_log") == Some(false) {
        sources.retain(|source| !matches!(source, SourceKind::UnixDatagram(_)));
    }
    options.finish();
    for source in sources {
        if let SourceKind::Files(files) = source {
            files.skip_existing = skip_existing;
        }
    }
}

/// If the sidecar `takes_over`, the manifest also brings the sources and the line format that its properties meant.
pub fn read<'a>(
    path: &Path,
    takes_over: bool,
    instance: &Instance,
    context: &'a Context,
) -> Option<Manifest<'a>> {
    let root = Field::file(path, Dialect::Manifest, context)?.section()?;
    let blocks = [find::RELEASE, find::DAEMON_CONFIG].map(|kind| find::block(&root, kind, instance));
    if blocks.iter().all(Option::is_none) {
        return root.field.mistake(
            "has no `syslog_daemon_config` and no `syslog` properties (in a whole manifest, those of the job \
             syslog_forwarder)",
        );
    }
    let [release, daemon_config] = blocks.map(|block| block.filter(|block| !block.is_off()));
    // Manifests kept an empty syslog_daemon_config for years after they had moved to syslog-release.
    let daemon_config = daemon_config.filter(|block| release.is_none() || block.get("address").is_some());

    let mut manifest = Manifest::default();
    if release.is_none() && daemon_config.is_none() {
        return root
            .field
            .mistake("turns forwarding off, with `enable: false` or `migration.disabled: true`");
    }
    if let Some(block) = release {
        release::read(&block, takes_over, &mut manifest);
    }
    if let Some(block) = daemon_config {
        daemon_config::read(&block, takes_over, &mut manifest);
    }
    Some(manifest)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Tcp,
    Udp,
    Relp,
}

/// What the two kinds of block have in common, and how they differ in it.
struct Forwarder {
    protocol: Protocol,
    fallbacks: &'static str,
    format: Format,
}

impl Forwarder {
    fn read(
        &self,
        block: &Block,
        takes_over: bool,
        tls: Option<Tls>,
        filter: FilterSettings,
        instance: Instance,
        manifest: &mut Manifest,
    ) {
        if let Some(rule) = block.get("custom_rule") {
            rule.refuse(
                "rsyslog rules cannot be run; remove it, and in the --config file use `drop` or `keep` rules to \
                 filter, or another entry in `destinations` to copy messages",
            );
        }
        let line_size = block.get("max_message_size").and_then(|size| format::line_size(&size));
        let line_size = line_size.map(|size| if size == 8 << 10 { STOCK_LINE_SIZE } else { size });
        let mut format = FormatSettings { max_line_size: line_size, instance, ..FormatSettings::default() };
        if takes_over {
            (format.format, format.max_line_size) = (self.format, line_size.or(Some(STOCK_LINE_SIZE)));
            let address = loopback();
            manifest.sources.push(SourceKind::UnixDatagram("/dev/log".into()));
            manifest.sources.push(SourceKind::Udp { address, receive_buffer: RECEIVE_BUFFER });
        }
        manifest.longest_line = manifest.longest_line.max(line_size.unwrap_or(0));

        let mut endpoints = vec![server(block, self.protocol, &tls, &format)];
        for field in destinations::limited(block.get(self.fallbacks).iter().flat_map(Field::list).collect()) {
            let Some(entry) = field.section().map(|section| Block::of(section, Instance::default())) else {
                continue;
            };
            endpoints.push(server(&entry, self.protocol, &tls, &format));
            entry.note_unknown();
        }
        let Some(endpoints) = endpoints.into_iter().collect::<Option<Vec<_>>>() else { return };
        if endpoints.len() > 1 && matches!(endpoints[0].transport, Transport::Udp { .. }) {
            block.get(self.fallbacks).inspect(|field| {
                field.refuse("UDP does not tell when a server is down; set `transport` to tcp or relp");
            });
        }
        let name = endpoints[0].name.clone();
        manifest.destinations.push(Destination {
            name,
            endpoints,
            filter,
            share: None,
            rate_limit: None,
            wait: false,
        });
    }
}

fn loopback() -> Address {
    Address { host: "127.0.0.1".into(), port: syslog_port(false) }
}

/// Reads `address`, `port` and `transport`.
fn server(block: &Block, default: Protocol, tls: &Option<Tls>, format: &FormatSettings) -> Option<Endpoint> {
    let protocols = [("tcp", Protocol::Tcp), ("udp", Protocol::Udp), ("relp", Protocol::Relp)];
    let protocol = block.get("transport").map_or(Some(default), |field| field.choice(&protocols));
    let port = block.get("port").map_or(Some(syslog_port(false)), |field| field.number(1..=u16::MAX));
    let host = match block.get("address") {
        Some(field) => field.convert("a host name or an IP address (the port goes in `port`)", host),
        None => {
            block.field().mistake("`address` is missing; set it to the aggregator's host name or IP address")
        }
    };
    let (address, tls) = (Address { host: host?, port: port? }, tls.clone());
    let (scheme, transport) = match (protocol?, tls.is_some()) {
        (Protocol::Tcp, false) => ("tcp", Transport::Tcp { address, tls, framing: Framing::Lf }),
        (Protocol::Tcp, true) => ("tls", Transport::Tcp { address, tls, framing: Framing::Lf }),
        (Protocol::Relp, false) => ("relp", Transport::Relp { address, tls }),
        (Protocol::Relp, true) => ("relp+tls", Transport::Relp { address, tls }),
        (Protocol::Udp, false) => ("udp", Transport::Udp { address }),
        (Protocol::Udp, true) => {
            return block.field().mistake("`tls_enabled` needs a `transport` of tcp or relp, not udp");
        }
    };
    Some(Endpoint { name: endpoint::name(scheme, &transport), transport, format: format.clone() })
}
