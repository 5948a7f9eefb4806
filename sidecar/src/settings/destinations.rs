//! `--to`, and the entries of `destinations`.

use super::{
    Destination, Endpoint, Share, endpoint, filter, format,
    read::{Field, Section},
    sources,
};
use crate::{filter::EventTypes, format::Instance};

/// For the members of a group, the fallbacks of a destination, and the destinations together.
pub const MOST: usize = 64;

/// One destination, or one for each member of a balanced group.
pub fn read(field: &Field, instance: &Instance) -> Option<Vec<Destination>> {
    let group =
        field.is_mapping().then(|| field.section()).flatten().filter(|section| section.has("balance"));
    let (link, options) = match group {
        Some(group) => (None, group),
        None => Section::of_url(field).map(|(link, options)| (Some(link), options))?,
    };
    let name = options.get("name").map(|name| sources::name(&name).unwrap_or_default());
    let rate_limit = options.get("rate").and_then(|rate| rate.number(1..=u32::MAX));
    let wait = options.switch("wait").unwrap_or(false);
    let mut filter = filter::read(&options);
    let drain_types = filter::drain_event_types(&options);
    let fallbacks = limited(options.all("fallback"));

    let members = match &link {
        Some(link) => {
            vec![endpoint::read(link, &options, instance).map(|e| (endpoint::is_drain(link, &e), e))]
        }
        None => members(&options, instance),
    };
    let fallbacks: Vec<_> =
        fallbacks.iter().filter_map(|field| fallback(field, &options, instance)).collect();
    let (drains, members): (Vec<bool>, Vec<Endpoint>) = members.into_iter().collect::<Option<_>>()?;
    let default_types = drains.iter().all(|is_drain| *is_drain).then_some(EventTypes::LOGS);
    filter.event_types = filter.event_types.or(drain_types).or(default_types);

    let name = name.or_else(|| Some(members.first()?.name.clone()))?;
    let of = members.len();
    let member = |index: usize| Destination {
        name: if of == 1 { name.clone() } else { format!("{name}#{}/{of}", index + 1) },
        endpoints: [&members[index..], &members[..index], &fallbacks[..]].concat(),
        filter: filter.clone(),
        share: (of > 1).then_some(Share { index: index as u32, of: of as u32 }),
        rate_limit,
        wait,
    };
    Some((0..of).map(member).collect())
}

pub fn limited(mut fields: Vec<Field>) -> Vec<Field> {
    if let Some(extra) = fields.get(MOST) {
        extra.refuse(format_args!("is past the limit of {MOST}"));
    }
    fields.truncate(MOST);
    fields
}

/// Each member takes the options that stand beside `balance`, unless it has its own.
fn members(group: &Section, instance: &Instance) -> Vec<Option<(bool, Endpoint)>> {
    let fields = limited(group.all("balance"));
    if fields.is_empty() {
        group.field.refuse("`balance` needs a list of URLs");
    }
    let own = group.known_keys();
    let member = |field| {
        let (link, mut options) = Section::of_url(field)?;
        options.inherit(group, |key| !own.contains(&key));
        let endpoint = endpoint::read(&link, &options, instance)?;
        group.learn_keys(&options);
        Some((endpoint::is_drain(&link, &endpoint), endpoint))
    };
    let members: Vec<_> = fields.iter().map(member).collect();
    if members.iter().all(Option::is_some) {
        group.finish();
    }
    members
}

/// A stand-in writes the same lines and trusts the same CA, unless it says otherwise. Headers stay with their host.
fn fallback(field: &Field, primary: &Section, instance: &Instance) -> Option<Endpoint> {
    let (link, mut options) = Section::of_url(field)?;
    let same_format = !options.has("format");
    options.inherit(primary, |key| {
        same_format && format::KEYS.contains(&key)
            || ["ca", "cert"].contains(&key)
            || key == "key" && primary.has("cert")
    });
    endpoint::read(&link, &options, instance)
}
