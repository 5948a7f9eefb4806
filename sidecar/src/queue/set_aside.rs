//! Messages that a destination refused while it took others: JSON lines in two files of bounded size.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::disk;
use crate::batch::Message;

pub const FILE: &str = "set-aside.jsonl";

/// A full file is renamed to this, and replaces the one before it.
pub const OLDER_FILE: &str = "set-aside.1.jsonl";

const FULL: u64 = 16 << 20;

#[derive(Debug, Serialize, Deserialize)]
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

pub fn append(data_dir: &Path, destination: &str, why: &str, message: &Message<'_>) -> io::Result<()> {
    let entry = Entry {
        version: 1,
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
