//! Who gets what, and in which order.

use std::{os::unix::net::UnixDatagram, thread};

use nix::sys::signal::Signal;
use nozzle_sdk::testing::Sample;

use super::*;

pub fn one_group_shares_and_each_group_gets_all(rabbit: &Rabbit) {
    let url = rabbit.url("shares");
    let pair = [0, 1].map(|_| worker(&format!("{url}&group=pair")));
    let third = worker(&format!("{url}&group=third"));
    let mut collectors = [0, 1].map(|_| collector(&url));
    thread::scope(|scope| {
        for (collector, numbers) in collectors.iter().zip([0..30_000, 30_000..60_000]) {
            scope.spawn(|| send_unix(&collector.path("in"), paced(numbers, 10_000)));
        }
    });
    for group in [&Pool(&pair) as &dyn Receiver, &third] {
        group.wait_for(0..60_000);
        assert_eq!(group.numbers().len(), 60_000);
    }
    let share = pair[0].numbers().len();
    println!("the pair's shares: {share} and {}", 60_000 - share);
    assert!((21_000..39_000).contains(&share), "{share}");
    assert_eq!(collectors.each_mut().map(|collector| collector.stop()[0]["delivered"]), [30_000; 2]);
}

pub fn killing_a_worker_loses_nothing(rabbit: &Rabbit) {
    let url = rabbit.url("kill");
    let mut pair = [0, 1].map(|_| worker(&format!("{url}&group=pair")));
    let collector = collector(&url);
    thread::scope(|scope| {
        scope.spawn(|| send_unix(&collector.path("in"), paced(0..10_000, 10_000)));
        wait_until("the worker to be busy", || pair[0].numbers().len() > 1000);
        // Frozen, it is still sent its share, which it never acknowledges.
        pair[0].signal(Signal::SIGSTOP);
    });
    send_unix(&collector.path("in"), paced(10_000..20_000, 10_000));
    pair[0].kill();
    pair[1].wait_for(10_000..20_000);
    // What it had acknowledged is in its own queue.
    pair[0].restart();
    Pool(&pair).wait_for(0..20_000);
}

pub fn a_worker_writes_what_its_collector_would(rabbit: &Rabbit) {
    let (url, platform) = (rabbit.url("whole"), Platform::start());
    let outputs = ["format=json", "format=rfc5424", "format=solr", "format=json&events=CounterEvent"];
    let peers = outputs.map(|_| [Aggregator::tcp(), Aggregator::tcp()]);
    let to = |side: usize| {
        let urls = peers.iter().zip(outputs).map(|(pair, options)| format!("{}?{options}", pair[side].url()));
        urls.collect::<Vec<_>>().join(" --to ")
    };
    let _worker = worker_to(&format!("{url}&group=all"), &to(1));
    let mut collector = firehose_collector(&platform, "", &format!("{url} --from stdin --to {}", to(0)));

    std::io::Write::write_all(&mut collector.stdin(), b"a plain line\n").unwrap();
    let now =
        jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now()).strftime("%b %e %T").to_string();
    for line in
        [format!("<13>{now} local[7]: no host").as_bytes(), b"<13>bytes \xff\x01", message(1).as_bytes()]
    {
        UnixDatagram::unbound().unwrap().send_to(line, collector.path("in")).unwrap();
    }
    platform.push(Sample::log("app", b"two\nlines \xfe").tag("app_name", "shop"));
    platform.push(Sample::counter("router", "requests", 2, 40));
    platform.push(Sample::gauge("cell", &[("load", 0.5, "")]));
    for ([direct, relayed], count) in peers.iter().zip([7, 7, 7, 1]) {
        wait_until("both to have all", || direct.lines().len() == count && relayed.lines().len() == count);
        assert_eq!(direct.lines(), relayed.lines());
    }
    assert!(peers[1][1].wait_for_line("a plain line").contains(" collector-7 "));
    assert!(peers[1][1].wait_for_line("no host").contains(" collector-7 local 7 "));

    platform.truncating_buffer(12);
    peers[3][1].wait_for_line("DroppedMessages");
    assert!(
        peers[1][1].wait_for_line(r#"kind="truncating_buffer""#).contains(" collector-7 nozzle-sidecar ")
    );
    // A collector's alerts pass a worker's filter too.
    peers[3][1].wait_for_line(r#""kind":"truncating_buffer""#);
}

pub fn order_holds_while_the_pool_grows(rabbit: &Rabbit) {
    let (url, seen) = (format!("{}&partitions=6", rabbit.url("order")), Aggregator::tcp());
    // The limit leaves a backlog in the first worker, which the others must not overtake.
    let mut first = worker_to(&format!("{url}&group=pool&worker=1/1"), &format!("{}?rate=4000", seen.url()));
    let (collector, unordered) = (collector(&url), worker(&format!("{}&group=plain", rabbit.url("order"))));
    let mut pool = [1, 2, 3].map(|i| {
        worker_to(&format!("{url}&group=pool&worker={i}/3"), &format!("{} --to stdout", seen.url()))
    });
    send(&collector, 0..6000);
    seen.wait_for(0..500);
    assert_eq!(Pool(&pool).numbers(), [0; 0]);
    thread::scope(|scope| {
        scope.spawn(|| send_unix(&collector.path("in"), paced(6000..9000, 2000)));
        assert_eq!(first.stop()[0]["queued"], 0);
    });
    send(&collector, 9000..10_000);
    seen.wait_for(0..10_000);
    Pool(&pool).wait_for(9000..10_000);
    assert_eq!(seen.numbers().len(), 10_000);
    assert_in_order_by_source(&seen.numbers());

    let sources =
        pool.each_mut().map(|worker| worker.numbers().iter().map(|n| n % 16).collect::<BTreeSet<_>>().len());
    assert!(sources.iter().sum::<usize>() == 16 && !sources.contains(&0), "{sources:?}");
    unordered.wait_for(0..10_000);
}

pub fn the_short_lived_class_stays_short_lived(rabbit: &Rabbit) {
    let url = rabbit.url("classes");
    let yaml = |lifetime| {
        format!("queue: {{short_lived: {{keep: {{pattern: 'seq=1'}}, expire_after: {lifetime}}}}}")
    };
    let args = format!("--from unix://{{dir}}/in --to {url}&group=late");
    let mut hasty = configured(&yaml("5s"), &args, &[]);
    send(&hasty, 0..20);
    assert_eq!(hasty.stop()[0]["delivered"], 20);
    let kinds = ["durable", "short-lived"]
        .map(|class| rabbit.of_queue(0, &format!("classes.late.{class}"), "amqqueue:get_type(Q)"));
    assert_eq!(kinds, ["rabbit_quorum_queue", "rabbit_classic_queue"]);
    let ready = || rabbit.of_queue(0, "classes.late.short-lived", "element(2, rabbit_queue_type:stat(Q))");
    wait_until("the broker to expire them", || ready() == "0");

    let patient = configured(&yaml("10m"), &args, &[]);
    send(&patient, 100..300);
    let worker = worker(&format!("{url}&group=late"));
    worker.wait_for(100..300);
    assert!(worker.distinct().into_iter().eq([0].into_iter().chain(2..10).chain(100..300)));
    let is_in = |log: &str, text: &str| {
        let mut segments = worker
            .segments()
            .into_iter()
            .filter(|path| path.file_name().unwrap().to_string_lossy().contains(log));
        segments.any(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text))
    };
    assert!(is_in("short", "seq=150") && !is_in("durable", "seq=150") && is_in("durable", "seq=250"));
}
