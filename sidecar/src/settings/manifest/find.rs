//! Finds the forwarding properties in a bare block, a deployment manifest or a runtime config.

use crate::{
    format::Instance,
    settings::read::{Field, Section},
};

#[derive(Clone, Copy)]
pub struct Kind {
    key: &'static str,
    /// The only job whose properties count. Others, such as syslog_storer, use the same key for other ends.
    job: Option<&'static str>,
}

pub const RELEASE: Kind = Kind { key: "syslog", job: Some("syslog_forwarder") };
pub const DAEMON_CONFIG: Kind = Kind { key: "syslog_daemon_config", job: None };

/// One job's properties.
pub struct Block<'a> {
    /// The instance group's own, then the deployment's.
    layers: Vec<Section<'a>>,
    pub instance: Instance,
}

impl<'a> Block<'a> {
    pub fn of(section: Section<'a>, instance: Instance) -> Self {
        Self { layers: vec![section], instance }
    }

    pub fn field(&self) -> &Field<'a> {
        &self.layers[0].field
    }

    /// An empty string counts as absent, being the default of many properties.
    pub fn get(&self, key: &'static str) -> Option<Field<'a>> {
        let found: Vec<_> = self.layers.iter().filter_map(|layer| layer.get(key)).collect();
        found.into_iter().next().filter(|field| !field.is_blank())
    }

    pub fn switch(&self, key: &'static str, default: bool) -> bool {
        self.get(key).and_then(|field| field.switch()).unwrap_or(default)
    }

    pub fn child(&self, key: &'static str) -> Self {
        let mut layers: Vec<_> = self.layers.iter().filter_map(|layer| layer.get(key)?.section()).collect();
        layers.push(Section::empty(self.field().clone()));
        Self { layers, instance: Instance::default() }
    }

    pub fn is_off(&self) -> bool {
        !self.switch("enable", true) || self.child("migration").switch("disabled", false)
    }

    /// BOSH ignores a property that the job does not have, so a manifest that works may hold some.
    pub fn note_unknown(&self) {
        self.layers.iter().for_each(Section::note_unknown);
    }
}

struct Candidate<'a> {
    /// Empty if it applies to every instance group.
    group: String,
    layers: Vec<Field<'a>>,
}

/// The block that applies to `instance`.
pub fn block<'a>(root: &Section<'a>, kind: Kind, instance: &Instance) -> Option<Block<'a>> {
    let mut candidates = candidates(root, kind);
    let is_ours = |candidate: &Candidate| !instance.group.is_empty() && candidate.group == instance.group;
    if candidates.iter().any(is_ours) {
        candidates.retain(is_ours);
    } else if !instance.group.is_empty() && candidates.iter().any(|candidate| candidate.group.is_empty()) {
        candidates.retain(|candidate| candidate.group.is_empty());
    }
    let (first, others) = candidates.split_first()?;
    let same = |other: &&Candidate| {
        other.layers.len() == first.layers.len()
            && other.layers.iter().zip(&first.layers).all(|(a, b)| a.equals(b))
    };
    if let Some(other) = others.iter().find(|other| !same(other)) {
        other.layers[0].refuse(format_args!(
            "differs from {}; set `instance.group` in the --config file, or give only the block that applies",
            first.layers[0].origin()
        ));
    }

    let mut instance = instance.clone();
    if instance.group.is_empty() && others.is_empty() {
        instance.group.clone_from(&first.group);
    }
    if instance.deployment.is_empty() && (root.has("instance_groups") || root.has("releases")) {
        instance.deployment = name(root);
    }
    let layer = |field: &Field<'a>| field.section().unwrap_or_else(|| Section::empty(field.clone()));
    Some(Block { layers: first.layers.iter().map(layer).collect(), instance })
}

fn candidates<'a>(root: &Section<'a>, kind: Kind) -> Vec<Candidate<'a>> {
    let global = properties(root, kind).or_else(|| root.get(kind.key));
    let mut found = Vec::new();
    // Before BOSH 2, instance groups were `jobs` and jobs were `templates`.
    for (list, is_group) in [("instance_groups", true), ("jobs", true), ("addons", false)] {
        for owner in mappings(root, list) {
            // In a pasted part of a manifest, `jobs` are jobs.
            let is_job = list == "jobs" && owner.has("release");
            let group = if is_group && !is_job { name(&owner) } else { String::new() };
            let mut jobs: Vec<_> = mappings(&owner, "jobs").chain(mappings(&owner, "templates")).collect();
            let shared = properties(&owner, kind).filter(|_| !is_job);
            jobs.extend(is_job.then_some(owner));

            let count = found.len();
            let counts = |job: &Section| kind.job.is_none_or(|wanted| name(job) == wanted);
            for job in jobs.iter().filter(|job| counts(job)) {
                found.extend(
                    properties(job, kind).map(|own| Candidate { group: group.clone(), layers: vec![own] }),
                );
            }
            let runs_it = jobs.is_empty() || jobs.iter().any(counts);
            if let Some(shared) = shared.filter(|_| runs_it && found.len() == count) {
                found.push(Candidate { group, layers: [shared].into_iter().chain(global.clone()).collect() });
            }
        }
    }
    found.extend(global.map(|global| Candidate { group: String::new(), layers: vec![global] }));
    found
}

fn mappings<'a>(section: &Section<'a>, key: &'static str) -> impl Iterator<Item = Section<'a>> + use<'a> {
    section.all(key).into_iter().filter(Field::is_mapping).filter_map(|field| field.section())
}

fn properties<'a>(owner: &Section<'a>, kind: Kind) -> Option<Field<'a>> {
    owner.all("properties").into_iter().find(Field::is_mapping)?.section()?.get(kind.key)
}

fn name(section: &Section) -> String {
    section.all("name").iter().find_map(Field::literal).unwrap_or_default().into()
}
