//! Messages that a destination refused while it took others: JSON lines in two files of bounded size.

use std::{
    collections::HashMap,
    fs,
    io::{self, ErrorKind, Write},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::disk;
use crate::batch::{Kind, Message};

pub const FILE: &str = "set-aside.jsonl";

/// A full file is renamed to this, and replaces the one before it.
pub const OLDER_FILE: &str = "set-aside.1.jsonl";

const FULL: u64 = 16 << 20;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    pub destination: String,
    /// What the destination said.
    pub why: String,
    /// Unix nanoseconds.
    pub received: i64,
    /// The number of its [`Kind`](crate::batch::Kind).
    pub kind: u8,
    pub label: String,
    pub bytes_base64: String,
}

impl Entry {
    pub fn content(&self) -> Option<(Kind, Vec<u8>)> {
        Kind::from_byte(self.kind).zip(STANDARD.decode(&self.bytes_base64).ok())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok().filter(|entry: &Self| entry.version == VERSION)
    }
}

/// Oldest first. Lines that are torn, or of another version, are left out.
pub fn read(data_dir: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for name in [OLDER_FILE, FILE] {
        entries.extend(contents(&data_dir.join(name))?.split(|&byte| byte == b'\n').filter_map(Entry::parse));
    }
    Ok(entries)
}

/// Takes each of `entries` out once: one that has been set aside again since stays. Must not run beside [`append`].
pub fn remove(data_dir: &Path, entries: Vec<Entry>) -> io::Result<()> {
    let mut unwanted = HashMap::<Entry, u32>::new();
    entries.into_iter().for_each(|entry| *unwanted.entry(entry).or_default() += 1);
    for path in [OLDER_FILE, FILE].map(|name| data_dir.join(name)) {
        let (old, mut kept) = (contents(&path)?, Vec::new());
        for line in old.split_inclusive(|&byte| byte == b'\n') {
            match Entry::parse(line).and_then(|entry| unwanted.get_mut(&entry)) {
                Some(left @ 1..) => *left -= 1,
                _ => kept.extend_from_slice(line),
            }
        }
        if kept.len() < old.len() {
            let draft = path.with_extension("new");
            let mut file = disk::private().truncate(true).open(&draft)?;
            file.write_all(&kept)?;
            file.sync_data()?;
            fs::rename(draft, path)?;
        }
    }
    Ok(())
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    fs::read(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}

pub fn append(data_dir: &Path, destination: &str, why: &str, message: &Message<'_>) -> io::Result<()> {
    let entry = Entry {
        version: VERSION,
        destination: destination.to_owned(),
        why: why.to_owned(),
        received: message.received,
        kind: message.kind as u8,
        label: String::from_utf8_lossy(message.label).into_owned(),
        bytes_base64: STANDARD.encode(message.bytes),
    };
    let path = data_dir.join(FILE);
    if fs::metadata(&path).is_ok_and(|file| file.len() >= FULL) {
        fs::rename(&path, data_dir.join(OLDER_FILE))?;
    }
    let mut file = disk::private().append(true).open(path)?;
    file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
    file.sync_data()
}
