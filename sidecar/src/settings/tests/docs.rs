//! Every settings sample in the manual loads.

use clap::Parser;

use super::*;

const PAGES: [&str; 5] = ["settings.md", "migrating.md", "formats.md", "scaling.md", "../README.md"];

fn samples(language: &str) -> Vec<String> {
    let pages = PAGES
        .map(|page| fs::read_to_string(format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    let blocks = pages.iter().flat_map(|page| page.split("```").skip(1).step_by(2));
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(String::from).collect()
}

/// With the files and variables that the samples name.
fn load_sample(mut options: Options, text: &str) {
    let directory = tempfile::tempdir().unwrap();
    let own = rcgen::generate_simple_self_signed([]).unwrap();
    let (cert, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    for (name, text) in
        [("sample", text), ("ca.pem", &cert), ("own.pem", &cert), ("own.key", &key), ("secret", "s")]
    {
        fs::write(directory.path().join(name), text).unwrap();
    }
    for path in [&mut options.config, &mut options.manifest].into_iter().flatten() {
        *path = directory.path().join("sample");
    }
    let environment = [
        &LOGIN[..],
        &[("SPLUNK_AUTHORIZATION", "Splunk t"), ("CHAT_WEBHOOK", "https://chat.example.com/key")],
    ]
    .concat();
    let settings = load_with(&options, &environment).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(settings.notes, [""; 0], "{text}");
}

#[test]
fn yaml_samples_load() {
    let samples = samples("yaml");
    assert!(samples.len() >= 6);
    for text in samples {
        let unless = |key, url| if text.contains(key) { vec![] } else { vec![url] };
        let mut options = flags(&unless("sources:", "stdin"), &unless("destinations:", "stdout"));
        *(if text.starts_with("properties:") { &mut options.manifest } else { &mut options.config }) =
            Some("".into());
        load_sample(options, &text);
    }
}

#[test]
fn command_samples_load() {
    #[derive(Parser)]
    struct Run {
        #[command(flatten)]
        options: Options,
    }
    let blocks = samples("sh").concat().replace("\\\n", "");
    let commands: Vec<_> = blocks.lines().filter_map(|line| line.strip_prefix("nozzle-sidecar ")).collect();
    assert!(commands.len() >= 3);
    for command in commands {
        let Run { options } = Run::parse_from(command.split_whitespace().map(|word| word.trim_matches('\'')));
        load_sample(options, "syslog: {address: logs.example.com}");
    }
}
