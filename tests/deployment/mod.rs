//! The samples in `examples/`, each given to the program that it is written for.

mod bosh;
mod cf_app;
mod monitoring;
mod systemd;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::support::Said;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn sample(path: &str) -> String {
    fs::read_to_string(repository("examples").join(path)).unwrap()
}

/// The sample, with each text that the operator would fill in replaced.
#[track_caller]
fn filled(path: &str, values: &[(&str, &str)]) -> String {
    values.iter().fold(sample(path), |text, (blank, value)| {
        assert!(text.contains(blank), "{path} has no `{blank}`");
        text.replace(blank, value)
    })
}

/// As Ruby reads it, which BOSH and the Cloud Controller are written in.
fn yaml(text: &str) -> Value {
    let to_json = ["-ryaml", "-rjson", "-e", "puts YAML.safe_load(ARGV[0]).to_json", "--", text];
    Said::of(Command::new("ruby").args(to_json)).success().parse().unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
