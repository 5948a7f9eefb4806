//! The state files: accounts and ledger, written in place so that a full disk cannot stop them.
//!
//! Three files take turns. While one is being synced the next takes the writes, and the third stays sound.

use std::{io, sync::Arc};

use anyhow::bail;
use serde::{Deserialize, Serialize};

use super::{
    Position,
    accounts::Accounts,
    disk::{Disk, File},
};

const TAG: &str = "nozzle-queue-state";
const VERSION: u32 = 1;
const FILES: usize = 3;

/// Files are padded to whole blocks, which leaves them room to grow.
const BLOCK: usize = 4096;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub generation: u64,
    pub head: Position,
    pub evicted: Position,
    pub cut: u64,
    pub truncations: u64,
    #[serde(flatten)]
    pub accounts: Accounts,
}

pub struct StateFiles {
    disk: Arc<dyn Disk>,
    files: [Option<Arc<dyn File>>; FILES],
    turn: usize,
}

fn name(index: usize) -> String {
    format!("state-{index}")
}

impl StateFiles {
    /// The files, and the newest sound state among them.
    pub fn recover(disk: Arc<dyn Disk>) -> anyhow::Result<(Self, Option<State>)> {
        let (mut newest, mut turn, mut written) = (None::<State>, 0, false);
        for (listed, size) in disk.list()? {
            let Some(index) = (0..FILES).find(|&index| name(index) == listed) else { continue };
            written |= size > 0;
            let mut bytes = vec![0; size.min(16 << 20) as usize];
            let readable = disk.open(&listed)?.read(&mut bytes, 0).is_ok();
            if let Some(state) = decode(&bytes)?.filter(|_| readable)
                && newest.as_ref().is_none_or(|newest| newest.generation < state.generation)
            {
                (newest, turn) = (Some(state), (index + 1) % FILES);
            }
        }
        if written && newest.is_none() {
            log::warn!(
                "the queue's state is damaged: the ledger restarts, and all that is on disk is sent again"
            );
        }
        Ok((Self { disk, files: Default::default(), turn }, newest))
    }

    pub fn write(&mut self, state: &mut State) -> io::Result<Arc<dyn File>> {
        state.generation += 1;
        let body = format!("{VERSION} {}", serde_json::to_string(state)?);
        let mut bytes = format!("{TAG} {:08x} {body}", crc32fast::hash(body.as_bytes())).into_bytes();
        bytes.resize((bytes.len() + 1).next_multiple_of(BLOCK), b'\n');
        let file = match &mut self.files[self.turn] {
            Some(file) => file,
            empty => empty.insert(self.disk.create(&name(self.turn))?),
        };
        file.write(&bytes, 0)?;
        Ok(Arc::clone(file))
    }

    /// Leaves the file just written alone, for the caller to sync.
    pub fn pass_turn(&mut self) {
        self.turn = (self.turn + 1) % FILES;
    }

    /// Writes and syncs each file in turn, which reserves their space.
    pub fn write_all(&mut self, state: &mut State) -> io::Result<()> {
        for _ in 0..FILES {
            self.write(state)?.sync()?;
            self.pass_turn();
        }
        self.disk.sync()
    }
}

/// `None` for a damaged file; an error for a sound one that this version cannot read.
fn decode(bytes: &[u8]) -> anyhow::Result<Option<State>> {
    let sound = || {
        let line = str::from_utf8(bytes.split(|&byte| byte == b'\n').next()?).ok()?;
        let (checksum, body) = line.strip_prefix(TAG)?.strip_prefix(' ')?.split_once(' ')?;
        (u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(body.as_bytes())))
            .then(|| body.split_once(' '))?
    };
    let Some((version, json)) = sound() else { return Ok(None) };
    if version != VERSION.to_string() {
        bail!("its format {version} is from a newer nozzle-sidecar; upgrade, or choose another --data-dir");
    }
    Ok(Some(serde_json::from_str(json)?))
}
