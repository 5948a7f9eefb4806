//! Puts the command line, the YAML file and the manifest together.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::{Uid, User, gethostname};

use super::{
    Address, Destination, Mistakes, Settings, Source, SourceKind, Transport, amqp, destinations, firehose,
    format, instance,
    manifest::{self, Manifest},
    operating, queue,
    read::{Context, Dialect, Field, Section},
    sources,
};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);
const DIRECTORY_NAME: &str = "nozzle-sidecar";

/// The options of `run` and `check`. They are text, so that their mistakes are reported with all the others.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// The sidecar's own YAML settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A BOSH manifest, runtime config or properties block with `syslog` or `syslog_daemon_config`
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// A source, such as udp://127.0.0.1:514, file:///var/log/*.log or wss://HOST/firehose/ID; may be repeated
    #[arg(long, value_name = "URL")]
    pub from: Vec<String>,
    /// A destination, such as tcp://HOST:514, tls://HOST:6514, relp://HOST:2514 or stdout; may be repeated
    #[arg(long, value_name = "URL")]
    pub to: Vec<String>,
    /// Where the queue is kept [default: /var/lib/nozzle-sidecar for root, else ~/.local/state/nozzle-sidecar]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The most disk that the queue takes [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub queue_size: Option<String>,
    /// Serve /metrics and /healthz at this address, such as 127.0.0.1:9090
    #[arg(long, value_name = "ADDR")]
    pub metrics: Option<String>,
    /// Post alerts to this URL; add ?format=alertmanager or ?format=slack for theirs; may be repeated
    #[arg(long, value_name = "URL")]
    pub webhook: Vec<String>,
    /// The form of the sidecar's own log: text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<String>,
}

impl Options {
    pub fn load(&self) -> Result<Settings, Mistakes> {
        self.load_in(&Context::of_process())
    }

    pub(super) fn load_in(&self, context: &Context) -> Result<Settings, Mistakes> {
        let file =
            self.config.as_ref().and_then(|path| Field::file(path, Dialect::Plain, context)?.section());
        let file = file.unwrap_or_else(|| Section::empty(Field::flag("", "", context)));
        if manifest::is_one(&file) {
            file.field.refuse("this is a BOSH manifest; give it with --manifest");
            return context.finish(None);
        }
        let flag =
            |name: &str, value: &Option<String>| value.as_ref().map(|text| Field::flag(name, text, context));
        let section = |key| file.get(key).and_then(|field| field.section());

        let written_dir = file.get("data_dir").and_then(|path| path.path());
        let chosen_dir = self.data_dir.clone().or(written_dir);
        let data_dir = chosen_dir.clone().unwrap_or_else(|| data_dir_in(context));
        let mut instance = instance::of_machine(Path::new(instance::BOSH_ROOT));
        if let Some(section) = section("instance") {
            instance = instance::read(&section, instance);
        }

        let mut from = [file.all("sources"), flags("--from", &self.from, context)].concat();
        let asks_for_implied = from.extract_if(.., |field| manifest::is_source(field)).last();
        let manifest_path = self.manifest.clone().or(file.get("manifest").and_then(|path| path.path()));
        if let (Some(field), None) = (&asks_for_implied, &manifest_path) {
            field.refuse("there is no manifest to take sources from; add --manifest");
        }
        let takes_over = from.is_empty() || asks_for_implied.is_some();
        let manifest = manifest_path.and_then(|path| manifest::read(&path, takes_over, &instance, context));
        let Manifest { mut destinations, sources: mut implied, queue_size, longest_line } =
            manifest.unwrap_or_default();

        let to = destinations::limited([file.all("destinations"), flags("--to", &self.to, context)].concat());
        destinations.extend(to.iter().filter_map(|field| destinations::read(field, &instance)).flatten());
        number_namesakes(&mut destinations);
        let mut sources = read_sources(&from, &destinations);
        if let Some(field) = &asks_for_implied {
            manifest::apply_source_options(field, &mut implied);
        }
        if !implied.is_empty() {
            let hand_over = SourceKind::UnixDatagram(data_dir.join("syslog.sock"));
            add_implied(&mut sources, implied.into_iter().chain([hand_over]), &destinations);
        }

        let max_message_size =
            file.get("max_message_size").and_then(|size| size.size(16..=queue::LARGEST_MESSAGE));
        let max_message_size = max_message_size.unwrap_or(queue::DEFAULT_MESSAGE.max(longest_line as u64));
        let mut settings = Settings {
            queue: queue::read(
                section("queue"),
                flag("--queue-size", &self.queue_size),
                queue_size,
                max_message_size,
            ),
            max_message_size: max_message_size as usize,
            hostname: file
                .get("hostname")
                .and_then(|name| format::hostname(&name))
                .unwrap_or_else(machine_name),
            drain_timeout: file
                .get("drain_timeout")
                .and_then(|time| time.duration())
                .unwrap_or(DRAIN_TIMEOUT),
            metrics: flag("--metrics", &self.metrics)
                .or(file.get("metrics"))
                .and_then(|field| metrics(&field)),
            webhooks: operating::webhooks(
                [file.all("webhooks"), flags("--webhook", &self.webhook, context)].concat(),
            ),
            log: operating::log(section("log"), flag("--log-format", &self.log_format)),
            sources,
            destinations,
            data_dir,
            data_dir_chosen: chosen_dir.is_some(),
            notes: context.take_notes(),
        };
        file.finish();
        amqp::complete(&mut settings);
        check_whole(&settings, context);
        context.finish(Some(settings))
    }
}

