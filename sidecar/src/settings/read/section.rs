//! A mapping, with a URL's options joined to it. It remembers which keys were asked for, and refuses the rest.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    rc::Rc,
};

use super::{
    Field, Link,
    tree::{Node, Pair, Place, Value},
};

pub struct Section<'a> {
    pub field: Field<'a>,
    entries: Vec<Entry<'a>>,
    known: RefCell<Vec<&'static str>>,
}

#[derive(Clone)]
struct Entry<'a> {
    key: Rc<str>,
    place: Place,
    field: Field<'a>,
    /// `key=value` as it stood in a URL.
    in_url: Option<String>,
    inherited: bool,
    /// Shared with the sections that inherit it.
    used: Rc<Cell<bool>>,
}

/// Keys match whatever their case, and with `-` for `_`.
fn same(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    a.bytes().map(plain).eq(b.bytes().map(plain))
}

/// The one of `names` that `typed` is most likely a slip for.
pub fn nearest<'n>(typed: &str, names: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let typed: String = typed.to_ascii_lowercase().replace('-', "_").chars().take(64).collect();
    let distances = names.into_iter().map(|name| (strsim::osa_distance(&typed, name), name));
    let close = distances.filter(|(distance, name)| *distance <= (name.len() / 3).max(1));
    close.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

impl<'a> Section<'a> {
    pub(super) fn new(field: Field<'a>, pairs: &[Pair]) -> Self {
        let dot = if field.name.is_empty() { "" } else { "." };
        let entry = |Pair { key, place, node }: &Pair| Entry {
            key: key.clone(),
            place: place.clone(),
            field: Field {
                node: node.clone(),
                name: format!("{}{dot}{key}", field.name),
                context: field.context,
            },
            in_url: None,
            inherited: false,
            used: Rc::default(),
        };
        Self { entries: pairs.iter().map(entry).collect(), field, known: RefCell::default() }
    }

    pub fn empty(field: Field<'a>) -> Self {
        Self::new(field, &[])
    }

    /// Reads a URL, or a mapping with a `url`, whose other keys then stand beside the URL's options.
    pub fn of_url(field: &Field<'a>) -> Option<(Link<'a>, Self)> {
        let mut section = if field.is_mapping() { field.section()? } else { Self::empty(field.clone()) };
        let link = Link::read(if field.is_mapping() { section.require("url")? } else { field.clone() })?;
        for (key, value, written) in link.options() {
            let place = link.field.node.place.clone();
            let node = Node { place: place.clone(), value: Value::Hidden(value.into()) };
            let field = Field { node, name: format!("{}, option {key}", field.name), context: field.context };
            let in_url = Some(written.into());
            section.entries.push(Entry {
                key: key.into(),
                place,
                field,
                in_url,
                inherited: false,
                used: Rc::default(),
            });
        }
        Some((link, section))
    }

    /// Takes over the entries of `parent` whose keys are `wanted`, except those that it has itself.
    pub fn inherit(&mut self, parent: &Self, wanted: impl Fn(&str) -> bool) {
        let key = |entry: &Entry| entry.key.to_ascii_lowercase().replace('-', "_");
        let own: HashSet<_> = self.entries.iter().map(key).collect();
        for entry in parent.entries.iter().filter(|entry| wanted(&key(entry))) {
            if own.contains(&key(entry)) {
                entry.used.set(true);
            } else {
                self.entries.push(Entry { inherited: true, ..entry.clone() });
            }
        }
    }

