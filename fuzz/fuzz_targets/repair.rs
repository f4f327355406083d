#![no_main]

use threadmend::invariants::{
    assert_last_resort_settles, assert_no_byte_moves, assert_repair_settles, assert_scrub_misses_nothing,
    assert_undo_is_exact, rollout, transcript,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // What looks like a transcript is taken as one; anything else is a script to generate one from.
    let text = if bytes.starts_with(b"{") { bytes.to_vec() } else { transcript(bytes) };
    assert_repair_settles(&text);
    assert_scrub_misses_nothing(&text);
    assert_last_resort_settles(&text);
    assert_no_byte_moves(&if bytes.starts_with(b"{") { bytes.to_vec() } else { rollout(bytes) });
    // A rewrite waits for the disk and for late writers, so only a share of the inputs get one.
    if bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte)) == 0 {
        assert_undo_is_exact(&text);
    }
});
