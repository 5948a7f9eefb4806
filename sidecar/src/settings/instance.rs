//! Which BOSH instance this is, for the line formats that say so.

use std::{fs, path::Path};

use serde_json::Value;

use super::{format::hostname, read::Section};
use crate::format::Instance;

pub const BOSH_ROOT: &str = "/var/vcap";

/// What the BOSH agent wrote under `root`; all empty on another machine.
pub fn of_machine(root: &Path) -> Instance {
    let file = |name| fs::read_to_string(root.join("instance").join(name)).unwrap_or_default().trim().into();
    // Only root can read this one.
    let spec: Value = serde_json::from_slice(&fs::read(root.join("bosh/spec.json")).unwrap_or_default())
        .unwrap_or_default();
    let networks = || spec["networks"].as_object().into_iter().flat_map(|networks| networks.values());
    let is_default =
        |network: &&Value| network["default"].as_array().is_some_and(|uses| uses.contains(&"gateway".into()));
    let network = networks().find(is_default).or_else(|| networks().next());
    Instance {
        address: network.and_then(|network| network["ip"].as_str()).unwrap_or_default().into(),
        deployment: file("deployment"),
        group: file("name"),
        az: file("az"),
        id: file("id"),
        index: spec["index"].as_u64().map(|index| index.to_string()).unwrap_or_default(),
        ..Instance::default()
    }
}

/// Lets the YAML file's `instance` override what the machine says.
pub fn read(section: &Section, mut instance: Instance) -> Instance {
    instance.address = section.get("address").and_then(|field| hostname(&field)).unwrap_or(instance.address);
    for (key, value) in [
        ("director", &mut instance.director),
        ("environment", &mut instance.environment),
        ("deployment", &mut instance.deployment),
        ("group", &mut instance.group),
        ("az", &mut instance.az),
        ("id", &mut instance.id),
        ("index", &mut instance.index),
    ] {
        if let Some(text) = section.text(key) {
            *value = text;
        }
    }
    section.finish();
    instance
}
