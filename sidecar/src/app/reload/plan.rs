//! What a reload makes of each source. Making the plan disturbs nothing that runs.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_rustls::TlsAcceptor;

use crate::{
    app::{
        Plant,
        source::{Opened, RunningSource},
    },
    input::{Group, firehose},
    net::tls,
    settings::{Settings, Source, SourceKind, Tls},
};

#[derive(Default)]
pub struct Plan {
    pub kept: Vec<RunningSource>,
    /// Listeners that stay open, and greet their next connections with these certificates.
    pub renewed: Vec<(RunningSource, TlsAcceptor)>,
    /// The Firehose keeps nothing for a nozzle that is away, so the old one reads on until the new one does.
    pub relieved: Vec<(RunningSource, Group)>,
    /// The old one must end before the new one can open.
    pub replaced: Vec<(RunningSource, Group)>,
    pub removed: Vec<RunningSource>,
    pub added: Vec<Opened>,
}

impl Plan {
    pub async fn new(plant: &Plant, settings: &Settings) -> Result<Self> {
        let mut plan = Self { removed: plant.roster.borrow().sources.clone(), ..Self::default() };
        for group in Group::all(settings) {
            let old = plan.removed.extract_if(.., |old| takes_place_of(&group, &old.group)).next();
            let Some(old) = old else {
                plan.added.extend(plant.open_source(group, settings)?);
                continue;
            };
            // A read of stdin cannot be called off, so a second reader would lose lines to the first.
            if old.group == group || group.first().kind == SourceKind::Stdin {
                plan.kept.push(old);
            } else if let Some(acceptor) = acceptor(group.first(), old.group.first())? {
                plan.renewed.push((RunningSource { group, ..old }, acceptor));
            } else if let SourceKind::Firehose(new) = &group.first().kind {
                // A subscription that works is not given up for one that does not.
                if old.meter.readings().firehose.is_some_and(|firehose| firehose.connections > 0) {
                    let mut steps = firehose::builder(new)?.probe().await.into_iter();
                    steps.try_for_each(|step| step.outcome.map(drop)).with_context(|| group.name())?;
                }
                plan.relieved.push((old, group));
            } else {
                plan.replaced.push((old, group));
            }
        }
        Ok(plan)
    }
}

/// Whether the two cannot be open together: they have one name or one address, or both are the file tailer.
fn takes_place_of(new: &Group, old: &Group) -> bool {
    use SourceKind::{Files, Relp, Stdin, Tcp, Udp, UnixDatagram, UnixStream};
    match (&new.first().kind, &old.first().kind) {
        (Files(_), Files(_)) | (Stdin, Stdin) => true,
        (UnixDatagram(a) | UnixStream(a), UnixDatagram(b) | UnixStream(b)) => a == b,
        (Udp { address: a, .. }, Udp { address: b, .. })
        | (
            Tcp { address: a, .. } | Relp { address: a, .. },
            Tcp { address: b, .. } | Relp { address: b, .. },
        ) => a == b && (a.port != 0 || new.name() == old.name()),
        (new_kind, old_kind) => {
            std::mem::discriminant(new_kind) == std::mem::discriminant(old_kind) && new.name() == old.name()
        }
    }
}

/// For a TLS listener that differs from `old` in its certificates alone.
fn acceptor(new: &Source, old: &Source) -> Result<Option<TlsAcceptor>> {
    let take_tls = |source: &Source| -> (Option<Tls>, Source) {
        let mut rest = source.clone();
        let (SourceKind::Tcp { tls, .. } | SourceKind::Relp { tls, .. }) = &mut rest.kind else {
            return (None, rest);
        };
        (tls.take(), rest)
    };
    match (take_tls(new), take_tls(old)) {
        ((Some(tls), new), (Some(_), old)) if new == old => {
            Ok(Some(Arc::new(tls::server_config(&tls)?).into()))
        }
        _ => Ok(None),
    }
}
