//! Reads what a session list shows for a Claude Code session: its title, its first prompt and its working folder.

use super::content;
use super::prompt::Preview;
use crate::agents::claude::Record;
use crate::error::Result;
use crate::import::item::typed_text;
use crate::import::reader::Head;
use crate::import::{Input, Options};
use crate::jsonl::Value;

/// The titles and the working directory that later records set. The last record of each kind wins.
#[derive(Default)]
pub struct Labels {
    given_title: Option<String>,
    generated_title: Option<String>,
    /// The folder that the session has moved to, for example by entering a worktree.
    cwd: Option<String>,
}

impl Labels {
    /// Every record that `observe` uses contains one of these strings, so other lines need not be parsed.
    pub const NEEDLES: [&str; 2] = ["-title\"", "\"relocated\""];

    pub fn observe(&mut self, record: Value) {
        let (label, key) = match &*record.get("type").bytes_or_empty() {
            b"custom-title" => (&mut self.given_title, "customTitle"),
            b"ai-title" => (&mut self.generated_title, "aiTitle"),
            b"relocated" => (&mut self.cwd, "relocatedCwd"),
            _ => return,
        };
        *label = record.get(key).text().or(label.take());
    }

    /// Merges these labels with those from an earlier part of the file. The later value wins.
    pub fn over(self, earlier: Self) -> Self {
        Self {
            given_title: self.given_title.or(earlier.given_title),
            generated_title: self.generated_title.or(earlier.generated_title),
            cwd: self.cwd.or(earlier.cwd),
        }
    }

    pub fn apply(self, head: &mut Head) {
        let filled = |label: Option<String>| label.filter(|text| !text.is_empty());
        head.title = filled(self.given_title).or(filled(self.generated_title));
        head.cwd = filled(self.cwd).or(head.cwd.take());
    }
}

/// Reads the start of the file, until it has found the first prompt and the working folder.
pub fn opening(input: &Input) -> Result<Head> {
    let mut head = Head::default();
    let mut preview = Preview::default();
    input.records(|value| {
        let record = Record::new(value);
        if !record.flags.is_sidechain {
            head.cwd = head.cwd.take().or_else(|| value.get("cwd").non_empty_text());
            head.is_session |= record.kind.is_conversation();
            if head.preview.is_none() {
                head.preview =
                    preview.next(&record, || typed_text(&content::record_items(&record, Options::default())));
            }
        }
        head.is_incomplete()
    })?;
    head.preview = head.preview.or_else(|| preview.finish());
    Ok(head)
}
