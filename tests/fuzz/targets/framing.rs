#![no_main]

use nozzle_sidecar::wire::{framing::Deframer, partial::Frame};

const LIMIT: usize = 40;

fn split(input: &[u8], piece: usize) -> Vec<(Vec<u8>, bool)> {
    let (mut deframer, mut frames) = (Deframer::syslog(LIMIT), Vec::new());
    let mut keep = |frame: Frame<'_>| frames.push((frame.bytes.to_vec(), frame.cut));
    input.chunks(piece).for_each(|piece| deframer.feed(piece, &mut keep));
    deframer.finish(true, keep);
    frames
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((piece, input)) = nozzle_fuzz::with_piece_size(data) else { return };
    let frames = split(input, piece);
    assert_eq!(frames, split(input, usize::MAX));
    assert!(frames.iter().all(|(bytes, _)| (1..=LIMIT).contains(&bytes.len())));
});
