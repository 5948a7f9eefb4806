//! Solr as a destination.

use std::os::unix::net::UnixDatagram;

use nozzle_sdk::testing::Sample;
use serde_json::{Value, json};

use super::*;

#[test]
#[ignore = "needs Solr and RabbitMQ: run .ci/install-brokers"]
fn solr() {
    let (solr, rabbit) = (Solr::start(), Rabbit::start(1, ""));
    // Something for it to refuse. A field's type cannot change once it is in the index.
    solr.post("schema", &json!({"add-field": {"name": "procid_s", "type": "pint"}}));
    any_text_and_every_envelope_is_found(&solr);
    a_resend_makes_no_second_document(&solr, &rabbit);
    a_spike_arrives_at_an_even_rate(&solr, &rabbit);
    one_refused_document_does_not_hold_back_its_batch(&solr);
}

/// The URL, with a field that tells this case's documents from the others.
fn url(solr: &Solr, case: &str) -> String {
    format!("{}&extra-fields=case:{case}&commitWithin=300", solr.url())
}

fn send_bytes(sidecar: &Sidecar, line: &[u8]) {
    UnixDatagram::unbound().unwrap().send_to(line, sidecar.path("in")).unwrap();
}

fn numbers(documents: &[Value]) -> BTreeSet<u64> {
    documents.iter().filter_map(|document| number(document["message_t"].as_str()?)).collect()
}

fn any_text_and_every_envelope_is_found(solr: &Solr) {
    let platform = Platform::start();
    let mut sidecar = firehose_collector(&platform, "", &solr.url());
    let long = "x".repeat(100_000);
    let texts: [(&[u8], &str); 5] = [
        (br#"a 3.5" floppy"#, r#"a 3.5" floppy"#),
        (b"bell \x07 nul \0 escape \x1b[0m", "bell \x07 nul \0 escape \x1b[0m"),
        (b"latin \xe9 and \xed\xa0\x80 surrogate", "latin \u{fffd} and \u{fffd}\u{fffd}\u{fffd} surrogate"),
        (br#""},{"id":"forged\"#, r#""},{"id":"forged\"#),
        (&[long.as_bytes(), b" enormous"].concat(), &format!("{long} enormous")),
    ];
    for (text, _) in texts {
        send_bytes(&sidecar, &[b"<11>1 2026-03-04T06:06:07.5+01:00 - rep - - - ", text].concat());
    }
    let words = [r#""3.5\" floppy""#, "escape", "surrogate", "forged", "enormous"];
    for (word, (_, stored)) in words.into_iter().zip(texts) {
        let found = &solr.find(&format!("message_t:{word} AND host_s:collector-7 AND severity_s:err"), 1)[0];
        assert_eq!(
            (&found["message_t"], &found["time_dt"]),
            (&json!(stored), &json!("2026-03-04T05:06:07.500Z"))
        );
    }

    platform.push(Sample::log("guid", "hello").tag("app_name", "shop").tag([0xff; 40_000], [0xff; 40_000]));
    platform.push(Sample::counter("router", "requests", 2, u64::MAX));
    platform.push(Sample::gauge("cell", &[("load", 0.5, "%")]));
    platform.push(Sample::gauge("cell", &[("broken", f64::NAN, "%")]));
    platform.push(Sample::timer("router", "http", 1000, 3500));
    for query in [
        r#"message_t:hello AND app_s:shop AND tags_ss:"app_name=shop""#,
        "name_s:requests AND delta_d:2 AND total_d:[1e19 TO *]",
        "name_s:load AND value_d:[0.4 TO 0.6]",
        "name_s:broken",
        "event_type_s:HttpStartStop AND duration_l:2500",
    ] {
        solr.find(query, 1);
    }
    let totals = &sidecar.stop()[0];
    assert_eq!((totals["delivered"], solr.count("*:*")), (10, 10));
}

fn a_resend_makes_no_second_document(solr: &Solr, rabbit: &Rabbit) {
    let (to, broker) = (url(solr, "resend"), rabbit.url("resend"));
    let mut worker = worker_to(&format!("{broker}&group=index"), &format!("{to} --to stdout"));
    let mut collector = collector(&format!("{to} --to {broker}"));
    (0..100).for_each(|_| send_bytes(&collector, b"<14>same: seq=7"));
    solr.find("case_s:resend", 100);
    // Without its state, the collector sends all that is on its disk again, by both routes.
    wait_until("the first round", || worker.numbers().len() == 100);
    collector.kill();
    (0..3).for_each(|file| fs::remove_file(collector.path(&format!("data/queue/state-{file}"))).unwrap());
    collector.restart();
    wait_until("the second round", || worker.numbers().len() == 200);
    assert_eq!([collector.stop()[0]["delivered"], worker.stop()[0]["delivered"]], [100, 200]);
    solr.post("update", &json!({"commit": {}}));
    assert_eq!(solr.count("case_s:resend"), 100);
}

fn one_refused_document_does_not_hold_back_its_batch(solr: &Solr) {
    let mut sidecar = collector(&url(solr, "refused"));
    send(&sidecar, 0..700);
    send_bytes(&sidecar, b"<14>1 - host app not-a-number - - refused");
    send(&sidecar, 700..2000);
    assert!(numbers(&solr.find("case_s:refused AND app_s:rep", 2000)).into_iter().eq(0..2000));
    solr.find("case_s:refused AND structured_data_t:set_aside", 1);
    assert_eq!(sidecar.stop()[0]["dropped.set_aside"], 1);
    assert!(
        fs::read_to_string(sidecar.path("data/set-aside.jsonl"))
            .unwrap()
            .contains("Error adding field 'procid_s'")
    );
}

fn a_spike_arrives_at_an_even_rate(solr: &Solr, rabbit: &Rabbit) {
    const LIMIT: u64 = 1000;
    let broker = rabbit.url("spike");
    let _worker =
        worker_to(&format!("{broker}&group=index"), &format!("{}&rate={LIMIT}", url(solr, "spike")));
    let collector = collector(&broker);
    for (numbers, rate) in [(0..1000, 500), (1000..11_000, 5000), (11_000..12_000, 500)] {
        send_unix(&collector.path("in"), paced(numbers, rate));
    }
    let documents = solr.find("case_s:spike", 12_000);
    assert!(numbers(&documents).into_iter().eq(0..12_000));

    // Above its low 20 bits, Solr's version of a document is the millisecond in which it took it.
    let times: Vec<_> =
        documents.iter().map(|document| document["_version_"].as_u64().unwrap() >> 20).collect();
    let first = *times.iter().min().unwrap();
    let mut seconds = vec![0; (times.iter().max().unwrap() - first) as usize / 1000 + 1];
    times.iter().for_each(|time| seconds[(time - first) as usize / 1000] += 1);
    println!("documents in each second: {seconds:?}");
    assert!(seconds.iter().all(|&count| count <= LIMIT * 13 / 10), "{seconds:?}");
}
