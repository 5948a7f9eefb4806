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
use crate::batch::{Batch, Kind, Message, Origin};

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
    /// The number of its [`Kind`].
    pub kind: u8,
    pub label: String,
    pub bytes_base64: String,
    /// The host and the sequence number of its [`Origin`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<(String, u64)>,
}

impl Entry {
    /// A batch of this one message; `None` if the entry is damaged.
    pub fn batch(&self) -> Option<Batch> {
        let (kind, bytes) = Kind::from_byte(self.kind).zip(STANDARD.decode(&self.bytes_base64).ok())?;
        let origin = self
            .origin
            .as_ref()
            .map(|(host, sequence)| Origin { host: host.as_bytes(), sequence: *sequence });
        let mut batch = Batch::default();
        batch.push_message(&Message {
            kind,
            label: self.label.as_bytes(),
            bytes: &bytes,
            received: self.received,
            origin,
        });
        batch.set_received(self.received);
        Some(batch)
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
        origin: message
            .origin
            .map(|origin| (String::from_utf8_lossy(origin.host).into_owned(), origin.sequence)),
    };
    let path = data_dir.join(FILE);
    if fs::metadata(&path).is_ok_and(|file| file.len() >= FULL) {
        fs::rename(&path, data_dir.join(OLDER_FILE))?;
    }
    let mut file = disk::private().append(true).open(path)?;
    file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_comes_back_as_it_was_set_aside() {
        for origin in [None, Some(Origin { host: b"collector-7", sequence: 9 })] {
            let dir = tempfile::tempdir().unwrap();
            let message = Message { kind: Kind::Line, label: b"app", bytes: b"\xff", received: 5, origin };
            append(dir.path(), "solr", "no", &message).unwrap();
            let batch = read(dir.path()).unwrap()[0].batch().unwrap();
            assert_eq!(batch.messages().collect::<Vec<_>>(), [message]);
        }
    }
}
