//! The fake's fan-out: a copy for each subscription, split among its connections.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};

use super::encode;
use crate::envelope::v1::EventType;
use crate::settings::Selection;
use crate::{Encoding, Envelope, lock};

/// Connections with equal subscriptions share a stream.
#[derive(Clone, PartialEq)]
pub(super) struct Subscription {
    pub encoding: Encoding,
    pub id: String,
    pub selection: Selection,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Close(u16),
    /// The gateway's routine close.
    Timeout,
    Cut,
    Silence,
}

/// What waits for one connection.
#[derive(Default)]
pub(super) struct Outbox {
    pub state: Mutex<Waiting>,
    pub changed: Notify,
}

#[derive(Default)]
pub(super) struct Waiting {
    /// V1 protobuf or the gateway's JSON.
    pub messages: Vec<Vec<u8>>,
    pub dropped: u64,
    pub pong: Option<Vec<u8>>,
    pub ping: bool,
    pub ending: Option<Ending>,
}

pub(super) struct Doppler {
    groups: Mutex<Vec<Group>>,
    backlog: usize,
    pub count: watch::Sender<usize>,
}

struct Group {
    subscription: Subscription,
    outboxes: Vec<Arc<Outbox>>,
    pushed: u64,
}

impl Outbox {
    pub fn change(&self, change: impl FnOnce(&mut Waiting)) {
        change(&mut lock(&self.state));
        self.changed.notify_one();
    }
}

impl Subscription {
    pub fn messages(&self, envelope: &Envelope<'_>) -> Vec<Vec<u8>> {
        let is_in_app_stream = || {
            use EventType::{ContainerMetric, HttpStartStop, LogMessage};
            matches!(envelope.v1_type(), Some(LogMessage | HttpStartStop | ContainerMetric))
        };
        match self.encoding {
            _ if !self.selection.admits(envelope) => Vec::new(),
            Encoding::V1 if self.selection.app.is_some() && !is_in_app_stream() => Vec::new(),
            Encoding::V1 => encode::v1(envelope),
            Encoding::V2 => vec![encode::json(envelope).into()],
        }
    }
}

impl Doppler {
    pub fn new(backlog: usize) -> Self {
        Self { groups: Mutex::default(), backlog, count: watch::Sender::new(0) }
    }

    pub fn join(&self, subscription: &Subscription) -> Arc<Outbox> {
        let (mut groups, outbox) = (lock(&self.groups), Arc::new(Outbox::default()));
        match groups.iter_mut().find(|group| group.subscription == *subscription) {
            Some(group) => group.outboxes.push(outbox.clone()),
            None => groups.push(Group {
                subscription: subscription.clone(),
                outboxes: vec![outbox.clone()],
                pushed: 0,
            }),
        }
        self.count.send_modify(|count| *count += 1);
        outbox
    }

    /// Takes the connection out of its subscription, and has it end once its backlog is sent.
    pub fn end(&self, outbox: &Arc<Outbox>, ending: Ending) {
        self.end_those(|other| Arc::ptr_eq(other, outbox), ending);
    }

    pub fn end_all(&self, ending: Ending) {
        self.end_those(|_| true, ending);
    }

    fn end_those(&self, chosen: impl Fn(&Arc<Outbox>) -> bool, ending: Ending) {
        let mut groups = lock(&self.groups);
        for outbox in
            groups.iter_mut().flat_map(|group| group.outboxes.extract_if(.., |outbox| chosen(outbox)))
        {
            outbox.change(|waiting| waiting.ending = Some(ending));
        }
        groups.retain(|group| !group.outboxes.is_empty());
        self.count.send_replace(groups.iter().map(|group| group.outboxes.len()).sum());
    }

    pub fn push(&self, envelope: &Envelope<'_>) {
        for group in lock(&self.groups).iter_mut() {
            // Scattered like the real choice, but the same in every run.
            group.pushed += 1;
            let choice = BuildHasherDefault::<DefaultHasher>::default().hash_one(group.pushed) as usize;
            self.queue(&group.outboxes[choice % group.outboxes.len()], group.subscription.messages(envelope));
        }
    }

    pub fn push_to_all(&self, envelope: &Envelope<'_>) {
        for group in lock(&self.groups).iter() {
            group
                .outboxes
                .iter()
                .for_each(|outbox| self.queue(outbox, group.subscription.messages(envelope)));
        }
    }

    pub fn push_garbage(&self, bytes: &[u8]) {
        lock(&self.groups)
            .iter()
            .flat_map(|group| &group.outboxes)
            .for_each(|outbox| self.queue(outbox, vec![bytes.into()]));
    }

    fn queue(&self, outbox: &Outbox, messages: Vec<Vec<u8>>) {
        outbox.change(|waiting| {
            if waiting.messages.len() < self.backlog {
                waiting.messages.extend(messages);
            } else {
                waiting.dropped += messages.len() as u64;
            }
        });
    }
}
