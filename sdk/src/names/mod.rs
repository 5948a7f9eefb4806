//! Adds app, space and org names to the envelopes that lack them. No envelope waits for an answer.

mod lookup;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

pub(crate) use self::lookup::look_up;
use crate::Envelope;
use crate::envelope::wire::{self, Put, Value};
use crate::envelope::{Uuid, guid};

/// The names first; the ids only come along with them.
const KEYS: [&str; 5] = ["app_name", "space_name", "organization_name", "space_id", "organization_id"];
/// Some 30 MiB at most, and more apps than any foundation has.
const MAX_APPS: usize = 100_000;

/// The values for [`KEYS`]; empty where unknown.
type Values = [Box<str>; KEYS.len()];

pub(crate) struct Names {
    cache: RefCell<Cache>,
    cache_time: Duration,
    wanted: Notify,
}

#[derive(Default)]
struct Cache {
    apps: HashMap<Uuid, App>,
    queue: VecDeque<Uuid>,
    swept_at: Option<Instant>,
}

struct App {
    /// Kept in use past its time, until a newer answer comes.
    values: Option<Values>,
    /// `None` while it is being asked for.
    fresh_until: Option<Instant>,
}

impl Names {
    pub fn new(cache_time: Duration) -> Self {
        Self { cache: RefCell::default(), cache_time, wanted: Notify::new() }
    }

    /// Writes `envelope` with its missing names to `out`, and returns whether it did.
    pub fn complete(&self, envelope: &Envelope<'_>, now: Instant, out: &mut Vec<u8>) -> bool {
        let mut filled = [false; KEYS.len()];
        for (key, value) in envelope.sent_tags() {
            if let Some(index) = KEYS.iter().position(|known| key == *known) {
                filled[index] = !value.is_empty();
            }
        }
        if filled[..3] == [true; 3] {
            return false;
        }
        // A process other than `web` has a source id of its own. Components have names, not GUIDs.
        let Some(id) = envelope.sent_tag("app_id").and_then(guid).or_else(|| guid(envelope.source_id()))
        else {
            return false;
        };
        let mut cache = self.cache.borrow_mut();
        if cache.want(id, now) {
            self.wanted.notify_one();
        }
        let Some(values) = cache.apps.get(&id).and_then(|app| app.values.as_ref()) else { return false };
        let added = || {
            KEYS.iter().zip(values).zip(filled).filter(|((_, value), filled)| !filled && !value.is_empty())
        };

        out.clear();
        let tag_field = envelope.encoding().tag_field();
        let mut fields = wire::fields(envelope.as_bytes());
        let mut before = fields.rest;
        while let Some(field) = fields.next() {
            let is_replaced = matches!(field, (number, Value::Bytes(entry)) if number == tag_field
                && wire::pair(entry).is_some_and(|(key, value)| value.is_empty() && added().any(|((added, _), _)| key == added.as_bytes())));
            if !is_replaced {
                out.extend_from_slice(&before[..before.len() - fields.rest.len()]);
            }
            before = fields.rest;
        }
        added().for_each(|((key, value), _)| out.put_pair(tag_field, key.as_bytes(), value.as_bytes()));
        true
    }

    /// The apps to ask for next. They stay queued until they are [`answered`](Self::answered).
    fn next_batch(&self, size: usize) -> Vec<Uuid> {
        self.cache.borrow().queue.iter().take(size).copied().collect()
    }

    fn answered(&self, asked: &[Uuid], mut found: HashMap<Uuid, Values>, now: Instant) {
        let cache = &mut *self.cache.borrow_mut();
        for id in cache.queue.drain(..asked.len()) {
            let Some(app) = cache.apps.get_mut(&id) else { continue };
            let values = found.remove(&id);
            app.fresh_until =
                Some(now + if values.is_some() { self.cache_time } else { self.cache_time / 10 });
            // A deleted app's last envelopes keep its name.
            app.values = values.or(app.values.take());
        }
        if cache.swept_at.is_none_or(|swept| now - swept >= self.cache_time) {
            cache.swept_at = Some(now);
            cache.forget_unused(now, 12 * self.cache_time);
        }
    }
}

impl Cache {
    /// Queues the app if its entry is missing or old, and returns whether it did.
    fn want(&mut self, id: Uuid, now: Instant) -> bool {
        match self.apps.get_mut(&id) {
            Some(app) if app.fresh_until.is_none_or(|until| now < until) => return false,
            Some(app) => app.fresh_until = None,
            None => {
                if self.apps.len() >= MAX_APPS {
                    // At most once a second, as it walks the whole cache.
                    if self.swept_at.is_none_or(|swept| now - swept >= Duration::from_secs(1)) {
                        self.swept_at = Some(now);
                        self.forget_unused(now, Duration::ZERO);
                    }
                    return false;
                }
                self.apps.insert(id, App { values: None, fresh_until: None });
            }
        }
        self.queue.push_back(id);
        true
    }

    /// An entry that has been stale for `time` has not been used for as long.
    fn forget_unused(&mut self, now: Instant, time: Duration) {
        self.apps.retain(|_, app| app.fresh_until.is_none_or(|until| now < until + time));
    }
}
