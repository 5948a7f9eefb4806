//! The envelopes in which the platform reports loss.

use super::Sample;
use crate::Encoding;

pub(super) fn truncating_buffer(dropped: u64) -> [Sample; 2] {
    let text = format!(
        "Log message output is too high. {dropped} messages dropped (Total {dropped} messages dropped) from \
         DopplerServer to 192.0.2.20:51234."
    );
    let log = Sample::error_log("system", text).tag("source_type", "LGR");
    let counter = Sample::counter("", "TruncatingBuffer.DroppedMessages", dropped, dropped);
    [log, counter].map(|sample| sample.tag("origin", "DopplerServer"))
}

pub(super) fn slow_consumer_counter(delta: u64) -> Sample {
    Sample::counter("traffic_controller", "doppler_proxy.slow_consumer", delta, delta)
        .tag("origin", "loggregator.trafficcontroller")
        .tag("metric_version", "2.0")
}

pub(super) fn slow_consumer_event(address: &str, path: &str) -> Sample {
    let body =
        format!("Remote Address: {address}\nX-Forwarded-For: \nPath: {path}\n\nThe connection was too slow.");
    Sample::event("traffic_controller", "Traffic Controller has disconnected slow consumer", &body)
}

/// Doppler drops for a slow V1 reader, and the RLP for a V2 one.
pub(super) fn dropped(reader: Encoding, delta: u64) -> Sample {
    let (source_id, origin) = match reader {
        Encoding::V1 => ("doppler", "loggregator.doppler"),
        Encoding::V2 => ("reverse_log_proxy", "loggregator.rlp"),
    };
    Sample::counter(source_id, "dropped", delta, delta)
        .tag("origin", origin)
        .tag("direction", "egress")
        .tag("metric_version", "2.0")
}
