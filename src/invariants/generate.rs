//! Turns arbitrary bytes into a Claude Code transcript with many faults. Random bytes used directly would almost never
//! be valid records.

pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

const TEXTS: [&str; 6] = [
    r#"{"type":"text","text":"words"}"#,
    r#"{"type":"text","text":""}"#,
    r#"{"cache_control":{},"type":"text","text":" \n"}"#,
    r#"{"type":"text","text":"cut \ud83d"}"#,
    r#"{"type":"text"}"#,
    "null",
];
const MEDIA: [&str; 9] = [
    r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"$PNG"}}"#,
    r#"{"type":"\u0069m\u0061ge","source":{"type":"base64","media_type":"image/gif","data":"$PNG"}}"#,
    r#"{"type":"image","source":{"data":"data:image/png;base64,$PNG"}}"#,
    r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"PGh0bWw+"}}"#,
    r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"iVBORw0KGgoAAA\nAAAAAAAAAAAAAAAAAA"}}"#,
    r#"{"type":"image","source":{"type":"url","url":"u"}}"#,
    r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0lJUVPRg=="}}"#,
    r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0l\nJUVPRg=="}}"#,
    r#"{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"AAAA"}}"#,
];
const REPLY_BLOCKS: [&str; 8] = [
    r#"{"type":"tool_use","id":"$ID","name":"Read","input":{}}"#,
    r#"{"type":"tool_use","id":"$ID","name":"Read","input":{}}"#,
    r#"{"type":"tool_use","id":"$ID","input":"{\"a\":\"\\ud83d\"}"}"#,
    r#"{"type":"thinking","thinking":"hm","signature":"s"}"#,
    r#"{"type":"thinking","thinking":"","signature":"s"}"#,
    r#"{"type":"thinking","thinking":"hm"}"#,
    r#"{"type":"server_tool_use","id":"srvtoolu_$ID","name":"web_search","input":{}}"#,
    r#"{"type":"web_search_tool_result","tool_use_id":"srvtoolu_$ID","content":[]}"#,
];
const IDS: [&str; 4] = ["a", "b", "c", "a.1"];
pub const ERRORS: [&str; 9] = [
    "529 Overloaded",
    "Invalid `signature` in `thinking` block",
    "`tool_use` ids were found without `tool_result` blocks immediately after: a, b",
    "too many images and documents: 3 + 0 > 1",
    "Could not process image",
    "The PDF specified is password protected",
    "messages.2.content.0.image.source.base64: image cannot be empty",
    "Advisor tool result content could not be processed",
    "diagnostics.previous_message_id: must be the `id` from a prior response",
];

/// A sequence of random choices. Each byte makes one choice.
pub struct Script<'a>(std::slice::Iter<'a, u8>);

impl<'a> Script<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.iter())
    }

    pub fn is_over(&self) -> bool {
        self.0.len() == 0
    }

    /// Appends `record` to `text` as a line, and sometimes damages it as a crash would.
    pub fn write_line(&mut self, record: &str, text: &mut Vec<u8>) {
        let (kept, ending) = match self.below(40) {
            39 => (self.below(record.len()), "\n"),
            38 => (self.below(record.len()), ""),
            37 => (record.len(), ""),
            36 => (record.len(), "\0\0\n"),
            35 => (record.len(), "\r\n\n"),
            _ => (record.len(), "\n"),
        };
        text.extend(record.bytes().take(kept).chain(ending.bytes()));
    }

    /// Returns the next choice as a number below `bound`, or 0 when the bytes have run out.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % bound)
    }

    pub fn choose(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    fn block(&mut self, is_reply: bool, may_nest: bool) -> String {
        match self.below(4) {
            0 => self.choose(&TEXTS).to_owned(),
            _ if is_reply => self.choose(&REPLY_BLOCKS).replace("$ID", self.choose(&IDS)),
            2.. if may_nest => {
                let id = self.choose(&IDS);
                let is_error = self.below(4) == 3;
                format!(
                    r#"{{"type":"tool_result","tool_use_id":"{id}","is_error":{is_error},"content":{}}}"#,
                    self.content(false, false)
                )
            }
            _ => self.choose(&MEDIA).replace("$PNG", PNG),
        }
    }

    fn content(&mut self, is_reply: bool, may_nest: bool) -> String {
        match self.below(12) {
            11 => self.choose(&["\"\"", "\" \"", "null", "[]", "7"]).to_owned(),
            10 => "\"words\"".to_owned(),
            count => {
                format!("[{}]", (0..=count / 7).map(|_| self.block(is_reply, may_nest)).collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// Returns a parent's uuid as JSON. It is usually that of the record before `index`, and sometimes null or wrong.
    fn earlier(&mut self, index: usize) -> String {
        match self.below(24) {
            23 => "null".to_owned(),
            22 => "\"lost\"".to_owned(),
            21 => format!("\"{}\"", index + 1),
            19 | 20 => format!("\"{}\"", self.below(index + 1)),
            _ => format!("\"{}\"", index - 1),
        }
    }

    fn record(&mut self, index: usize) -> String {
        let uuid = if self.below(32) == 31 { self.below(index + 1) } else { index };
        let link = format!(r#""parentUuid":{},"uuid":"{uuid}""#, self.earlier(index));
        match self.below(20) {
            0..8 => format!(r#"{{{link},"type":"user","message":{{"content":{}}}}}"#, self.content(false, true)),
            8..15 => format!(
                r#"{{{link},"type":"assistant","message":{{"id":"m{}","content":{}}}}}"#,
                index / 3,
                self.content(true, false)
            ),
            15 => format!(
                r#"{{{link},"type":"attachment","attachment":{{"type":"queued_command","prompt":{}}}}}"#,
                self.content(false, false)
            ),
            16 | 17 => format!(
                r#"{{{link},"type":"assistant","isApiErrorMessage":true,"{}":"{}","message":{{"model":"<synthetic>","content":"{}"}}}}"#,
                self.choose(&["error", "errorDetails"]),
                self.choose(&ERRORS),
                self.choose(&ERRORS),
            ),
            18 => format!(r#"{{"type":"last-prompt","sessionId":"s","leafUuid":{}}}"#, self.earlier(index)),
            _ if self.below(2) == 0 => format!(r#"{{{link},"type":"progress"}}"#),
            _ => format!(
                r#"{{{link},"type":"system","subtype":"compact_boundary","compactMetadata":{{"preservedMessages":{{"uuids":[{}]}}}}}}"#,
                self.earlier(index)
            ),
        }
    }
}

#[must_use]
pub fn transcript(script: &[u8]) -> Vec<u8> {
    let mut script = Script::new(script);
    let mut text = br#"{"parentUuid":null,"uuid":"0","type":"user","message":{"content":"first"}}"#.to_vec();
    text.push(b'\n');
    for index in 1.. {
        if script.is_over() {
            break;
        }
        let record = script.record(index);
        script.write_line(&record, &mut text);
    }
    text
}
