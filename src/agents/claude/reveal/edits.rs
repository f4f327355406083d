//! Plans the transcript edits that make the picker show a session under its title. None of these edits changes what the
//! client sends to the API.

use std::fmt::Write;

use crate::agents::claude::files::transcript_name;
use crate::agents::claude::notices::PickerFields;
use crate::agents::claude::read::ClaudeReader;
use crate::agents::claude::title::Title;
use crate::error::Result;
use crate::fs;
use crate::import::Input;
use crate::import::reader::Reader;
use crate::jsonl::{Parser, Replacements, Splices, quote};

/// The entrypoint of a session that was started in a terminal, as JSON.
const CLI: &str = r#""cli""#;

/// Returns the edits that show the transcript in the picker of `cwd`. The fields that hide a session on purpose are
/// changed only if `is_named`, which means that the user asked for this session.
pub fn plan(input: &Input, cwd: &str, is_named: bool) -> Result<Replacements> {
    let source = input.source();
    let fields = PickerFields::read(input)?;
    let head = ClaudeReader.head(input)?;
    let mut must_set_entrypoint = is_named && fields.is_from_sdk();
    let must_set_last = must_set_entrypoint && fields.uses_last_entrypoint;
    let marked = [("teamName", fields.has_team), ("nestedSession", fields.is_nested)];
    let unwanted: Vec<_> = marked.iter().filter(|&&(_, is_set)| is_named && is_set).map(|&(key, _)| key).collect();
    let mut last_entrypoint = None;

    let mut replacements = Replacements::new();
    let mut lines = source.lines_from(0);
    let mut parser = Parser::default();
    while let Some(line) = lines.next_line()? {
        let Some(record) = parser.parse(line.bytes) else { continue };
        let mut splices = Splices::default();
        let in_file = |span| crate::jsonl::in_file(line.offset, &span);
        let entrypoint = record.get("entrypoint");
        if must_set_entrypoint && entrypoint.is_string() {
            splices.replace(entrypoint.span(), CLI);
            must_set_entrypoint = false;
        } else if must_set_last && entrypoint.is_string() {
            last_entrypoint = Some(in_file(entrypoint.span()));
        }
        splices.remove_fields(record, &unwanted);
        replacements.extend(splices.finish().into_iter().map(|splice| (in_file(splice.span), splice.with)));
    }
    replacements.extend(last_entrypoint.map(|range| (range, CLI.into())));
    replacements.sort_by_key(|(range, _)| range.start);

    let mut appended = String::new();
    if head.cwd.as_deref().is_some_and(|own| !fs::is_same_folder(own.as_ref(), cwd.as_ref())) {
        // The client writes the same record when it moves a session itself, for example into a worktree.
        let id = quote(input.path.as_deref().and_then(transcript_name).unwrap_or_default());
        let _ = writeln!(appended, r#"{{"type":"relocated","relocatedCwd":{},"sessionId":{id}}}"#, quote(cwd));
    }
    // The picker reads only the two ends of a file, so we repeat the title if the picker misses it now, or if the
    // appended record could push it out of range.
    if let Some(title) = Title::read(source)?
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
