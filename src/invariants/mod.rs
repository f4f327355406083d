//! Asserts properties that must hold for every input. The property tests here and the targets in fuzz/ share these
//! assertions.
//!
//! `generate`, `rollout` and `other_agents` turn random bytes into faulty sessions. `json`, `import` and `repair` hold
//! the assertions. `examples` has helpers for the rules' unit tests.

#![expect(clippy::missing_panics_doc, reason = "these functions report a failure by panicking")]

#[cfg(test)]
pub(crate) mod examples;
mod generate;
mod import;
mod json;
mod other_agents;
pub(crate) mod repair;
mod rollout;

pub use generate::transcript;
pub use import::assert_imports;
#[cfg(test)]
pub(crate) use import::assert_resumable;
pub use json::assert_walks_like_serde;
pub use other_agents::other_agents_session;
pub use repair::{
    assert_last_resort_settles, assert_no_byte_moves, assert_repair_settles, assert_scrub_misses_nothing,
    assert_undo_is_exact,
};
pub use rollout::rollout;

#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn json_like() -> impl Strategy<Value = String> {
        let in_string =
            vec!["a", "é", "\\n", "\\\\", "\\\"", "\\ud83d", "\\ude00", "\\u0041", "0123456789abcdef0123456789abc"];
        let string = vec(select(in_string), 0..12).prop_map(|pieces| format!("\"{}\"", pieces.concat()));
        let leaf = prop_oneof![string.clone(), select(vec!["0", "-1.5e+3", "true", "null"]).prop_map(str::to_owned)];
        let valid = leaf.prop_recursive(4, 24, 4, move |value| {
            let member = (string.clone(), value.clone()).prop_map(|(key, value)| format!("{key} :{value}"));
            prop_oneof![
                vec(value, 0..4).prop_map(|items| format!("[{}]", items.join(", "))),
                vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
            ]
        });
        let typo = select(vec!["", "", "", ",", "\"", "\\", "]", "}", ":", "\t", "0", "."]);
        (valid, any::<prop::sample::Index>(), typo).prop_map(|(mut json, at, typo)| {
            json.insert_str(json.floor_char_boundary(at.index(json.len())), typo);
            json
        })
    }

    fn any_transcript() -> impl Strategy<Value = Vec<u8>> {
        vec(any::<u8>(), 0..160).prop_map(|script| transcript(&script))
    }

    /// Generates a transcript whose last request has failed.
    fn failed_transcript() -> impl Strategy<Value = Vec<u8>> {
        let record = select(vec![
            r#""type":"assistant","isApiErrorMessage":true,"message":{"content":"API Error: 400 $ERROR"}"#,
            r#""type":"user","message":{"content":"<local-command-stderr>Error during compaction: 400 $ERROR"}"#,
        ]);
        let error = select([&generate::ERRORS[1..], &["invalid beta flag", "not support image input"]].concat());
        (any_transcript(), record, error).prop_map(|(mut text, record, error)| {
            let lines = String::from_utf8_lossy(&text);
            let leaf = lines.rsplit(r#""uuid":""#).next().unwrap().split(['"', '\n']).next().unwrap();
            let record =
                format!("\n{{\"parentUuid\":\"{leaf}\",\"uuid\":\"e\",{}}}\n", record.replace("$ERROR", error));
            text.extend(record.bytes());
            text
        })
    }

    proptest! {
        #![proptest_config(seeded(1500))]

        #[test]
        fn the_walker_agrees_with_serde(json in json_like()) {
            assert_walks_like_serde(json.as_bytes());
        }

        #[test]
        fn a_repair_is_a_fixed_point(text in any_transcript()) {
            assert_repair_settles(&text);
        }

        #[test]
        fn no_byte_of_a_rollout_moves(script in vec(any::<u8>(), 0..160)) {
            assert_no_byte_moves(&rollout(&script));
        }

        #[test]
        fn the_fast_path_finds_what_a_full_parse_does(text in any_transcript()) {
            assert_scrub_misses_nothing(&text);
        }
    }

    proptest! {
        // These tests run fewer cases, because each is repaired many times or imported in every format and history
        // mode.
        #![proptest_config(seeded(300))]

        #[test]
        fn each_last_resort_is_a_fixed_point(text in any_transcript()) {
            assert_last_resort_settles(&text);
        }

        #[test]
        fn after_an_error_a_scrub_fixes_all_that_needs_no_shortening(text in failed_transcript()) {
            prop_assume!(repair::assert_scrub_fixes_what_check_finds(&text));
        }

        #[test]
        fn an_import_is_resumable(text in any_transcript()) {
            assert_imports(&text);
        }

        #[test]
        fn an_import_from_another_agent_is_resumable(script in vec(any::<u8>(), 0..60)) {
            assert_imports(&other_agents_session(&script));
        }
    }

    proptest! {
        #![proptest_config(seeded(30))]

        #[test]
        fn an_undo_is_exact(text in any_transcript()) {
            assert_undo_is_exact(&text);
        }
    }
}