/// One source by itself, for `tail`. A Firehose may lack a login and, behind a Cloud Controller, a subscription.
pub fn source(url: &str) -> Result<Source, Mistakes> {
    let context = Context::of_process();
    context.finish(sources::read(&Field::flag("--from", url, &context)))
}

/// The unit's `StateDirectory` under systemd, the system's state directory for root, and otherwise the user's.
pub fn default_data_dir() -> PathBuf {
    data_dir_in(&Context::of_process())
}

fn data_dir_in(context: &Context) -> PathBuf {
    let absolute = |name| context.variable(name).filter(|path| path.starts_with('/'));
    if let Some(directories) = absolute("STATE_DIRECTORY") {
        return directories.split(':').next().unwrap_or_default().into();
    }
    let user = Uid::effective();
    let state = if user.is_root() {
        // A BOSH VM's root disk is small.
        let bosh_data = Path::new(instance::BOSH_ROOT).join("data");
        if bosh_data.is_dir() { bosh_data } else { "/var/lib".into() }
    } else {
        let home = || absolute("HOME").map(PathBuf::from).or_else(|| Some(User::from_uid(user).ok()??.dir));
        absolute("XDG_STATE_HOME")
            .map_or_else(|| home().unwrap_or_default().join(".local/state"), PathBuf::from)
    };
    state.join(DIRECTORY_NAME)
}

fn flags<'a>(name: &str, values: &[String], context: &'a Context) -> Vec<Field<'a>> {
    let name = |index: usize| if values.len() == 1 { name.into() } else { format!("{name} #{}", index + 1) };
    values.iter().enumerate().map(|(index, value)| Field::flag(name(index), value, context)).collect()
}

fn read_sources(fields: &[Field], destinations: &[Destination]) -> Vec<Source> {
    let mut sources: Vec<Source> = Vec::new();
    for field in &destinations::limited(fields.to_vec()) {
        let Some(source) = sources::read(field) else { continue };
        if let SourceKind::Firehose(settings) = &source.kind {
            firehose::require_for_run(settings, field);
        }
        let both_stdin =
            |other: &Source| matches!((&other.kind, &source.kind), (SourceKind::Stdin, SourceKind::Stdin));
        if sources.iter().any(|other| other.name == source.name || both_stdin(other)) {
            field.refuse(format_args!(
                "{} is a source already; if this one differs, give it a `name`",
                source.name
            ));
        } else if feeds_itself(&source.kind, destinations) {
            field.refuse(format_args!(
                "{} is also a destination, so messages would go round for ever",
                source.name
            ));
        }
        sources.push(source);
    }
    sources
}

fn add_implied(
    sources: &mut Vec<Source>,
    kinds: impl Iterator<Item = SourceKind>,
    destinations: &[Destination],
) {
    for kind in kinds.filter(|kind| !feeds_itself(kind, destinations)) {
        let name = sources::default_name(&kind);
        if sources.iter().all(|source| sources::default_name(&source.kind) != name) {
            sources.push(Source { name, kind, implied: true });
        }
    }
}

/// Whether a destination plainly sends to this listener.
fn feeds_itself(kind: &SourceKind, destinations: &[Destination]) -> bool {
    let ip = |address: &Address| address.host.replace("localhost", "127.0.0.1").parse::<IpAddr>().ok();
    let mut endpoints = destinations.iter().flat_map(|destination| &destination.endpoints);
    endpoints.any(|endpoint| match (kind, &endpoint.transport) {
        (SourceKind::Udp { address: from, .. }, Transport::Udp { address: to })
        | (SourceKind::Tcp { address: from, .. }, Transport::Tcp { address: to, .. })
        | (SourceKind::Relp { address: from, .. }, Transport::Relp { address: to, .. }) => {
            let local =
                |(from, to): (IpAddr, IpAddr)| from == to || from.is_unspecified() && to.is_loopback();
            from == to || from.port == to.port && ip(from).zip(ip(to)).is_some_and(local)
        }
        (SourceKind::Amqp(from), Transport::Amqp(to)) => amqp::is_same_exchange(&from.broker, &to.broker),
        _ => false,
    })
}

/// Destinations that differ only in what a name leaves out get `#2`, `#3` and so on.
fn number_namesakes(destinations: &mut [Destination]) {
    let mut seen = HashMap::new();
    for destination in destinations {
        let count = seen.entry(destination.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            destination.name = format!("{}#{count}", destination.name);
        }
    }
}

/// A port by itself is on loopback.
fn metrics(field: &Field) -> Option<SocketAddr> {
    field.convert("an address such as 127.0.0.1:9090, [::1]:9090 or 0.0.0.0:9090", |text| {
        let port = text.trim_start_matches("localhost").trim_start_matches(':').parse();
        port.map(|port| SocketAddr::from(([127, 0, 0, 1], port))).ok().or_else(|| text.parse().ok())
    })
}

fn machine_name() -> String {
    let name = gethostname().unwrap_or_default();
    name.to_string_lossy().chars().filter(char::is_ascii_graphic).collect()
}

/// After another mistake, a missing source or destination is most likely its consequence.
fn check_whole(settings: &Settings, context: &Context) {
    if settings.destinations.len() > destinations::MOST {
        context.mistake(format_args!(
            "more than {} destinations, each member of a group counted",
            destinations::MOST
        ));
    }
    if !context.is_clean() {
        return;
    }
    if settings.sources.is_empty() {
        context
            .mistake("there is no source; give --from URL, --manifest FILE, or `sources` in --config FILE");
    }
    if settings.destinations.is_empty() {
        context.mistake(
            "there is no destination; give --to URL, --manifest FILE, or `destinations` in --config FILE",
        );
    }
}
