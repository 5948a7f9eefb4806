//! The gateway's parsers are private to the SDK, so their files are compiled here, with the names that they import.
#![no_main]

use nozzle_sdk::{Encoding, Envelope, Text};

#[path = "../../../sdk/src/envelope"]
#[allow(dead_code)]
mod envelope {
    pub mod wire;
}
#[path = "../../../sdk/src/transport/json.rs"]
mod json;
#[path = "../../../sdk/src/transport/sse.rs"]
mod sse;

const MAX_MESSAGE: usize = 1 << 20;
struct End;
fn too_large() -> End {
    End
}

fn read(input: &[u8], piece: usize) -> Vec<Option<Vec<u8>>> {
    let (mut events, mut transcoder, mut envelopes) =
        (sse::Events::default(), json::Transcoder::default(), Vec::new());
    for piece in input.chunks(piece) {
        let _ = events
            .feed(piece, |_, data| transcoder.batch(data, |bytes| envelopes.push(bytes.map(<[u8]>::to_vec))));
    }
    envelopes
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((piece, input)) = nozzle_fuzz::with_piece_size(data) else { return };
    let envelopes = read(input, piece);
    assert_eq!(envelopes, read(input, usize::MAX));
    for bytes in envelopes.iter().flatten() {
        Envelope::parse(Encoding::V2, bytes).expect("the transcoder writes sound protobuf");
    }
});
