//! Where a cure is written. One thread's trouble must cost no other, so a record that other threads share is changed only
//! for what every endpoint refuses. For anything else the thread gets a `compacted` record at its own end, which holds its
//! whole history with the cures in it. Codex sends that in place of all before it, and no fork inherits it.
//!
//! The rules need not know. Their edits are made in the draft as usual, and at the end are copied out and taken back.

use super::edit::{self, Fit};
use super::outline::FIXED;
use super::{CodexTranscript as Codex, append, compaction};
use crate::agents::codex::files;
use crate::api_error::{MARK, Mark};
use crate::error::Result;
use crate::jsonl::{Checkpoint, Draft, quote};
use crate::repair::{Batch, Edit, HandledErrors, Reported};
use crate::rules::{PartChange, RecordChange};

pub enum Placement {
    InPlace {
        /// No fork inherits the rollout's bytes from this offset on.
        unshared_from: u64,
    },
    OwnHistory {
        /// The draft before the first edit that could not be made in place.
        before: Checkpoint,
        /// The last record whose `usage` has been corrected since.
        usage: Option<usize>,
        mark: Mark,
    },
}

impl Default for Placement {
    fn default() -> Self {
        Self::InPlace { unshared_from: u64::MAX }
    }
}

pub fn edit(codex: &mut Codex, draft: &mut Draft, batch: &Batch) -> Result<()> {
    // No byte may move, so only an appended history can have another order.
    let reorders = |edit: &Edit| matches!(edit, Edit::Part { change: PartChange::ResultsFirst, .. });
    codex.puts_outputs_first |= batch.edits.values().flatten().any(reorders);
    if matches!(codex.placement, Placement::InPlace { .. })
        && (codex.puts_outputs_first || !may_be_in_place(codex, draft, batch)?)
    {
        codex.placement = Placement::OwnHistory { before: draft.checkpoint(), usage: None, mark: Mark::default() };
    }
    for (&record, edits) in &batch.edits {
        let fit = match &mut codex.placement {
            Placement::InPlace { .. } => Fit::InItsLine,
            Placement::OwnHistory { usage, .. } => {
                if edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Usage(_)))) {
                    *usage = Some(record);
                }
                Fit::Anywhere
            }
        };
        edit::make(&mut codex.outline.records[record], draft, edits, fit)?;
    }
    Ok(())
}

fn may_be_in_place(codex: &mut Codex, draft: &Draft, batch: &Batch) -> Result<bool> {
    let records = &codex.outline.records;
    // The oldest file's records come first, and each file's in order.
    let Some(first) = batch.edits.keys().next().map(|&record| records[record].extent) else { return Ok(true) };
    if !batch.is_universal
        && let Placement::InPlace { unshared_from } = &mut codex.placement
    {
        let path = std::path::absolute(&codex.path)?;
        let is_shared = first.file > 0
            || (first.offset < *unshared_from
                && files::may_be_inherited_past(&path, first.offset, draft.sources[0].job));
        if is_shared {
            tracing::debug!(
                line = first.line,
                "another thread shares the record, so this one gets a history of its own"
            );
            return Ok(false);
        }
        *unshared_from = first.offset.min(*unshared_from);
    }
    for (&record, edits) in &batch.edits {
        // A damaged line stays damaged whatever comes after it, so its cure must fit or fail.
        let mends_line = edits.iter().any(|edit| matches!(edit, Edit::Record(RecordChange::Rewrite { .. })));
        if !mends_line && !edit::has_room(&records[record], draft, edits)? {
            tracing::debug!(
                line = records[record].extent.line,
                "a cure has no room, so the thread gets a history of its own"
            );
            return Ok(false);
        }
    }
    Ok(true)
}

/// A saved error is marked by renaming its key, which moves no byte. Any other mark goes at the thread's end.
pub fn mark_errors(codex: &mut Codex, draft: &mut Draft, handled: HandledErrors) -> Result<()> {
    if let Placement::OwnHistory { mark, .. } = &mut codex.placement {
        *mark = handled.mark;
        return Ok(());
    }
    let mut needs_record = handled.has_passed_error;
    for (index, _) in handled.saved {
        let key = codex.outline.read(draft, index, |record| {
            record.get("payload").members().find(|(key, _)| key.is("error")).map(|(key, _)| key.span())
        })?;
        let record = &mut codex.outline.records[index];
        if let Some(span) = key.filter(|_| record.extent.file == 0) {
            let rename = RecordChange::Rewrite { span, with: quote(FIXED).into_bytes() };
            edit::make(record, draft, &[Edit::Record(rename)], Fit::InItsLine)?;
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

pub fn finish(mut codex: Codex, draft: &mut Draft, findings: &mut [Reported]) -> Result<()> {
    let Placement::OwnHistory { before, usage, mark } = std::mem::take(&mut codex.placement) else { return Ok(()) };
    let mut records = compaction::records(&codex, draft, &mark)?;
    if let Some(usage) = usage {
        records.push(codex.outline.read(draft, usage, compaction::copy_of)?);
    }
    let records: Vec<_> = records.iter().map(|(type_, payload)| (type_.as_str(), payload.as_str())).collect();
    draft.restore(before);
    append_to(&codex, draft, &records);
    // The cure of what an unchanged parent holds is at this thread's end.
    for finding in findings.iter_mut().filter(|finding| finding.file > 0 && !draft.has_edits_in(finding.file)) {
        (finding.file, finding.line) = (0, codex.outline.ends.lines);
    }
    Ok(())
}

fn append_to(codex: &Codex, draft: &mut Draft, records: &[(&str, &str)]) {
    let (end, lines) = (draft.sources[0].len, append::lines(&codex.outline, draft, records));
    draft.replace_gap(0, end..end, lines);
}
