//! A conversation that has outgrown the model. `fit` decides what goes; this measures the blocks and makes the cuts.

mod measure;
mod notes;

use super::{BlockChange, Case, Finding, Findings, Fix, PartChange, RecordChange, Site};
use crate::conversation::{Cause, Limit};
use crate::fit::{self, Cut, Worth};
use measure::Measured;
use notes::Notes;

/// The window of most models, for an error that names none.
const USUAL_WINDOW: u64 = 200_000;
const LARGE_WINDOW: u64 = 1_000_000;
/// If a conversation of fewer tokens is refused as too long, the tools or the system prompt are to blame.
const TOO_SMALL_TO_BLAME: u64 = 8000;

pub fn shorten(case: &Case) -> Findings {
    let conversation = case.conversation;
    let refusal = conversation.current(Cause::Over(Limit::Tokens)).find(|refusal| !refusal.is_answered);
    let given = Some(case.limits[Limit::Tokens]).filter(|&limit| limit < u64::MAX);
    if refusal.is_none() && given.is_none() {
        return Ok(Vec::new());
    }
    let measured = Measured::new(conversation, refusal);
    let size = measured.overhead + measured.tokens();
    let window = match (refusal.map(|refusal| refusal.figures.limit), given) {
        (Some(Some(named)), _) => named.min(given.unwrap_or(u64::MAX)),
        (Some(None), _) if measured.tokens() < TOO_SMALL_TO_BLAME => return Ok(Vec::new()),
        // The error names no window, but shows that the window is no larger than the present size.
        (Some(None), _) => given.or(conversation.usage.window).unwrap_or_else(|| likely_window(size)).min(size),
        (None, Some(given)) if size > given => given,
        (None, _) => return Ok(Vec::new()),
    };
    let (cuts, left) = fit::cuts(&measured.pieces, fit::budget(window, measured.overhead));
    let first_cut = cuts.iter().position(|cut| *cut != Cut::Keep);
    let Some(first_cut) = first_cut.filter(|_| measured.overhead + left < window) else { return Ok(Vec::new()) };

    let mut notes = Notes::new(case, measured.rate);
    let mut fixes = Vec::new();
    let mut dropped = Vec::new();
    for ((piece, &(part, block)), &cut) in measured.pieces.iter().zip(&measured.places).zip(&cuts) {
        match (cut, block) {
            (Cut::Round, None) => dropped.push(part),
            (Cut::Keep | Cut::Round, _) | (_, None) => {}
            (_, Some(block)) if matches!(piece.worth, Worth::Thinking { .. }) => {
                notes.keep_thinking(block)?;
                fixes.push(Fix::of(block, BlockChange::Remove { note: "[thinking removed]" }));
            }
            (_, Some(block)) => fixes.push(Fix::of(block, notes.stand_in(block, piece.worth, cut)?)),
        }
    }
    let blocks = fixes.len();
    let mut note = (!dropped.is_empty()).then(|| notes.for_turns(&dropped)).transpose()?;
    for &part in &dropped {
        let change = match conversation.parts[part] {
            part if part.is_message && part.is_anchor && note.is_some() => {
                PartChange::Fill(note.take().unwrap_or_default())
            }
            part if part.is_removable => PartChange::Remove,
            part if part.slots.is_empty() => continue,
            _ => PartChange::Fill("[removed]".to_owned()),
        };
        fixes.push(Fix::Part { part, change });
    }
    if let Some(last) = conversation.usage.last {
        // The client itself adds the size of what follows the last reading, so only what precedes it is reported.
        let reported = measured.overhead + measured.tokens_before(last.part, &cuts, left);
        let usage = |&record: &usize| Fix::Record { record, change: RecordChange::Usage(reported.min(last.tokens)) };
        fixes.extend(conversation.usage.records.iter().map(usage));
    }
    fixes.extend(notes.into_side_files().map(Fix::Save));

    let fault = format!("the conversation comes to about {size} tokens, and the model takes {window}");
    let cure = describe(case, blocks, dropped.len(), measured.overhead + left);
    Ok(vec![Finding::new(Site::Record(conversation.parts[measured.places[first_cut].0].record), &fault, &cure, fixes)])
}

/// A session that has grown to nearly a million tokens must have the large window.
fn likely_window(size: u64) -> u64 {
    if size > LARGE_WINDOW / 10 * 9 { LARGE_WINDOW } else { USUAL_WINDOW }
}

fn describe(case: &Case, blocks: usize, records: usize, left: u64) -> String {
    let counted =
        |count: usize, noun: &str| (count > 0).then(|| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    let what: Vec<_> = [counted(blocks, "block"), counted(records, "old record")].into_iter().flatten().collect();
    let how = if case.side_folder.is_some() { "moves" } else { "takes" };
    let to = if case.side_folder.is_some() { "to tool-results/" } else { "out" };
    format!("{how} {} {to}, which leaves about {left}", what.join(" and "))
}
