//! `syslog_daemon_config`, of the metron_agent job.

use super::{Block, Forwarder, Manifest, Protocol};
use crate::{filter::FilterSettings, format::Format};

const FORWARDER: Forwarder =
    Forwarder { protocol: Protocol::Udp, fallbacks: "fallback_addresses", format: Format::JobIndex };

pub fn read(block: &Block, takes_over: bool, manifest: &mut Manifest) {
    FORWARDER.read(block, takes_over, None, FilterSettings::default(), block.instance.clone(), manifest);
    block.note_unknown();
}
