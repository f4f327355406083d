//! The edits after which the picker shows a transcript under its name. None of them changes what is sent.

use std::fmt::Write;

use crate::agents::claude::files::transcript_name;
use crate::agents::claude::notices::Marks;
use crate::agents::claude::read::Transcripts;
use crate::agents::claude::title::Title;
use crate::error::Result;
use crate::fs;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::jsonl::{Parser, Replacements, Splices, quote};

pub fn plan(input: &Input, cwd: &str, is_named: bool) -> Result<Replacements> {
    let (source, marks, head) = (input.source(), Marks::of(input)?, Transcripts.head(input)?);
    let mut must_set_entrypoint = is_named && marks.is_of_sdk();
    let must_remove_team = is_named && marks.has_team;

    let mut replacements = Replacements::new();
    let (mut lines, mut parser) = (source.lines(0..source.len), Parser::default());
    while let Some(line) = lines.next_line()? {
        let Some(record) = parser.parse(line.bytes) else { continue };
        let mut splices = Splices::default();
        if must_set_entrypoint && record.get("entrypoint").text().is_some() {
            splices.set(record, "entrypoint", &quote("cli"));
            must_set_entrypoint = false;
        }
        if must_remove_team {
            splices.remove_members(record, &["teamName"]);
        }
        for splice in splices.finish() {
            let range = line.offset + u64::from(splice.span.start)..line.offset + u64::from(splice.span.end);
            replacements.push((range, splice.with));
        }
    }

    let mut appended = String::new();
    if head.cwd.as_deref().is_some_and(|own| !fs::is_same_folder(own.as_ref(), cwd.as_ref())) {
        // The client writes this record when it moves a session itself, as into a worktree.
        let id = quote(input.path.as_deref().and_then(transcript_name).unwrap_or_default());
        let _ = writeln!(appended, r#"{{"type":"relocated","relocatedCwd":{},"sessionId":{id}}}"#, quote(cwd));
    }
    // The picker reads only the two ends of a file, and what is appended could push a title out of its sight.
    if let Some(title) = Title::of(source)?
        && (head.title.as_ref() != Some(&title.text) || !appended.is_empty())
    {
        let _ = writeln!(appended, "{}", title.record);
    }
    if !appended.is_empty() {
        if !source.is_line_start(source.len)? {
            appended.insert(0, '\n');
        }
        replacements.push((source.len..source.len, appended.into_bytes()));
    }
    Ok(replacements)
}
