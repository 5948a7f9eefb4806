//! The file in the data directory that says how far each log has been queued: JSON, replaced whole.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::OpenOptionsExt,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{content::present, log::Log};

const NAME: &str = "file-offsets.json";
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Offsets<L> {
    pub version: u32,
    /// When the directories were last searched, in Unix nanoseconds.
    pub searched: i64,
    /// The globs that have had their first run.
    pub globs: Vec<String>,
    pub logs: Vec<L>,
}

pub enum Saved {
    Nothing,
    Damaged,
    Offsets(Offsets<Log>),
}

pub fn load(data_dir: &Path) -> Result<Saved> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let path = data_dir.join(NAME);
    let bytes = present(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
    let Some(bytes) = bytes else { return Ok(Saved::Nothing) };
    if let Ok(Versioned { version }) = serde_json::from_slice(&bytes) {
        ensure!(
            version <= VERSION,
            "{} is from a newer sidecar; use that one, or delete the file to send all log files again",
            path.display()
        );
    }
    Ok(serde_json::from_slice(&bytes).map(Saved::Offsets).unwrap_or_else(|error| {
        ::log::warn!(
            "{} is damaged ({error}), so all log files are sent again from their start",
            path.display()
        );
        Saved::Damaged
    }))
}

pub fn save(data_dir: &Path, offsets: &Offsets<&Log>) -> io::Result<()> {
    let draft = data_dir.join(NAME).with_extension("new");
    let mut file =
        BufWriter::new(File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?);
    serde_json::to_writer(&mut file, offsets)?;
    file.flush()?;
    file.get_ref().sync_data()?;
    fs::rename(draft, data_dir.join(NAME))
}

/// A path is any bytes, and JSON is text, so paths are percent-encoded.
pub mod path {
    use super::*;

    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(path.as_os_str().as_bytes(), ESCAPED))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(percent_decode_str(&String::deserialize(deserializer)?).collect()).into())
    }
}

/// No path is the empty one.
pub mod optional_path {
    use super::*;

    pub fn serialize<S: Serializer>(optional: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
        path::serialize(optional.as_deref().unwrap_or(Path::new("")), serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
        Ok(Some(path::deserialize(deserializer)?).filter(|path| !path.as_os_str().is_empty()))
    }
}
