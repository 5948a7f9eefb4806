//! What reading shares: the environment, and the mistakes and notes so far.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fmt,
};

use super::tree::Place;

const MOST_SHOWN: usize = 50;
const LONGEST_MESSAGE: usize = 600;

#[derive(Default)]
pub struct Context {
    environment: HashMap<String, String>,
    mistakes: RefCell<BTreeSet<(Place, String)>>,
    notes: RefCell<Vec<String>>,
}

impl Context {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { environment: environment.into_iter().collect(), ..Self::default() }
    }

    pub fn of_process() -> Self {
        let text = |value: std::ffi::OsString| value.into_string().ok();
        Self::new(std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))))
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// A mistake of the settings as a whole.
    pub fn mistake(&self, message: impl fmt::Display) {
        self.mistake_at(&Place::CommandLine, message);
    }

    pub(super) fn mistake_at(&self, place: &Place, message: impl fmt::Display) {
        self.mistakes.borrow_mut().insert((place.clone(), message.to_string()));
    }

    pub fn is_clean(&self) -> bool {
        self.mistakes.borrow().is_empty()
    }

    pub fn note(&self, message: impl fmt::Display) {
        let (note, mut notes) = (printable(&message.to_string()), self.notes.borrow_mut());
        if notes.len() < MOST_SHOWN && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.notes.take()
    }

    /// A reader returns `None` only after it has recorded why.
    pub fn finish<T>(&self, value: Option<T>) -> Result<T, Mistakes> {
        let mistakes = self.mistakes.take();
        value.filter(|_| mistakes.is_empty()).ok_or_else(|| {
            Mistakes(
                mistakes.iter().map(|(place, message)| printable(&format!("{place}{message}"))).collect(),
            )
        })
    }
}

/// Keeps what a file holds from acting on a terminal or flooding it.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars().take(LONGEST_MESSAGE) {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if text.chars().nth(LONGEST_MESSAGE).is_some() {
        shown.push('…');
    }
    shown
}

/// Everything that is wrong with the settings, in the order of files and lines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    pub fn one(mistake: &str) -> Self {
        Self(vec![mistake.to_owned()])
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.0[..] {
            return f.write_str(only);
        }
        write!(f, "{} mistakes in the settings:", self.0.len())?;
        for mistake in self.0.iter().take(MOST_SHOWN) {
            write!(f, "\n  {mistake}")?;
        }
        if self.0.len() > MOST_SHOWN {
            write!(f, "\n  and {} more", self.0.len() - MOST_SHOWN)?;
        }
        Ok(())
    }
}

impl std::error::Error for Mistakes {}
