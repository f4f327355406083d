//! Turns arbitrary bytes into a session of pi, Gemini CLI, Copilot CLI or opencode, with random links between records.

const IDS: [&str; 5] = ["a", "b", "c", "d", "1.é"];

const PI: [&str; 9] = [
    r#"{"type":"message","id":"$","parentId":"$","message":{"role":"user","content":"<file name=\"f\">\nx\n</file>\nq"}}"#,
    r#"{"type":"message","message":{"role":"user","content":[{"type":"image","data":"AAAA"},{"type":"text","text":" "}]}}"#,
    r#"{"type":"message","id":"$","parentId":"$","message":{"role":"assistant","content":[{"type":"toolCall","id":"$","name":"$"}]}}"#,
    r#"{"type":"message","id":"$","parentId":"$","message":{"role":"assistant","content":"half","stopReason":"aborted"}}"#,
    r#"{"type":"message","id":"$","message":{"role":"toolResult","toolCallId":"$","content":null,"isError":true}}"#,
    r#"{"type":"compaction","id":"$","parentId":"$","summary":"s","firstKeptEntryId":"$"}"#,
    r#"{"type":"compaction","summary":"","firstKeptEntryIndex":3}"#,
    r#"{"type":"context_edit","id":"$","parentId":"$","targetId":"$","replacement":null}"#,
    r#"{"type":"context_edit","id":"$","targetId":"$","replacement":{"content":"new"}}"#,
];
const GEMINI: [&str; 9] = [
    r#"{"id":"$","type":"user","content":"q","displayContent":"/q"}"#,
    r#"{"id":"$","type":"user","content":[{"text":"<state_snapshot>s</state_snapshot>"}]}"#,
    r#"{"id":"$","type":"user","content":[{"functionResponse":{"id":"$","response":{"output":""}}},{"inlineData":{"mimeType":"image/png"}}]}"#,
    r#"{"id":"$","type":"gemini","content":"","thoughts":[{}],"toolCalls":[{"id":"$","name":"$","result":"r"},{"id":"$","name":"t"}]}"#,
    r#"{"id":"$","type":"gemini","content":[{"functionCall":{"id":"$","name":"t"}},{"text":"a"}]}"#,
    r#"{"$rewindTo":"$"}"#,
    r#"{"$set":{"messages":[{"id":"$","type":"user","content":"q"},{"id":"$","type":"gemini","content":"a"}]}}"#,
    r#"{"$patch":{"removeIds":["$","$"],"orderIds":["$"]}}"#,
    r#"{"$patch":{"id":"$","content":"new","toolCalls":[{"id":"$","result":[]}]}}"#,
];
const COPILOT: [&str; 8] = [
    r#"{"type":"user.message","data":{"content":"q","attachments":[{"assetId":"$","mimeType":"image/png"}]}}"#,
    r#"{"type":"session.binary_asset","data":{"assetId":"$","data":"AAAA"}}"#,
    r#"{"type":"assistant.message","data":{"content":"","toolRequests":[{"toolCallId":"$","name":"$"}]}}"#,
    r#"{"type":"tool.execution_complete","data":{"toolCallId":"$","success":false}}"#,
    r#"{"type":"tool.user_requested","data":{"toolCallId":"$"}}"#,
    r#"{"type":"session.compaction_start","data":{}}"#,
    r#"{"type":"session.compaction_complete","data":{"success":true,"summaryContent":"s"}}"#,
    r#"{"type":"session.context_cleared","data":{}}"#,
];
const OPENCODE: [&str; 8] = [
    r#"{"info":{"id":"$","role":"user"},"parts":[{"id":"$","type":"text","text":"q"},{"id":"$","type":"file"}]}"#,
    r#"{"info":{"id":"$","role":"user"},"parts":[{"type":"compaction","tail_start_id":"$"}]}"#,
    r#"{"info":{"id":"$","parentID":"$","summary":true,"finish":"stop"},"parts":[{"id":"$","type":"text","text":"s"}]}"#,
    r#"{"info":{"id":"$"},"parts":[{"id":"$","type":"tool","callID":"$","tool":"$","state":{"status":"error"}},{"id":"$","type":"reasoning"}]}"#,
    r#"{"info":{"id":"$","error":{"name":"MessageAbortedError"}},"parts":[{"type":"tool","callID":"$","tool":"t"}]}"#,
    r#"{"id":"$","type":"user","text":"q","files":[{"mime":"text/plain","data":"/w=="}]}"#,
    r#"{"id":"$","type":"assistant","content":[{"type":"tool","id":"$","name":"$","state":{"status":"completed","content":[{"text":""},{"mime":"image/png"}]}}]}"#,
    r#"{"id":"$","type":"compaction","status":"completed","summary":"s","metadata":{"keepID":"$"}}"#,
];

/// Generates a session from `script`, whose first byte chooses the agent.
#[must_use]
pub fn other_agents_session(script: &[u8]) -> Vec<u8> {
    let mut script = script.iter().map(|&byte| usize::from(byte));
    let agent = script.next().unwrap_or(0) % 4;
    let templates = [&PI[..], &GEMINI, &COPILOT, &OPENCODE][agent];
    let fill = |template: &str, script: &mut dyn Iterator<Item = usize>| {
        let mut pieces = template.split("\"$\"");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces
            .fold(first, |record, piece| format!("{record}\"{}\"{piece}", IDS[script.next().unwrap_or(0) % IDS.len()]))
    };
    let export = fill(r#"{"info":{"id":"ses","revert":{"messageID":"$","partID":"$"}},"messages":["#, &mut script);
    let mut records = Vec::new();
    while let Some(choice) = script.next() {
        records.push(fill(templates[choice % templates.len()], &mut script));
    }
    if agent == 3 { format!("{export}{}]}}", records.join(",")) } else { records.join("\n") }.into_bytes()
}
