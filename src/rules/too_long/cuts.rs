//! Turns the cuts that the `fit` module has chosen into a finding with fixes.

use super::measure::Measured;
use super::replacements::Replacer;
use crate::error::Result;
use crate::fit::{self, Cut, CutPriority, Fitting};
use crate::placeholder::{Placeholder, Subject};
use crate::rules::side_file_writer::SideFileWriter;
use crate::rules::{BlockChange, Finding, Fix, PartChange, RecordChange, RuleContext, Site, counted};

/// The approximate size of a placeholder, not counting its preview and its path.
const PLACEHOLDER_TEXT_BYTES: usize = 160;

pub struct Cuts<'a, 'b> {
    context: &'b RuleContext<'a>,
    measured: &'b Measured<'a>,
    fitting: Fitting<'b>,
}

impl<'a, 'b> Cuts<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>, measured: &'b Measured<'a>, budget: u64) -> Self {
        let placeholder_bytes = PLACEHOLDER_TEXT_BYTES + fit::PREVIEW_BYTES + SideFileWriter::new(context).path_bytes();
        let fitting = Fitting::new(&measured.pieces, budget, fit::tokens(placeholder_bytes as u64, measured.rate));
        Self { context, measured, fitting }
    }

    /// Returns the tokens that remain after the cuts, including the system prompt and the tools.
    pub fn tokens_left(&self) -> u64 {
        self.measured.overhead + self.fitting.total
    }

    /// Returns a finding that makes the cuts, or `None` if they change nothing.
    pub fn into_finding(self, fault: &str) -> Result<Option<Finding>> {
        let conversation = self.context.conversation;
        let measured = self.measured;
        let mut replacer = Replacer::new(self.context, measured.rate);
        let mut fixes = Vec::new();
        let mut dropped = Vec::new();
        for ((piece, &(part, block)), &cut) in measured.pieces.iter().zip(&measured.places).zip(&self.fitting.cuts) {
            match (cut, block) {
                (Cut::Round, None) if !self.is_placeholder_for_turns(part)? => dropped.push(part),
                (Cut::Keep | Cut::Round, _) | (_, None) => {}
                (_, Some(block)) if matches!(piece.priority, CutPriority::Thinking { .. }) => {
                    replacer.save_thinking(block)?;
                    fixes.push(Fix::for_block(
                        block,
                        BlockChange::Remove { placeholder: Placeholder::removed(Subject::Thinking) },
                    ));
                }
                (_, Some(block)) => {
                    fixes.extend(
                        replacer.replace_block(block, piece.priority, cut)?.map(|change| Fix::for_block(block, change)),
                    );
                }
            }
        }
        let action = self.describe(fixes.len(), dropped.len());
        if !dropped.is_empty() {
            fixes.extend(self.drop_parts(&dropped, replacer.for_turns(&dropped)?));
        }
        let Some(first) = fixes.iter().filter_map(Fix::part).min() else { return Ok(None) };
        fixes.extend(self.correct_usage());
        fixes.extend(replacer.into_fixes());
        Ok(Some(Finding::new(Site::Record(conversation.parts[first].record), fault, &action, fixes)))
    }

    /// Returns whether the part is only a placeholder for turns that an earlier repair removed. Such a part is kept,
    /// because it may hold the only path to the saved turns.
    fn is_placeholder_for_turns(&self, part: usize) -> Result<bool> {
        let conversation = self.context.conversation;
        let &[block] = conversation.blocks_of(part) else { return Ok(false) };
        let placeholder = conversation.placeholder_in(block)?;
        Ok(placeholder.is_some_and(|placeholder| {
            placeholder == Placeholder::Gone || placeholder.subject() == Some(Subject::EarlierTurns)
        }))
    }

    /// Returns the fixes that remove `parts`. The first message among them stays, and holds the `placeholder`.
    fn drop_parts(&self, parts: &[usize], placeholder: Placeholder) -> Vec<Fix> {
        let mut fixes = Vec::new();
        let mut placeholder = Some(placeholder);
        for &index in parts {
            let part = &self.context.parts[index];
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

    /// Lowers the token usage that the transcript records, from which the client takes the conversation's size. Only
    /// the parts before the last reading are counted, because the client adds the size of later parts itself.
    fn correct_usage(&self) -> Vec<Fix> {
        let usage = &self.context.usage;
        let Some(last) = usage.last else { return Vec::new() };
        let earlier = 0..self.measured.places.partition_point(|&(part, _)| part < last.part);
        let tokens = self.measured.overhead + earlier.map(|index| self.fitting.size(index)).sum::<u64>();
        let correct = |&record: &usize| Fix::Record { record, change: RecordChange::Usage(tokens.min(last.tokens)) };
        usage.records.iter().map(correct).collect()
    }

    fn describe(&self, blocks: usize, records: usize) -> String {
        let what = match (blocks, records) {
            (_, 0) => counted(blocks, "block"),
            (0, _) => counted(records, "old record"),
            _ => format!("{} and {}", counted(blocks, "block"), counted(records, "old record")),
        };
        let tokens = self.tokens_left();
        if self.context.side_folder.is_some() {
            format!("moves {what} to tool-results/, which leaves about {tokens} tokens")
        } else {
            format!("removes {what}, which leaves about {tokens} tokens")
        }
    }
}
