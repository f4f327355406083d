//! Finds a session's title anywhere in its transcript. The picker looks only near the two ends.

use memchr::memmem;

use crate::error::Result;
use crate::jsonl::{self, Source};

#[derive(Clone)]
pub struct Title {
    pub text: String,
    /// The record that sets the title, as JSON.
    pub record: String,
}

impl Title {
    /// Returns the last title that the user set, or else the last one that the client generated.
    pub fn read(source: Source) -> Result<Option<Self>> {
        const KINDS: [(&str, &str); 2] = [("custom-title", "customTitle"), ("ai-title", "aiTitle")];
        let finder = memmem::Finder::new("-title\"");
        let parts = jsonl::scan_without_claims(source, |last: &mut [Option<Self>; 2], parser, line| {
            if finder.find(line.bytes).is_none() {
                return;
            }
            let record = parser.parse(line.bytes).unwrap_or_default();
            for ((kind, key), last) in KINDS.into_iter().zip(last) {
                if record.get("type").is(kind)
                    && let Some(text) = record.get(key).text()
                {
                    *last = Some(Self { text, record: record.to_json() });
                }
            }
        })?;
        let last_of = |kind: usize| parts.iter().rev().find_map(|(_, last)| last[kind].clone());
        Ok((0..KINDS.len()).filter_map(last_of).find(|title| !title.text.is_empty()))
    }
}
