//! Turns what `fit` has decided into fixes.

use super::measure::Measured;
use super::notes::Notes;
use crate::error::Result;
use crate::fit::{self, Cut, Fitting, Worth};
use crate::note::{Note, Subject};
use crate::rules::keepsakes::Keepsakes;
use crate::rules::{BlockChange, Case, Finding, Fix, PartChange, RecordChange, Site};

/// What a note takes besides its preview and its path.
const NOTE_WORDS_BYTES: usize = 160;

pub struct Cuts<'a, 'b> {
    case: &'b Case<'a>,
    measured: &'b Measured<'a>,
    fitting: Fitting<'b>,
}

impl<'a, 'b> Cuts<'a, 'b> {
    pub fn new(case: &'b Case<'a>, measured: &'b Measured<'a>, budget: u64) -> Self {
        let note_bytes = NOTE_WORDS_BYTES + fit::PREVIEW_BYTES + Keepsakes::new(case).path_bytes();
        let fitting = Fitting::new(&measured.pieces, budget, fit::tokens(note_bytes as u64, measured.rate));
        Self { case, measured, fitting }
    }

    /// With the system prompt and the tools.
    pub fn tokens_left(&self) -> u64 {
        self.measured.overhead + self.fitting.total
    }

    /// Nothing if the cuts change nothing.
    pub fn into_finding(self, fault: &str) -> Result<Option<Finding>> {
        let (conversation, measured) = (self.case.conversation, self.measured);
        let mut notes = Notes::new(self.case, measured.rate);
        let (mut fixes, mut dropped) = (Vec::new(), Vec::new());
        for ((piece, &(part, block)), &cut) in measured.pieces.iter().zip(&measured.places).zip(&self.fitting.cuts) {
            match (cut, block) {
                (Cut::Round, None) if !self.is_only_a_note(part)? => dropped.push(part),
                (Cut::Keep | Cut::Round, _) | (_, None) => {}
                (_, Some(block)) if matches!(piece.worth, Worth::Thinking { .. }) => {
                    notes.keep_thinking(block)?;
                    fixes.push(Fix::of(block, BlockChange::Remove { note: Note::removed(Subject::Thinking) }));
                }
                (_, Some(block)) => {
                    fixes.extend(notes.stand_in(block, piece.worth, cut)?.map(|change| Fix::of(block, change)));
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
        let conversation = self.case.conversation;
        let &[block] = conversation.blocks_of(part) else { return Ok(false) };
        let note = conversation.note_in(block)?;
        Ok(note.is_some_and(|note| note == Note::Gone || note.subject() == Some(Subject::EarlierTurns)))
    }

    /// The first message among `parts` stays, to hold the `note`.
    fn drop_parts(&self, parts: &[usize], note: Note) -> Vec<Fix> {
        let (mut fixes, mut note) = (Vec::new(), Some(note));
        for &index in parts {
            let part = &self.case.conversation.parts[index];
            let change = if part.is_message
                && part.is_anchor
                && let Some(note) = note.take()
            {
                PartChange::Fill(note.to_string())
            } else if part.is_removable {
                PartChange::Remove
            } else if part.slots.is_empty() {
                continue;
            } else {
                PartChange::Fill(Note::Gone.to_string())
            };
            fixes.push(Fix::Part { part: index, change });
        }
        fixes
    }

    /// The client itself adds the size of what follows the last reading, so only what precedes it is reported.
    fn correct_usage(&self) -> Vec<Fix> {
        let usage = &self.case.conversation.usage;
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
        let (how, to) = if self.case.side_folder.is_some() { ("moves", "to tool-results/") } else { ("takes", "out") };
        format!("{how} {what} {to}, which leaves about {} tokens", self.tokens_left())
    }
}
