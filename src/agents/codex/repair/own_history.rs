//! Decides whether fixes are written in place or in an appended history.
//!
//! Repairing one thread must not remove valid content from another. So a record that is shared with a parent or a fork
//! is changed only if every endpoint would reject it. For any other fix to such a record, and for a fix that does not
//! fit in its line, the thread gets a `compacted` record at its end that holds its whole repaired history. Codex sends
//! that instead of everything before it, and no existing fork inherits it.
//!
//! The rules are unaware of this. Their edits are applied to the draft as usual. At the end, `finish` copies the edited
//! items into the compaction and reverts the edits that could not stay in place.

use super::edit::{self, SizeLimit};
use super::outline::FIXED;
use super::{CodexTranscript as Codex, append, compaction};
use crate::agents::codex::files;
use crate::api_error::{MARK, Mark};
use crate::error::Result;
use crate::jsonl::{Checkpoint, Draft, quote};
use crate::repair::{Edit, EditBatch, HandledErrors, Reported};
use crate::rules::{PartChange, RecordChange};

pub enum Placement {
    InPlace {
        /// No fork inherits the rollout's bytes from this offset on.
        unshared_from: u64,
    },
    OwnHistory {
        /// The state of the draft before the first edit that could not be made in place.
        before: Checkpoint,
        /// The last record whose token counts were corrected after that checkpoint.
        usage: Option<usize>,
        mark: Mark,
    },
}

impl Default for Placement {
    fn default() -> Self {
        Self::InPlace { unshared_from: u64::MAX }
    }
}

/// Applies a batch of edits to the draft, first switching to an appended history if they cannot be made in place.
pub fn edit(codex: &mut Codex, draft: &mut Draft, batch: &EditBatch) -> Result<()> {
    // Reordering items in place would move bytes, so it always needs an appended history.
    let reorders = |edit: &Edit| matches!(edit, Edit::Part { change: PartChange::ResultsFirst, .. });
    codex.puts_outputs_first |= batch.edits.values().flatten().any(reorders);
    if matches!(codex.placement, Placement::InPlace { .. })
        && (codex.puts_outputs_first || !may_be_in_place(codex, draft, batch)?)
    {
        codex.placement = Placement::OwnHistory { before: draft.checkpoint(), usage: None, mark: Mark::default() };
    }
    for (&record, edits) in &batch.edits {
        let limit = match &mut codex.placement {
            Placement::InPlace { .. } => SizeLimit::OriginalLine,
            Placement::OwnHistory { usage, .. } => {
                if edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Usage(_)))) {
                    *usage = Some(record);
                }
                SizeLimit::Unlimited
            }
        };
        edit::apply(&mut codex.outline.records[record], draft, edits, limit)?;
    }
    Ok(())
}

fn may_be_in_place(codex: &mut Codex, draft: &Draft, batch: &EditBatch) -> Result<bool> {
    let records = &codex.outline.records;
    // Records are numbered from the oldest ancestor on, so the first edited record is the one most likely to be shared.
    let Some(first) = batch.edits.keys().next().map(|&record| records[record].extent) else { return Ok(true) };
    if !batch.is_universal
        && let Placement::InPlace { unshared_from } = &mut codex.placement
    {
        let path = std::path::absolute(&codex.path)?;
        let is_shared = first.file > 0
            || (first.offset < *unshared_from
                && files::may_be_inherited_past(&path, first.offset, draft.sources[0].job));
        if is_shared {
            tracing::debug!(line = first.line, "appending a history, because another thread shares the record");
            return Ok(false);
        }
        *unshared_from = first.offset.min(*unshared_from);
    }
    for (&record, edits) in &batch.edits {
        // An appended history cannot fix a damaged line, so such a fix must fit in place or fail.
        let fixes_line = edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Rewrite { .. })));
        if !fixes_line && !edit::has_room(&records[record], draft, edits)? {
            tracing::debug!(
                line = records[record].extent.line,
                "appending a history, because a fix does not fit in its line"
            );
            return Ok(false);
        }
    }
    Ok(true)
}

/// Marks errors as handled. An error saved in this rollout is marked by renaming its key, which moves no byte. For any
/// other error, the mark is appended to the rollout. An appended history carries the mark itself.
pub fn mark_errors(codex: &mut Codex, draft: &mut Draft, handled: HandledErrors) -> Result<()> {
    if let Placement::OwnHistory { mark, .. } = &mut codex.placement {
        *mark = handled.mark;
        return Ok(());
    }
    let mut needs_record = handled.has_passed_error;
    for (index, _) in handled.saved {
        let key = codex.outline.read(draft, index, |record| {
            record.get("payload").fields().find(|(key, _)| key.is("error")).map(|(key, _)| key.span())
        })?;
        let record = &mut codex.outline.records[index];
        if record.extent.file == 0
            && let Some(span) = key
        {
            let rename = RecordChange::Rewrite { span, with: quote(FIXED).into_bytes() };
            edit::apply(record, draft, &[Edit::Record(rename)], SizeLimit::OriginalLine)?;
        } else {
            needs_record = true;
        }
    }
    if needs_record {
        let event = format!(r#"{{"type":"token_count","{MARK}":{}}}"#, handled.mark.to_json());
        append_to(codex, draft, &[("event_msg", &event)]);
    }
    Ok(())
}

/// Appends the repaired history, if one is needed, and reverts the edits that it replaces.
pub fn finish(mut codex: Codex, draft: &mut Draft, findings: &mut [Reported]) -> Result<()> {
    let Placement::OwnHistory { before, usage, mark } = std::mem::take(&mut codex.placement) else { return Ok(()) };
    let mut records = compaction::records(&codex, draft, &mark)?;
    if let Some(usage) = usage {
        records.push(codex.outline.read(draft, usage, compaction::copy_record)?);
    }
    let records: Vec<_> = records.iter().map(|(type_, payload)| (type_.as_str(), payload.as_str())).collect();
    draft.restore(before);
    append_to(&codex, draft, &records);
    // If a finding is in an ancestor that was left unchanged, report it at the end of this file, where its fix is.
    for finding in findings.iter_mut().filter(|finding| finding.file > 0 && !draft.has_edits_in(finding.file)) {
        finding.file = 0;
        finding.line = codex.outline.facts.lines;
    }
    Ok(())
}

fn append_to(codex: &Codex, draft: &mut Draft, records: &[(&str, &str)]) {
    let end = draft.sources[0].len;
    let lines = append::lines(&codex.outline, draft, records);
    draft.replace_gap(0, end..end, lines);
}
