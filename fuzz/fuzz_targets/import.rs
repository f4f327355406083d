#![no_main]

use threadmend::invariants::{assert_imports, other_agents_session, transcript};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // What looks like a transcript is taken as one; anything else is a script to generate some from.
    if bytes.starts_with(b"{") {
        assert_imports(bytes);
    } else {
        assert_imports(&transcript(bytes));
        assert_imports(&other_agents_session(bytes));
    }
});
