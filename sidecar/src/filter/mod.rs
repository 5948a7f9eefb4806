//! Which messages a destination takes.

mod rule;
mod settings;

use memchr::memmem::Finder;
use nozzle_sdk::Envelope;

use self::rule::Subject;
pub use self::settings::{EventTypes, FilterSettings, Pattern, Rule};
pub use crate::wire::syslog::{Facility, Severity};
use crate::{
    batch::Message,
    decode,
    wire::syslog::{Dialect, Syslog},
};

#[derive(Debug, Clone)]
pub struct Filter {
    settings: FilterSettings,
    /// Whether the type of a component's message is not enough to decide on it.
    reads_components: bool,
    reads_envelopes: bool,
    debug: Finder<'static>,
}

impl Filter {
    pub fn new(settings: &FilterSettings) -> Self {
        let has_rules = !settings.keep.is_empty() || !settings.drop.is_empty();
        Self {
            settings: settings.clone(),
            reads_components: has_rules || settings.drop_legacy_vcap || settings.drop_debug_text,
            reads_envelopes: has_rules || settings.event_types.is_some_and(|types| types != EventTypes::ALL),
            debug: Finder::new(" DEBUG "),
        }
    }

    /// An envelope that cannot be decoded is kept, so that it is counted as undecodable and not as filtered.
    #[inline]
    pub fn keeps(&self, message: &Message) -> bool {
        match decode::encoding(message) {
            None => {
                self.settings.event_types.is_none_or(|types| types.contains(EventTypes::LOG_MESSAGE))
                    && (!self.reads_components || self.keeps_component(&decode::syslog(message)))
            }
            Some(encoding) => {
                !self.reads_envelopes
                    || Envelope::parse(encoding, message.bytes)
                        .map_or(true, |envelope| self.passes_rules(&Subject::envelope(&envelope)))
            }
        }
    }

    fn keeps_component(&self, syslog: &Syslog) -> bool {
        let says_debug = || {
            let spaced = syslog.dialect == Dialect::Rfc3164 { spaced: true };
            spaced && syslog.text.starts_with(b"DEBUG ") || self.debug.find(syslog.text).is_some()
        };
        let dropped = self.settings.drop_legacy_vcap && syslog.app.starts_with(b"vcap.")
            || self.settings.drop_debug_text && says_debug();
        !dropped && self.passes_rules(&Subject::Component(syslog))
    }

    fn passes_rules(&self, subject: &Subject) -> bool {
        let FilterSettings { event_types, keep, drop, .. } = &self.settings;
        event_types.is_none_or(|types| subject.is_one_of(types))
            && (keep.is_empty() || keep.iter().any(|rule| rule.matches(subject)))
            && !drop.iter().any(|rule| rule.matches(subject))
    }
}

/// A hash of where a message comes from: host and app, or source id and instance.
///
/// Queued messages are assigned to the members of a group by it, so it must never change.
pub fn source_hash(message: &Message) -> u64 {
    match decode::encoding(message).map(|encoding| Envelope::parse(encoding, message.bytes)) {
        None => {
            let syslog = decode::syslog(message);
            hash(syslog.host, syslog.app)
        }
        Some(Ok(envelope)) => hash(&envelope.source_id(), &envelope.instance_id()),
        Some(Err(_)) => 0,
    }
}

fn hash(first: &[u8], second: &[u8]) -> u64 {
    // CRCs of similar names are related; SplitMix64's finaliser spreads them over every bit.
    let mut hash = u64::from(crc32fast::hash(first)) << 32 | u64::from(crc32fast::hash(second));
    hash = (hash ^ hash >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    hash = (hash ^ hash >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    hash ^ hash >> 31
}

#[cfg(test)]
mod tests;
