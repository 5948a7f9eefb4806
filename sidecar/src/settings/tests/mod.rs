mod brokers;
mod docs;
mod manifests;
mod urls;
mod yaml;

use std::fs;

use super::{read::Context, *};

const LOGIN: [(&str, &str); 2] = [("FIREHOSE_CLIENT_ID", "nozzle"), ("FIREHOSE_CLIENT_SECRET", "hunter2")];

fn load_with(options: &Options, environment: &[(&str, &str)]) -> Result<Settings, String> {
    let context = Context::new(environment.iter().map(|&(name, value)| (name.into(), value.into())));
    options.load_in(&context).map_err(|mistakes| mistakes.to_string())
}

fn flags(from: &[&str], to: &[&str]) -> Options {
    let owned = |urls: &[&str]| urls.iter().map(|&url| url.into()).collect();
    Options { from: owned(from), to: owned(to), ..Options::default() }
}

/// Loads `options` with files in a new directory, whose path is left out of the mistakes.
fn load_files(mut options: Options, files: &[(&str, &[u8])]) -> Result<Settings, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::write(&path, bytes).unwrap();
        match *name {
            "config.yml" => options.config = Some(path),
            "manifest.yml" => options.manifest = Some(path),
            _ => {}
        }
    }
    load_with(&options, &LOGIN)
        .map_err(|error| error.replace(&format!("{}/", directory.path().display()), ""))
}

fn config(text: &str) -> Result<Settings, String> {
    load_files(Options::default(), &[("config.yml", text.as_bytes())])
}

fn endpoint_names(destination: &Destination) -> Vec<&str> {
    destination.endpoints.iter().map(|endpoint| &*endpoint.name).collect()
}

fn source_names(settings: &Settings) -> Vec<&str> {
    settings.sources.iter().map(|source| &*source.name).collect()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) {
    let error = result.unwrap_err();
    for part in parts {
        assert!(error.contains(part), "{part:?} is not in: {error}");
    }
}
