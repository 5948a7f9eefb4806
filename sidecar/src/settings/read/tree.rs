//! The one shape that flags, URL options and YAML all take.

use std::{fmt, path::PathBuf, rc::Rc};

#[derive(Clone)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Text(Rc<str>),
    /// Text from a URL's query, the environment or a secret's file, which errors never repeat.
    Hidden(Rc<str>),
    /// The names of the `((variables))` that a manifest left unresolved here.
    Unresolved(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Pair]>),
}

impl Value {
    /// Compares without regard to places or the order of keys.
    pub fn equals(&self, other: &Self) -> bool {
        fn sorted(pairs: &[Pair]) -> Vec<&Pair> {
            let mut pairs: Vec<_> = pairs.iter().collect();
            pairs.sort_by_key(|pair| &pair.key);
            pairs
        }
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Text(a), Self::Text(b)) | (Self::Unresolved(a), Self::Unresolved(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.value.equals(&b.value))
            }
            (Self::Map(a), Self::Map(b)) => {
                let same = |(a, b): (&Pair, &Pair)| a.key == b.key && a.node.value.equals(&b.node.value);
                a.len() == b.len() && sorted(a).into_iter().zip(sorted(b)).all(same)
            }
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Pair {
    pub key: Rc<str>,
    /// Of the key. An alias's value has its anchor's place.
    pub place: Place,
    pub node: Node,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// Line 0 stands for the file as a whole.
    File {
        path: Rc<PathBuf>,
        line: usize,
    },
    CommandLine,
}

impl fmt::Display for Place {
    /// As the start of a message.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line: 0 } => write!(f, "{}: ", path.display()),
            Self::File { path, line } => write!(f, "{}:{line}: ", path.display()),
            Self::CommandLine => Ok(()),
        }
    }
}
