//! Turns arbitrary bytes into a Codex rollout with many faults.

use super::generate::{PNG, Script};

const PARTS: [&str; 8] = [
    r#"{"type":"input_text","text":"words"}"#,
    r#"{"type":"input_text","text":"cut \ud83d"}"#,
    r#"{"type":"input_image","image_url":"data:image/png;base64,$PNG"}"#,
    r#"{"type":"input_image","image_url":"data:text/plain;base64,$PNG"}"#,
    r#"{"type":"input_image","image_url":"$PNG"}"#,
    r#"{"type":"input_image","image_url":"data:image/png;base64,"}"#,
    r#"{"type":"encrypted_content","encrypted_content":"plain"}"#,
    "null",
];
const ITEMS: [&str; 14] = [
    r#"{"type":"message","role":"user","content":[$PART]}"#,
    r#"{"type":"message","id":"$ID","role":"user","content":[$PART, $PART]}"#,
    r#"{"type":"message","id":"$ID","role":"assistant","content":[{"type":"output_text","text":"words"}]}"#,
    r#"{"type":"message","role":"developer","content":[{"type":"input_text","text":"$PNG$PNG$PNG"}]}"#,
    r#"{"type":"reasoning","id":"$ID","summary":[],"encrypted_content":"gAAAAAB"}"#,
    r#"{"type":"reasoning","id":"rs_1","summary":[],"content":[{"type":"reasoning_text","text":"hm"}]}"#,
    r#"{"type":"function_call","id":"$ID","name":"shell","arguments":"{}","call_id":"$CALL"}"#,
    r#"{"type":"function_call","name":"a.b","arguments":"{","call_id":"$CALL"}"#,
    r#"{"type":"function_call_output","call_id":"$CALL","output":[$PART]}"#,
    r#"{"type":"function_call_output","id":"fco_1","name":"another_thread_of_this_agent","output":"words"}"#,
    r#"{"type":"tool_search_output","call_id":"$CALL","tools":[]}"#,
    r#"{"type":"web_search_call","action":{"type":"other"}}"#,
    r#"{"type":"agent_message","content":[$PART]}"#,
    r#"{"type":"compaction","id":"cmp_1","encrypted_content":"gAAAAAB"}"#,
];
const ITEM_IDS: [&str; 4] = ["msg_1", "rs_1", "fc_1", "item_é"];
const CALL_IDS: [&str; 4] = ["a", "b", "", "$PNG"];
const ERRORS: [&str; 8] = [
    "Overloaded",
    "The encrypted content for item rs_1 could not be verified",
    "The encrypted content for item cmp_1 could not be verified",
    "Item 'rs_1' of type 'reasoning' was provided without its required following item",
    "Item 'msg_1' of type 'message' was provided without its required 'reasoning' item",
    "Function call output requires call_id",
    "Invalid 'input[1].arguments': not JSON",
    "Invalid image in your last message",
];

impl Script<'_> {
    fn item(&mut self) -> String {
        let item = self.choose(&ITEMS).replacen("$PART", self.choose(&PARTS), 1).replace("$PART", self.choose(&PARTS));
        item.replace("$ID", self.choose(&ITEM_IDS)).replace("$CALL", self.choose(&CALL_IDS)).replace("$PNG", PNG)
    }

    /// Returns the type and payload of a random record.
    fn rollout_record(&mut self) -> (&'static str, String) {
        match self.below(16) {
            15 => ("compacted", format!(r#"{{"message":"","replacement_history":[{},{}]}}"#, self.item(), self.item())),
            14 => ("event_msg", format!(r#"{{"type":"thread_rolled_back","num_turns":{}}}"#, self.below(3))),
            12 | 13 => {
                ("event_msg", format!(r#"{{"type":"task_complete","error":{{"message":"{}"}}}}"#, self.choose(&ERRORS)))
            }
            11 => ("turn_context", format!(r#"{{"cwd":"/","model":"{}"}}"#, self.choose(&["gpt-5", "gpt-5", "other"]))),
            _ => ("response_item", self.item()),
        }
    }
}

#[must_use]
pub fn rollout(script: &[u8]) -> Vec<u8> {
    let mut script = Script::new(script);
    let mut text = Vec::new();
    let is_paginated = script.below(2) == 1;
    let has_header = script.below(8) > 0;
    for index in 0.. {
        let (type_, payload) = if index == 0 && has_header {
            ("session_meta", r#"{"id":"a","cwd":"/"}"#.to_owned())
        } else if script.is_over() {
            break;
        } else {
            script.rollout_record()
        };
        let ordinal =
            if is_paginated && script.below(16) < 15 { format!(r#""ordinal":{index},"#) } else { String::new() };
        let record =
            format!(r#"{{"timestamp":"2026-01-02T03:04:05.678Z",{ordinal}"type":"{type_}","payload":{payload}}}"#);
        script.write_line(&record, &mut text);
    }
    text
}
