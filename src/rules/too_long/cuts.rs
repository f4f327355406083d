//! Turns what `fit` has decided into fixes.

use super::measure::Measured;
use super::notes::Notes;
use crate::error::Result;
use crate::fit::{self, Cut, CutPriority, Fitting};
use crate::placeholder::{Placeholder, Subject};
use crate::rules::side_file_writer::SideFileWriter;
use crate::rules::{BlockChange, Finding, Fix, PartChange, RecordChange, RuleContext, Site};

/// What a note takes besides its preview and its path.
const NOTE_WORDS_BYTES: usize = 160;

pub struct Cuts<'a, 'b> {
    context: &'b RuleContext<'a>,
    measured: &'b Measured<'a>,
    fitting: Fitting<'b>,
}

impl<'a, 'b> Cuts<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>, measured: &'b Measured<'a>, budget: u64) -> Self {
        let note_bytes = NOTE_WORDS_BYTES + fit::PREVIEW_BYTES + SideFileWriter::new(context).path_bytes();
        let fitting = Fitting::new(&measured.pieces, budget, fit::tokens(note_bytes as u64, measured.rate));
        Self { context, measured, fitting }
    }

    /// With the system prompt and the tools.
    pub fn tokens_left(&self) -> u64 {
        self.measured.overhead + self.fitting.total
    }

    /// Nothing if the cuts change nothing.
    pub fn into_finding(self, fault: &str) -> Result<Option<Finding>> {
        let (conversation, measured) = (self.context.conversation, self.measured);
        let mut notes = Notes::new(self.context, measured.rate);
        let (mut fixes, mut dropped) = (Vec::new(), Vec::new());
        for ((piece, &(part, block)), &cut) in measured.pieces.iter().zip(&measured.places).zip(&self.fitting.cuts) {
            match (cut, block) {
                (Cut::Round, None) if !self.is_only_a_note(part)? => dropped.push(part),
                (Cut::Keep | Cut::Round, _) | (_, None) => {}
                (_, Some(block)) if matches!(piece.priority, CutPriority::Thinking { .. }) => {
                    notes.keep_thinking(block)?;
                    fixes.push(Fix::for_block(
                        block,
                        BlockChange::Remove { placeholder: Placeholder::removed(Subject::Thinking) },
                    ));
                }
                (_, Some(block)) => {
                    fixes.extend(
                        notes.stand_in(block, piece.priority, cut)?.map(|change| Fix::for_block(block, change)),
                    );
                }
            }
        }
        let cure = self.describe(fixes.len(), dropped.len());
        if !dropped.is_empty() {
            fixes.extend(self.drop_parts(&dropped, notes.for_turns(&dropped)?));
        }
        let Some(first) = fixes.iter().filter_map(Fix::part).min() else { return Ok(None) };
        fixes.extend(self.correct_usage());
        fixes.extend(notes.into_fixes());
        Ok(Some(Finding::new(Site::Record(conversation.parts[first].record), fault, &cure, fixes)))
    }

    /// An earlier cut has left it, and it may be the only thing that says where those turns are.
    fn is_only_a_note(&self, part: usize) -> Result<bool> {
        let conversation = self.context.conversation;
        let &[block] = conversation.blocks_of(part) else { return Ok(false) };
        let placeholder = conversation.note_in(block)?;
        Ok(placeholder.is_some_and(|placeholder| {
            placeholder == Placeholder::Gone || placeholder.subject() == Some(Subject::EarlierTurns)
        }))
    }

    /// The first message among `parts` stays, to hold the `placeholder`.
    fn drop_parts(&self, parts: &[usize], placeholder: Placeholder) -> Vec<Fix> {
        let (mut fixes, mut placeholder) = (Vec::new(), Some(placeholder));
        for &index in parts {
            let part = &self.context.conversation.parts[index];
            let change = if part.is_message
                && part.is_anchor
                && let Some(placeholder) = placeholder.take()
            {
                PartChange::Fill(placeholder.to_string())
            } else if part.is_removable {
                PartChange::Remove
            } else if part.slots.is_empty() {
                continue;
            } else {
                PartChange::Fill(Placeholder::Gone.to_string())
            };
            fixes.push(Fix::Part { part: index, change });
        }
        fixes
    }

    /// The client itself adds the size of what follows the last reading, so only what precedes it is reported.
    fn correct_usage(&self) -> Vec<Fix> {
        let usage = &self.context.conversation.usage;
        let Some(last) = usage.last else { return Vec::new() };
        let earlier = 0..self.measured.places.partition_point(|&(part, _)| part < last.part);
        let tokens = self.measured.overhead + earlier.map(|index| self.fitting.size(index)).sum::<u64>();
        let correct = |&record: &usize| Fix::Record { record, change: RecordChange::Usage(tokens.min(last.tokens)) };
        usage.records.iter().map(correct).collect()
    }

    fn describe(&self, blocks: usize, records: usize) -> String {
        let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let what = match (blocks, records) {
            (_, 0) => counted(blocks, "block"),
            (0, _) => counted(records, "old record"),
            _ => format!("{} and {}", counted(blocks, "block"), counted(records, "old record")),
        };
        let (how, to) =
            if self.context.side_folder.is_some() { ("moves", "to tool-results/") } else { ("takes", "out") };
        format!("{how} {what} {to}, which leaves about {} tokens", self.tokens_left())
    }
}
