#![no_main]

use nozzle_sidecar::wire::relp::{Decoder, Session};

/// The messages, the replies and any error.
fn serve(input: &[u8], piece: usize) -> (Vec<Vec<u8>>, Vec<u8>, Option<String>) {
    let (mut decoder, mut session, mut messages, mut replies) =
        (Decoder::new(60), Session::default(), Vec::new(), Vec::new());
    let result = input.chunks(piece).try_for_each(|piece| {
        decoder.feed(piece, |txnr, command, frame| {
            if session.answer(txnr, command, frame.bytes, &mut replies)? {
                messages.push(frame.bytes.to_vec());
            }
            Ok(())
        })
    });
    (messages, replies, result.err().map(|error| error.to_string()))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((piece, input)) = nozzle_fuzz::with_piece_size(data) else { return };
    let served = serve(input, piece);
    assert_eq!(served, serve(input, usize::MAX));
    Decoder::new(200).feed(&served.1, |_, _, _| Ok(())).expect("our own replies");
});
