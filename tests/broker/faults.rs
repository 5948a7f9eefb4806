//! A broker that does not take messages, and a worker that cannot.

use super::*;

pub fn what_no_queue_takes_stays_on_disk(rabbit: &Rabbit) {
    let url = rabbit.url("early");
    let mut collector = collector(&url);
    send(&collector, 0..1000);
    assert!(collector.wait_for_log("destination_down").contains("no queue takes"));
    let mut worker = worker(&format!("{url}&group=late"));
    worker.expect(0..1000);
    worker.wait_for_line("destination_down");
    collector.wait_for_log("recovered");
    worker.stop();

    rabbit.of_queue(
        0,
        "early.late.durable",
        r#"element(1, rabbit_amqqueue:delete(Q, false, false, <<"test">>))"#,
    );
    send(&collector, 1000..2000);
    wait_until("another alert", || collector.log().matches("no queue takes").count() > 1);
    worker.restart();
    worker.expect(0..2000);
    assert_eq!(collector.stop()[0]["delivered"], 2000);
}

pub fn a_full_queue_or_a_blocked_broker_holds_messages_on_disk(rabbit: &Rabbit) {
    let url = rabbit.url("held");
    let policy = r#"[{<<"max-length">>, 1}, {<<"overflow">>, <<"reject-publish">>}]"#;
    let set = format!(
        r#"rabbit_policy:set(<<"/">>, <<"full">>, <<"^held">>, {policy}, 0, <<"queues">>, <<"test">>)"#
    );
    assert_eq!(rabbit.eval(0, &set), "ok");
    let mut collector = collector(&format!("{url}&group=slow"));
    let mut sent = 0;
    wait_until("the queue to refuse", || {
        send(&collector, sent..sent + 500);
        sent += 500;
        collector.log().contains("refuses messages")
    });
    rabbit.eval(0, r#"rabbit_policy:delete(<<"/">>, <<"full">>, <<"test">>)"#);
    let worker = worker(&format!("{url}&group=slow"));
    worker.wait_for(0..sent);
    collector.wait_for_log("recovered");

    let alarm = "{resource_limit, disk, node()}";
    rabbit.eval(0, &format!("rabbit_alarm:set_alarm({{{alarm}, []}})"));
    wait_until("the broker to block", || {
        send(&collector, sent..sent + 10);
        sent += 10;
        collector.log().contains("blocks publishers: low on disk")
    });
    send(&collector, sent..sent + 1000);
    let newcomer = super::collector(&url);
    assert!(newcomer.wait_for_log("destination_down").contains("low on disk"));
    assert_eq!(worker.distinct().range(sent..).count(), 0);
    rabbit.eval(0, &format!("rabbit_alarm:clear_alarm({alarm})"));
    worker.wait_for(0..sent + 1000);
    assert_eq!(worker.numbers().iter().filter(|&&number| number >= sent).count(), 1000);
    assert_eq!(collector.stop()[0]["delivered"], sent + 1000);
}

pub fn a_full_worker_leaves_messages_with_the_broker(rabbit: &Rabbit) {
    let (url, aggregator) = (rabbit.url("full"), Aggregator::scripted("relp", |_| Verdict::Accept));
    aggregator.stop();
    let mut worker =
        worker_to(&format!("{url}&group=small"), &format!("{} --queue-size 2MiB", aggregator.url()));
    let mut collector = collector(&url);
    send(&collector, 0..80_000);
    assert_eq!(collector.stop()[0]["delivered"], 80_000);
    worker.wait_for_log("queue_filling");
    let depth = || worker.control("queue-depth").success().trim().parse::<u64>().unwrap();
    wait_until("the broker's backlog to be counted", || (60_000..100_000).contains(&depth()));
    assert!(worker.control("queue-status").success().contains("(source)"));
    aggregator.start();
    aggregator.expect(0..80_000);
    assert_eq!(worker.stop()[0]["dropped"], 0);
}

/// Publishes from inside the broker, which shares no code with the sidecar.
fn publish(rabbit: &Rabbit, exchange: &str, body: &str) {
    let key = r#"<<"durable.0.0.0.0.0.0.0.0.0.0">>"#;
    let publish = format!(
        r#"Name = rabbit_misc:r(<<"/">>, exchange, <<"{exchange}">>),
        {{ok, Message}} = mc_amqpl:message(Name, {key}, rabbit_basic:build_content(rabbit_basic:properties([]), <<{body}>>)),
        rabbit_queue_type:publish_at_most_once(Name, Message)"#
    );
    assert_eq!(rabbit.eval(0, &publish), "ok");
}

pub fn bodies_from_other_clients_are_read_or_counted(rabbit: &Rabbit) {
    let mut worker = configured(
        "max_message_size: 20",
        &format!("--from {}&group=g --to stdout", rabbit.url("other")),
        &[],
    );
    worker.wait_for_log("is connected");
    publish(rabbit, "other", r#""not a batch""#);
    publish(rabbit, "other", r#""NZB", 1, 0, 5:32/little, 2, 3, "app", "seq=0", "and half an entry""#);
    publish(rabbit, "other", r#""NZB", 1, 0, 25:32/little, 2, 0, "this is cut at seq=123456""#);
    worker.expect(0..2);
    publish(rabbit, "other", r#""NZB", 2, "from the future""#);
    assert!(worker.wait_for_log("disconnected").contains("upgrade this worker"));
    assert_eq!(worker.stop()[0]["dropped.undecodable"], 2);
    let ready = || rabbit.of_queue(0, "other.g.durable", "element(2, rabbit_queue_type:stat(Q))");
    wait_until("the newer batch to be back in the queue", || ready() == "1");
}

pub fn logins_and_certificates_are_checked(rabbit: &Rabbit, tls_port: u16, files: &Certificates) {
    rabbit.eval(0, r#"rabbit_vhost:add(<<"cf/logs">>, <<"test">>)"#);
    let all = r#"<<".*">>"#;
    rabbit.eval(0, &format!(r#"rabbit_auth_backend_internal:set_permissions(<<"ops">>, <<"cf/logs">>, {all}, {all}, {all}, <<"test">>)"#));
    let url = |vhost: &str, ca: &str| {
        format!("amqps://ops@127.0.0.1:{tls_port}/{vhost}?ca={}", files.path(ca, "pem").display())
    };
    let start = |args: String, password| {
        Sidecar::start_in(tempfile::tempdir().unwrap(), &args, &[("AMQP_PASSWORD", password)])
    };
    let password = files.path("password", "txt");
    fs::write(&password, format!("{}\r\n", Rabbit::PASSWORD)).unwrap();
    let good = url("cf%2Flogs", "ca");
    let worker = worker(&format!("{good}&group=g&password-file={}", password.display()));
    let collector = start(format!("--from unix://{{dir}}/in --to {good}"), Rabbit::PASSWORD);
    send(&collector, 0..5000);
    worker.expect(0..5000);
    let probe = |password| {
        let args = ["check", "--probe", "--from", "stdin", "--to", &good, "--data-dir"];
        Said::of(command().args(args).arg(collector.path("data")).env("AMQP_PASSWORD", password))
    };
    assert!(probe(Rabbit::PASSWORD).success().contains("ops may use the vhost cf/logs"));
    assert!(probe("hunter3").failure("do not work").contains("ACCESS_REFUSED"));

    for (url, password, cause) in [
        (good.clone(), "hunter3", "ACCESS_REFUSED"),
        (url("nowhere", "ca"), Rabbit::PASSWORD, "vhost nowhere not found"),
        (url("cf%2Flogs", "other-ca"), Rabbit::PASSWORD, "certificate"),
        (format!("amqp://ops@127.0.0.1:{tls_port}?"), Rabbit::PASSWORD, "amqp or amqps"),
    ] {
        let refused = start(format!("--from {url}&group=g --to {url}&exchange=next"), password);
        for alert in ["disconnected", "destination_down"] {
            let line = refused.wait_for_log(alert);
            assert!(line.contains(cause), "{line}");
        }
        assert!(!refused.log().contains("hunter"));
    }
}

pub fn a_restart_of_the_broker_loses_nothing(rabbit: &mut Rabbit) {
    let url = rabbit.url("restart");
    let (present, mut collector) =
        (worker(&format!("{url}&group=present")), collector(&format!("{url}&group=absent")));
    send(&collector, 0..5000);
    present.wait_for(0..2000);
    // RabbitMQ saves the name of a new quorum queue a moment later. Killed before that, it never recovers the queue.
    rabbit.eval(0, "lists:foreach(fun dets:sync/1, dets:all())");
    rabbit.kill(0);
    send(&collector, 5000..10_000);
    present.wait_for_log("disconnected");
    rabbit.start_node(0);
    for worker in [&present, &worker(&format!("{url}&group=absent"))] {
        worker.wait_for(0..10_000);
        assert_in_order_by_source(&worker.numbers());
    }
    present.wait_for_log("recovered");
    assert_eq!(collector.stop()[0]["delivered"], 10_000);
}
