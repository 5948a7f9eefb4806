//! How many messages wait for a worker. The broker counts only batches, so those that it still has are an estimate.

use std::collections::VecDeque;

use crate::{queue::Class, wire::broker};

/// The batches that the broker still has are taken to be like this many that came last.
const SAMPLE: usize = 64;

#[derive(Default)]
pub struct Backlog {
    /// The messages in each batch that has arrived and is not yet queued, oldest first.
    held: VecDeque<u64>,
    recent: [VecDeque<u64>; 2],
}

impl Backlog {
    pub fn arrived(&mut self, body: &[u8]) {
        let read = broker::read_body(body, 0).map(|(class, messages)| (class, messages.count() as u64));
        let (class, count) = read.unwrap_or((Class::Durable, 0));
        self.held.push_back(count);
        if count > 0 {
            self.recent[class].push_front(count);
            self.recent[class].truncate(SAMPLE);
        }
    }

    pub fn queued(&mut self) {
        self.held.pop_front();
    }

    /// `batches` are those in the broker's queues of each class.
    pub fn messages(&self, batches: [u64; 2]) -> u64 {
        let estimate = |class: Class| {
            let (recent, batches) = (&self.recent[class], batches[class]);
            (batches * recent.iter().sum::<u64>()).checked_div(recent.len() as u64).unwrap_or(batches)
        };
        self.held.iter().sum::<u64>() + Class::ALL.map(estimate).iter().sum::<u64>()
    }
}