    /// The keys that have been asked for so far.
    pub fn known_keys(&self) -> Vec<&'static str> {
        self.known.borrow().clone()
    }

    /// Lets `self` suggest the keys that a section which inherits from it knows.
    pub fn learn_keys(&self, heir: &Self) {
        heir.known.borrow().iter().for_each(|key| self.know(key));
    }

    fn know(&self, key: &'static str) {
        let mut known = self.known.borrow_mut();
        if !known.contains(&key) {
            known.push(key);
        }
    }

    fn take(&self, key: &'static str, from_url: bool) -> Vec<Field<'a>> {
        self.know(key);
        let found =
            self.entries.iter().filter(|entry| same(&entry.key, key) && (from_url || entry.in_url.is_none()));
        let found = found.inspect(|entry| entry.used.set(true));
        found
            .filter(|entry| !matches!(entry.field.node.value, Value::Null))
            .map(|entry| entry.field.clone())
            .collect()
    }

    fn only(fields: Vec<Field<'a>>) -> Option<Field<'a>> {
        if let Some(second) = fields.get(1) {
            second.refuse("is given twice");
        }
        fields.into_iter().next()
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| same(&entry.key, key))
    }

    pub fn has_own(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| same(&entry.key, key) && !entry.inherited)
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &'static str) -> Option<Field<'a>> {
        Self::only(self.take(key, true))
    }

    /// For a key that only YAML can express, and that a URL is therefore free to use for its own ends.
    pub fn get_in_yaml(&self, key: &'static str) -> Option<Field<'a>> {
        Self::only(self.take(key, false))
    }

    pub fn require(&self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).or_else(|| self.field.mistake(format_args!("`{key}` is missing")))
    }

    /// The items of a list, or the values of an option that a URL repeats.
    pub fn all(&self, key: &'static str) -> Vec<Field<'a>> {
        self.take(key, true).iter().flat_map(Field::list).collect()
    }

    pub fn switch(&self, key: &'static str) -> Option<bool> {
        self.get(key)?.switch()
    }

    pub fn text(&self, key: &'static str) -> Option<String> {
        self.get(key)?.text()
    }

    /// Every key with its value, for a mapping whose keys are the user's own.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &Field<'a>)> {
        self.entries.iter().map(|entry| (&*entry.key, &entry.field))
    }

    fn unused(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| !entry.used.get() && !entry.inherited)
    }

    fn suggestion(&self, entry: &Entry) -> Option<String> {
        let key =
            nearest(&entry.key, self.known.borrow().iter().copied().filter(|key| !same(key, &entry.key)))?;
        Some(if entry.in_url.is_some() { key.replace('_', "-") } else { key.into() })
    }

    /// Takes the URL's options that nothing asked for, as they were written.
    pub fn take_other_options(&self) -> Vec<String> {
        let take = |entry: &Entry| {
            let written = entry.in_url.clone()?;
            entry.used.set(true);
            if let Some(key) = self.suggestion(entry).filter(|key| key.len() > 4) {
                self.field.note(format_args!(
                    "an option that looks like `{key}`, but is not, is sent to the server"
                ));
            }
            Some(written)
        };
        self.unused().filter_map(take).collect()
    }

    /// Refuses every key that was not asked for.
    pub fn finish(&self) {
        for entry in self.unused() {
            let known = self.known.borrow();
            let advice = match self.suggestion(entry) {
                _ if known.iter().any(|key| same(key, &entry.key)) => {
                    "it can be set only in the YAML file".into()
                }
                Some(key) => format!("did you mean `{key}`?"),
                None => format!("the choices here are {}", known.join(", ")),
            };
            let what = match &entry.in_url {
                // It may be a token.
                Some(written) if !written.contains('=') => "option without a value".into(),
                Some(_) => format!("option `{}`", entry.key),
                None => format!("key `{}`", entry.key),
            };
            let node = Node { place: entry.place.clone(), value: Value::Null };
            Field { node, ..self.field.clone() }.refuse(format_args!("unknown {what}; {advice}"));
        }
    }

    /// Says that the keys which were not asked for have no effect, where that is no mistake.
    pub fn note_unknown(&self) {
        for entry in self.unused() {
            let advice =
                self.suggestion(entry).map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
            entry.field.note(format_args!("no such property, so it is ignored{advice}"));
        }
    }
}
