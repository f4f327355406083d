#![no_main]

use threadmend::invariants::{assert_scrub_misses_nothing, assert_walks_like_serde};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_walks_like_serde(bytes);
    assert_scrub_misses_nothing(bytes);
});
