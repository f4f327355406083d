#![no_main]

use threadmend::invariants::{assert_imports, transcript};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // What looks like a transcript is taken as one; anything else is a script to generate one from.
    assert_imports(&if bytes.starts_with(b"{") { bytes.to_vec() } else { transcript(bytes) });
});
