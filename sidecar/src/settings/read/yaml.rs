//! Builds the tree from a YAML file. Scalars stay text, so a quoted port and a secret like `0123` read as they look.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, anyhow, ensure};
use granit_parser::{Event, Parser, ScalarStyle};

use super::{
    Context,
    tree::{Node, Pair, Place, Value},
};

const LARGEST_FILE: u64 = 8 << 20;
const DEEPEST: usize = 64;
/// An alias counts as all that it stands for, so a few nested ones cannot multiply the work.
const MOST_VALUES: usize = 250_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    /// BOSH's, in which `((name))` is a variable.
    Manifest,
}

/// Reads a settings, secret or PEM file.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than the limit of {} MiB", LARGEST_FILE >> 20);
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        anyhow!(
            "line {} is not UTF-8; save the file as UTF-8 text",
            memchr::memchr_iter(b'\n', valid).count() + 1
        )
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn read(path: &Path, dialect: Dialect, context: &Context) -> Option<Node> {
    let mut builder = Builder {
        path: Rc::new(path.into()),
        dialect,
        line: 0,
        values: 0,
        anchors: HashMap::new(),
        open: vec![],
    };
    let root = read_text(path)
        .map_err(|error| anyhow!("cannot read it: {error}"))
        .and_then(|text| builder.build(&text));
    root.map_err(|error| context.mistake_at(&builder.place(), error)).ok()
}

struct Builder {
    path: Rc<PathBuf>,
    dialect: Dialect,
    line: usize,
    values: usize,
    /// Each with the number of values that it stands for.
    anchors: HashMap<usize, (Node, usize)>,
    open: Vec<Collection>,
}

struct Collection {
    place: Place,
    anchor: usize,
    values_before: usize,
    /// In a mapping, keys and values by turns.
    children: Vec<Node>,
}

impl Builder {
    fn place(&self) -> Place {
        Place::File { path: self.path.clone(), line: self.line }
    }

    fn build(&mut self, text: &str) -> Result<Node> {
        let mut root = None;
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                self.line = error.marker().line();
                let pasted = (1..).zip(text.lines()).find(|(_, line)| line.contains('\u{a0}'));
                let hint = pasted.map(|(line, _)| {
                    format!("; line {line} has a no-break space, which is no space in YAML")
                });
                anyhow!("not valid YAML: {}{}", error.info(), hint.unwrap_or_default())
            })?;
            self.line = span.start.line();
            let finished = self.take(event)?;
            ensure!(
                self.values <= MOST_VALUES,
                "more than the limit of {MOST_VALUES} values, aliases expanded"
            );
            match (finished, self.open.last_mut()) {
                (Some(node), Some(parent)) => parent.children.push(node),
                (None | Some(Node { value: Value::Null, .. }), _) => {}
                (Some(node), None) => {
                    ensure!(root.replace(node).is_none(), "a second YAML document; give only one")
                }
            }
        }
        self.line = 0;
        root.ok_or_else(|| anyhow!("the file is empty"))
    }

    /// Returns the node that `event` completes.
    fn take(&mut self, event: Event<'_>) -> Result<Option<Node>> {
        let (node, anchor, values_before) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                // A manifest's unknown keys are ignored, so a key that has swallowed one would go unnoticed.
                let is_pasted =
                    value.trim_start_matches('-').starts_with('\u{a0}') || value.contains(":\u{a0}");
                ensure!(
                    !matches!(style, ScalarStyle::Plain { .. }) || !is_pasted,
                    "a no-break space is no space in YAML; type a plain one"
                );
                self.values += 1;
                (Node { place: self.place(), value: self.scalar(&value, style) }, anchor_id, self.values - 1)
            }
            Event::Alias { anchor_id, .. } => {
                let (node, values) =
                    self.anchors.get(&anchor_id).ok_or_else(|| anyhow!("an alias inside its own anchor"))?;
                self.values += values;
                return Ok(Some(node.clone()));
            }
            Event::SequenceStart { anchor_id: anchor, .. }
            | Event::MappingStart { anchor_id: anchor, .. } => {
                ensure!(self.open.len() < DEEPEST, "nested deeper than the limit of {DEEPEST} levels");
                self.open.push(Collection {
                    place: self.place(),
                    anchor,
                    values_before: self.values,
                    children: vec![],
                });
                self.values += 1;
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Collection { place, anchor, values_before, children }) = self.open.pop() else {
                    return Ok(None);
                };
                let value = match event {
                    Event::SequenceEnd { .. } => Value::List(children.into()),
                    _ => Value::Map(self.pairs(&children)?.into()),
                };
                (Node { place, value }, anchor, values_before)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.values - values_before));
        }
        Ok(Some(node))
    }

    fn scalar(&self, text: &str, style: ScalarStyle) -> Value {
        if matches!(style, ScalarStyle::Plain { .. }) && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
            return Value::Null;
        }
        if self.dialect == Dialect::Manifest {
            let names = text.split("((").skip(1).filter_map(|rest| rest.split_once("))"));
            let names: Vec<_> = names.map(|(name, _)| format!("(({name}))")).collect();
            if !names.is_empty() {
                return Value::Unresolved(names.join(", ").into());
            }
        }
        Value::Text(text.into())
    }

    /// Applies merge keys: a mapping's own keys win, then those of the mappings that are merged first.
    fn pairs(&mut self, children: &[Node]) -> Result<Vec<Pair>> {
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        for [key, node] in children.as_chunks::<2>().0 {
            match (&key.value, &node.value) {
                (Value::Text(name), Value::List(maps)) if &**name == "<<" => merged.extend(maps.iter()),
                (Value::Text(name), _) if &**name == "<<" => merged.push(node),
                (name, _) => {
                    let (Value::Text(name) | Value::Unresolved(name)) = name else { continue };
                    pairs.push(Pair {
                        key: name.trim().into(),
                        place: key.place.clone(),
                        node: node.clone(),
                    });
                }
            }
        }
        let mut keys: HashSet<_> = pairs.iter().map(|pair| pair.key.clone()).collect();
        for node in merged {
            let Value::Map(more) = &node.value else {
                if let Place::File { line, .. } = node.place {
                    self.line = line;
                }
                return Err(anyhow!("the merge key << takes a mapping or a list of them"));
            };
            pairs.extend(more.iter().filter(|pair| keys.insert(pair.key.clone())).cloned());
        }
        Ok(pairs)
    }
}
