//! Three nodes, of which the one that matters most is killed.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::*;

/// Odd numbers are short-lived.
const ODD_ONES_SHORT_LIVED: &str = "queue: {short_lived: {keep: {pattern: 'seq=[0-9]*[13579]$'}}}";

#[test]
#[ignore = "needs RabbitMQ: run .ci/install-brokers"]
fn killing_the_leader_loses_no_durable_message() {
    let mut rabbit = Rabbit::start(3, "");
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&arrivals);
    let seen = Aggregator::scripted("tcp", move |line| {
        record.lock().unwrap().extend(number(line).map(|number| (number, Instant::now())));
        Verdict::Accept
    });
    // Queues live where they are declared, so one node has both of them and both connections.
    let url = rabbit.url_from(1, "logs");
    let worker = worker_to(&format!("{url}&group=g"), &seen.url());
    let mut collector =
        configured(ODD_ONES_SHORT_LIVED, &format!("--from unix://{{dir}}/in --to {url}"), &[]);
    let (leader, socket) = (rabbit.leader("logs.g.durable"), collector.path("in"));
    assert_eq!((leader, rabbit.leader("logs.g.short-lived")), (1, 1));

    // One message of each class a second.
    let killed = thread::scope(|scope| {
        scope.spawn(|| {
            for second in paced(0..14, 1) {
                send_unix(&socket, [2 * second, 2 * second + 1]);
            }
        });
        seen.wait_for(0..6);
        rabbit.kill(leader);
        let killed = Instant::now();
        send_unix(&socket, [100, 101]);
        killed
    });
    seen.wait_for(26..28);
    for (class, parity) in [("durable", 0), ("short-lived", 1)] {
        let sent: BTreeSet<u64> = (0..28).chain([100, 101]).filter(|number| number % 2 == parity).collect();
        let arrivals: Vec<_> =
            arrivals.lock().unwrap().iter().copied().filter(|(n, _)| sent.contains(n)).collect();
        let lost = sent.difference(&seen.distinct()).count();
        let resumed = arrivals.iter().find(|(number, _)| *number >= 6).unwrap().1 - killed;
        let twice = arrivals.len() + lost - sent.len();
        println!("{class}: {} sent, {lost} lost, {twice} twice, resumed after {resumed:.2?}", sent.len());
        assert!(resumed < Duration::from_secs(10) && (lost == 0 || class == "short-lived"));
    }

    collector.wait_for_log("use the replicated ones");
    rabbit.start_node(leader);
    collector.wait_for_log("use the unreplicated queues");
    send_unix(&socket, 200..300);
    seen.wait_for(200..300);
    worker.wait_for_log("recovered");
    assert_eq!(collector.stop()[0]["dropped"], 0);
}
