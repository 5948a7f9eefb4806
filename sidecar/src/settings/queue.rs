//! The queue's size and its short-lived class.

use std::time::Duration;

use super::{
    QueueSettings, ShortLived, filter,
    read::{Field, Section, units::show_size},
};
use crate::filter::{EventTypes, FilterSettings};

pub const DEFAULT_MESSAGE: u64 = 256 << 10;
pub const LARGEST_MESSAGE: u64 = 16 << 20;
const DEFAULT_SIZE: u64 = 1 << 30;
pub const EXPIRE_AFTER: Duration = Duration::from_secs(300);
const LARGEST: u64 = 1 << 50;
/// Each of the two logs must have room for this many of the longest messages.
const FEWEST_MESSAGES: u64 = 4;

/// `flag` is `--queue-size`, which overrides the file, as the file does a manifest.
pub fn read(
    section: Option<Section>,
    flag: Option<Field>,
    from_manifest: Option<Field>,
    max_message_size: u64,
) -> QueueSettings {
    let least = FEWEST_MESSAGES * max_message_size;
    let at_least = |field: &Field| {
        let size = field.size(0..=LARGEST)?;
        if size >= least {
            return Some(size);
        }
        field.mistake(format_args!("must be at least {}, four times max_message_size", show_size(least)))
    };
    let written = section.as_ref().and_then(|section| section.get("size"));
    let size = flag.or(written).or(from_manifest).as_ref().and_then(at_least).unwrap_or(DEFAULT_SIZE);

    let short_lived = section.as_ref().and_then(|section| section.get("short_lived")).and_then(|field| {
        let class = if field.is_mapping() {
            field.section()?
        } else {
            field.switch()?.then(|| Section::empty(field))?
        };
        let mut select = filter::read(&class);
        if select == FilterSettings::default() {
            select.event_types = Some(EventTypes::METRICS);
        }
        let part = class.get("size").as_ref().and_then(at_least).unwrap_or(short_lived_part(size, least));
        if size.saturating_sub(part) < least {
            class
                .field
                .refuse(format_args!("leaves less than {} of the queue for the rest", show_size(least)));
        }
        let expire_after = class.get("expire_after").and_then(|time| time.duration());
        if expire_after.is_some_and(|time| time < Duration::from_secs(1)) {
            class.field.refuse("`expire_after` must be at least 1s");
        }
        class.finish();
        Some(ShortLived {
            select: Some(select),
            size: part,
            expire_after: expire_after.unwrap_or(EXPIRE_AFTER),
        })
    });
    section.inspect(Section::finish);
    QueueSettings { size, short_lived }
}

fn short_lived_part(size: u64, least: u64) -> u64 {
    (size / 8).max(least)
}

/// A short-lived class that selects nothing itself, if a queue of this size has room for one.
pub fn short_lived_for_broker(size: u64, max_message_size: u64) -> Option<ShortLived> {
    let least = FEWEST_MESSAGES * max_message_size;
    let part = short_lived_part(size, least);
    (size >= part + least).then_some(ShortLived { select: None, size: part, expire_after: EXPIRE_AFTER })
}
