use std::time::Duration;

use secrecy::ExposeSecret;

use super::*;

fn subscription(url: &str, environment: &[(&str, &str)]) -> Result<Subscription, String> {
    load_with(&flags(&[url], &["stdout"]), environment).map(|mut settings| {
        match settings.sources.remove(0).kind {
            SourceKind::Amqp(from) => from,
            other => panic!("{other:?}"),
        }
    })
}

#[test]
fn a_url_names_the_nodes_the_vhost_and_the_share() {
    let from =
        subscription("amqps://a/cf%2Flogs?group=g&node=b&node=[::1]:7&partitions=8&worker=2/3", &[]).unwrap();
    let nodes: Vec<_> = from.broker.nodes.iter().map(Address::to_string).collect();
    assert_eq!(nodes, ["a:5671", "b:5671", "[::1]:7"]);
    assert_eq!((&*from.broker.vhost, from.worker), ("cf/logs", Share { index: 1, of: 3 }));
    for url in ["amqp://a?group=g", "amqp://a/?group=g", "amqp://a/%2F?group=g"] {
        let Broker { nodes, vhost, exchange, .. } = subscription(url, &[]).unwrap().broker;
        assert_eq!((nodes[0].port, &*vhost, &*exchange), (5672, "/", "nozzle"));
    }
}

#[test]
fn the_login_comes_from_the_url_or_the_environment_and_is_never_shown() {
    let environment = [("AMQP_USER", "ops"), ("AMQP_PASSWORD", "hunter2")];
    for (url, environment, login) in [
        ("amqp://a?group=g", &[][..], "guest guest"),
        ("amqp://a?group=g", &environment, "ops hunter2"),
        ("amqp://me@a?group=g", &environment, "me hunter2"),
        ("amqp://me:hunter%2F3@a?group=g", &environment, "me hunter/3"),
    ] {
        let from = subscription(url, environment).unwrap();
        assert_eq!(format!("{} {}", from.broker.user, from.broker.password.expose_secret()), login);
        assert!(!format!("{from:?}").contains("hunter"));
    }
}

#[test]
fn mistakes_name_their_remedy() {
    for (url, remedy) in [
        ("amqp://me:hunter2@a", "add ?group=NAME"),
        ("amqp://me@a?group=g", "set AMQP_PASSWORD"),
        ("amqp://a?group=a.b", "letters, digits"),
        ("amqp://a?group=g&partitions=1025", "1024"),
        ("amqp://a?group=g&worker=1/2", "needs `partitions`"),
        ("amqp://a?group=g&partitions=2&worker=0/2", "from 1/N"),
        ("amqp://a?group=g&partitions=2&worker=1/3", "at most the 2 partitions"),
        ("amqp://a?group=g&node=me:hunter2@b", "HOST:PORT"),
    ] {
        let error = subscription(url, &[]).unwrap_err();
        assert!(error.contains(remedy) && !error.contains("hunter"), "{error}");
    }
    assert_says(load_with(&flags(&["stdin"], &["amqp://a?format=json"]), &[]), &["to the workers"]);
    assert!(load_with(&flags(&["amqp://a?group=g"], &["amqp://b?node=a"]), &[]).is_err());
    assert!(load_with(&flags(&["amqp://a?group=g"], &["amqp://a?exchange=next"]), &[]).is_ok());
}

#[test]
fn the_broker_keeps_short_lived_messages_as_long_as_the_queue_would() {
    let mut settings =
        config("sources: [stdin]\ndestinations: ['amqp://a']\nqueue: {short_lived: {expire_after: 9s}}")
            .unwrap();
    let transport = settings.destinations.remove(0).endpoints.remove(0).transport;
    assert!(matches!(transport, Transport::Amqp(to) if to.time_to_live == Duration::from_secs(9)));
}
