//! One value, read as the type that is wanted. Each reader that returns `None` has recorded a mistake.

use std::{
    fmt::Display,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use anyhow::Result;

use super::{
    Context, Dialect, Section,
    tree::{Node, Place, Value},
    units, yaml,
};
use crate::{choice::choose, filter::Pattern};

const LONGEST_TIME: Duration = Duration::from_secs(365 * 86400);

#[derive(Clone)]
pub struct Field<'a> {
    pub(super) node: Node,
    /// The flag, or the keys that lead here.
    pub(super) name: String,
    pub context: &'a Context,
}

impl<'a> Field<'a> {
    pub fn flag(name: impl Into<String>, text: &str, context: &'a Context) -> Self {
        let node = Node { place: Place::CommandLine, value: Value::Text(text.into()) };
        Self { node, name: name.into(), context }
    }

    pub fn file(path: &Path, dialect: Dialect, context: &'a Context) -> Option<Self> {
        Some(Self { node: yaml::read(path, dialect, context)?, name: String::new(), context })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file, line and name.
    pub fn origin(&self) -> String {
        format!("{}{}", self.node.place, self.name)
    }

    pub fn mistake<T>(&self, message: impl Display) -> Option<T> {
        self.refuse(message);
        None
    }

    pub fn refuse(&self, message: impl Display) {
        let colon = if self.name.is_empty() { "" } else { ": " };
        self.context.mistake_at(&self.node.place, format_args!("{}{colon}{message}", self.name));
    }

    pub fn note(&self, message: impl Display) {
        self.context.note(format_args!("{}: {message}", self.origin()));
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    /// Whether the two say the same, wherever they stand.
    pub fn equals(&self, other: &Self) -> bool {
        self.node.value.equals(&other.node.value)
    }

    /// Whether it is null or an empty list.
    pub fn is_absent(&self) -> bool {
        matches!(self.node.value, Value::Null) || self.list().is_empty()
    }

    pub fn is_blank(&self) -> bool {
        matches!(&self.node.value, Value::Text(text) | Value::Hidden(text) if text.trim().is_empty())
    }

    /// Its text, without a mistake if it is something else.
    pub fn literal(&self) -> Option<&str> {
        if let Value::Text(text) = &self.node.value { Some(text.trim()) } else { None }
    }

    fn expected<T>(&self, what: impl Display) -> Option<T> {
        match &self.node.value {
            Value::Unresolved(names) => self.mistake(format_args!(
                "{names} is left unresolved; fill it in, for example with `bosh interpolate`"
            )),
            _ => self.mistake(format_args!("must be {what}")),
        }
    }

    pub fn section(&self) -> Option<Section<'a>> {
        match &self.node.value {
            Value::Map(pairs) => Some(Section::new(self.clone(), pairs)),
            _ => self.expected("a mapping of keys to values"),
        }
    }

    /// A single value counts as a list of one.
    pub fn list(&self) -> Vec<Self> {
        let Value::List(nodes) = &self.node.value else { return vec![self.clone()] };
        let item = |(index, node): (usize, &Node)| Self {
            node: node.clone(),
            name: format!("{}[{index}]", self.name),
            context: self.context,
        };
        nodes.iter().enumerate().filter(|(_, node)| !matches!(node.value, Value::Null)).map(item).collect()
    }

    /// Text without the spaces around it. `{env: NAME}` and `{file: PATH}` stand for what they hold.
    pub fn text(&self) -> Option<String> {
        match &self.node.value {
            Value::Text(text) | Value::Hidden(text) => Some(text.trim().into()),
            Value::Map(pairs) if pairs.len() == 1 && &*pairs[0].key == "env" => {
                let name = self.section()?.require("env")?.text()?;
                let value = self.context.variable(&name).map(String::from);
                value.or_else(|| self.mistake(format_args!("the environment variable {name} is not set")))
            }
            Value::Map(pairs) if pairs.len() == 1 && &*pairs[0].key == "file" => {
                Some(self.section()?.require("file")?.file_text()?.1.trim().into())
            }
            _ => self.expected("a single value, or {env: NAME} or {file: PATH}"),
        }
    }

    pub fn filled_text(&self) -> Option<String> {
        let text = self.text()?;
        if text.is_empty() { self.mistake("is empty") } else { Some(text) }
    }

    pub fn path(&self) -> Option<PathBuf> {
        Some(self.resolve(Path::new(&self.filled_text()?)))
    }

    /// A relative path counts from the file that names it.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let path = match &self.node.place {
            Place::File { path: file, .. } => file.parent().unwrap_or(Path::new("")).join(path),
            Place::CommandLine => path.into(),
        };
        std::path::absolute(&path).unwrap_or(path)
    }

    /// The path that it names, and the text of that file.
    pub fn file_text(&self) -> Option<(PathBuf, String)> {
        let path = self.path()?;
        match yaml::read_text(&path) {
            Ok(text) => Some((path, text)),
            // What does not look like a file's name may be the secret itself.
            Err(error) if path.extension().is_none_or(|extension| extension.len() > 5) => {
                self.mistake(format_args!("cannot read the file that it names: {error}"))
            }
            Err(error) => self.mistake(format_args!("cannot read {}: {error}", path.display())),
        }
    }

    fn is_secret(&self) -> bool {
        !matches!(self.node.value, Value::Text(_))
    }

    /// `parse` may quote the text in its error with `{:?}`; that is taken out if the text may be secret.
    pub fn parse_with<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        self.check(&self.text()?, parse)
    }

    /// A regular expression, in which the spaces at the ends count.
    pub fn pattern(&self) -> Option<Pattern> {
        match &self.node.value {
            Value::Text(text) | Value::Hidden(text) if !text.is_empty() => {
                self.check(text.trim_end_matches('\n'), str::parse)
            }
            _ => self.check(&self.filled_text()?, str::parse),
        }
    }

    fn check<T>(&self, text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
        parse(text).map(Some).unwrap_or_else(|error| {
            let mut message = error.to_string();
            if self.is_secret() {
                for part in [text].into_iter().chain(text.split(',')) {
                    message = message.replace(&format!(" {part:?}"), "").replace(&format!("{part:?}"), "it");
                }
            }
            self.mistake(message)
        })
    }

    pub fn parse<T: FromStr<Err = anyhow::Error>>(&self) -> Option<T> {
        self.parse_with(str::parse)
    }

    pub fn choice<T: Copy + PartialEq>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.parse_with(|text| choose("value", text, choices))
    }

    /// Reads with `parse`, and says that it must be `what` if that fails.
    pub fn convert<T>(&self, what: impl Display, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.parse_with(|text| parse(text).ok_or_else(|| anyhow::anyhow!("{text:?} is not {what}")))
    }

    /// An option without a value, such as `?wait`, is on.
    pub fn switch(&self) -> Option<bool> {
        self.convert("true or false", |text| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            "" if self.is_secret() => Some(true),
            _ => None,
        })
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Option<T> {
        let what = format!("a whole number from {} to {}", range.start(), range.end());
        self.convert(what, |text| text.replace('_', "").parse().ok().filter(|number| range.contains(number)))
    }

    pub fn size(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let size = self.convert("a size such as 8k, 128m or 1GiB", units::size)?;
        if range.contains(&size) {
            return Some(size);
        }
        self.expected(format_args!(
            "from {} to {}",
            units::show_size(*range.start()),
            units::show_size(*range.end())
        ))
    }

    pub fn duration(&self) -> Option<Duration> {
        self.convert("a time of up to a year, such as 500ms, 8s or 5m", |text| {
            units::duration(text).filter(|time| *time <= LONGEST_TIME)
        })
    }
}
