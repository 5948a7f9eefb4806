//! `amqp://` and `amqps://`, as a source and as a destination.

use percent_encoding::percent_decode_str;
use url::Url;

use super::{
    Address, Broker, Publishing, Settings, Share, SourceKind, Subscription, Transport, destinations, format,
    queue,
    read::{Field, Link, Section, host},
    tls::{self, Role},
};
use crate::wire::broker::SLOTS;

const EXCHANGE: &str = "nozzle";
/// RabbitMQ's first account, and its password. It may log in from the broker's own machine only.
const GUEST: &str = "guest";
const LONGEST_VHOST: usize = 255;

pub fn publishing(link: &Link, options: &Section, secure: bool) -> Option<Publishing> {
    for key in format::KEYS.into_iter().filter(|key| options.has_own(key)) {
        link.field.refuse(format_args!("a broker carries messages unformatted; give `{key}` to the workers"));
    }
    let groups = destinations::limited(options.all("group")).iter().filter_map(word).collect();
    Some(Publishing { broker: broker(link, options, secure)?, groups, time_to_live: queue::EXPIRE_AFTER })
}

pub fn subscription(link: &Link, options: &Section, secure: bool) -> Option<Subscription> {
    let (group, worker, broker) =
        (options.get("group"), options.get("worker"), broker(link, options, secure));
    let group = group.or_else(|| {
        link.field
            .mistake("add ?group=NAME; workers of one group share the messages, and each group gets all")
    });
    let (group, broker) = (word(&group?)?, broker?);
    let worker = match (worker, broker.partitions) {
        (None, _) => Share { index: 0, of: 1 },
        (Some(worker), Some(partitions)) => share(&worker, partitions)?,
        (Some(_), None) if options.has("partitions") => return None,
        (Some(worker), None) => return worker.mistake("needs `partitions`, which the workers divide"),
    };
    Some(Subscription { broker, group, worker, hand_over: Default::default() })
}

/// Fills in what depends on other parts of the settings.
pub fn complete(settings: &mut Settings) {
    let delivery_time = settings.delivery_time();
    for source in &mut settings.sources {
        let SourceKind::Amqp(from) = &mut source.kind else { continue };
        from.hand_over = delivery_time;
        if settings.queue.short_lived.is_none() {
            settings.queue.short_lived =
                queue::short_lived_for_broker(settings.queue.size, settings.max_message_size as u64);
        }
    }
    for endpoint in settings.destinations.iter_mut().flat_map(|destination| &mut destination.endpoints) {
        if let (Transport::Amqp(to), Some(class)) = (&mut endpoint.transport, &settings.queue.short_lived) {
            to.time_to_live = class.expire_after;
        }
    }
}

pub fn name(Broker { nodes, tls, vhost, .. }: &Broker) -> String {
    let path = if vhost == "/" { String::new() } else { format!("/{vhost}") };
    format!("amqp{}://{}{path}", if tls.is_some() { "s" } else { "" }, nodes[0])
}

pub fn is_same_exchange(a: &Broker, b: &Broker) -> bool {
    (&a.vhost, &a.exchange) == (&b.vhost, &b.exchange) && a.nodes.iter().any(|node| b.nodes.contains(node))
}

fn broker(link: &Link, options: &Section, secure: bool) -> Option<Broker> {
    let port = if secure { 5671 } else { 5672 };
    let tls = tls::read(options, secure, Role::Client);
    let exchange = options.get("exchange").and_then(|name| word(&name)).unwrap_or_else(|| EXCHANGE.into());
    let partitions = options.get("partitions").and_then(|count| count.number(1..=SLOTS));
    let other_node = |field: &Field| {
        field.convert("HOST or HOST:PORT", |text| {
            let url = Url::parse(&format!("amqp://{text}")).ok().filter(|_| !text.contains(['@', '/']))?;
            address(&url, port)
        })
    };
    let others: Vec<_> = destinations::limited(options.all("node")).iter().filter_map(other_node).collect();
    let url = link.url("amqp");
    let login = login(options, url.as_ref().and_then(|(_, login)| login.clone()));
    let ((url, _), (user, password)) = (url?, login?);
    let first = address(&url, port).or_else(|| link.field.mistake("not a valid host and port"))?;
    let vhost = match percent_decode_str(url.path().strip_prefix('/').unwrap_or_default()).decode_utf8() {
        Ok(name) if name.is_empty() => "/".into(),
        Ok(name) if name.len() <= LONGEST_VHOST && !name.contains(char::is_control) => name.into(),
        _ => return link.field.mistake("the path is not the name of a virtual host"),
    };
    let nodes = [vec![first], others].concat();
    Some(Broker { nodes, tls, vhost, user, password: password.into(), exchange, partitions })
}

fn address(url: &Url, default_port: u16) -> Option<Address> {
    let port = Some(url.port().unwrap_or(default_port)).filter(|port| *port != 0)?;
    Some(Address { host: host(url.host_str()?)?, port })
}

/// The first of the options, the URL's user and password, and the environment.
fn login(options: &Section, in_url: Option<(String, String)>) -> Option<(String, String)> {
    let variable = |name| options.field.context.variable(name).map(String::from);
    // A value that cannot be read has its mistake already, and must not earn a second one for being absent.
    let written = |key| options.get_in_yaml(key).map(|field| field.filled_text().unwrap_or_default());
    let in_file =
        options.get("password_file").map(|path| path.file_text().unwrap_or_default().1.trim().into());
    let (url_user, url_password) = in_url.unzip();
    let given = |text: &String| !text.is_empty();
    let user = written("user").or(url_user.filter(given)).or_else(|| variable("AMQP_USER"));
    let password = written("password").or(in_file).or(url_password.filter(given));
    match (user.unwrap_or_else(|| GUEST.into()), password.or_else(|| variable("AMQP_PASSWORD"))) {
        (user, Some(password)) => Some((user, password)),
        (user, None) if user == GUEST => Some((user, GUEST.into())),
        _ => options.field.mistake("the user has no password; set AMQP_PASSWORD, or add password-file=PATH"),
    }
}

/// A part of a queue's name. Dots separate the parts.
fn word(field: &Field) -> Option<String> {
    field.convert("a name of up to 100 letters, digits, - and _", |name| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ((1..=100).contains(&name.len()) && name.bytes().all(allowed)).then(|| name.into())
    })
}

fn share(field: &Field, partitions: u16) -> Option<Share> {
    field.convert(format_args!("I/N, from 1/N to N/N, with N at most the {partitions} partitions"), |text| {
        let (number, of) = text.split_once('/')?;
        let (number, of): (u32, u32) = (number.trim().parse().ok()?, of.trim().parse().ok()?);
        ((1..=of).contains(&number) && of <= partitions.into()).then(|| Share { index: number - 1, of })
    })
}
