#![no_main]

use nozzle_sidecar::batch::Kind;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if !data.is_empty() {
        nozzle_fuzz::format_everywhere(Kind::Syslog, data);
    }
});
