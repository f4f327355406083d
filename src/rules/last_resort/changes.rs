//! Collects the changes that one step of the last resort makes: its fixes, the side files that keep the removed
//! content, and a count of each kind of content for the report.

use std::collections::BTreeMap;

use super::FAULT;
use crate::conversation::{Block, Id, Media, Shape, Side};
use crate::error::Result;
use crate::jsonl;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::side_file_writer::{SideFileWriter, subject_of};
use crate::rules::{BlockChange, Finding, Fix, RuleContext, Site, counted};

const REASON: &str = "the request was refused";

pub struct StepChanges<'a, 'b> {
    context: &'b RuleContext<'a>,
    writer: SideFileWriter<'a, 'b>,
    fixes: Vec<Fix>,
    /// The number of changes to each kind of content, keyed by its singular noun, such as "image".
    counts: BTreeMap<&'static str, usize>,
    /// The ids of the removed server tool results. Their calls must be removed too.
    pub server_results: Vec<Id>,
}

impl<'a, 'b> StepChanges<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>) -> Self {
        Self {
            context,
            writer: SideFileWriter::new(context),
            fixes: Vec::new(),
            counts: BTreeMap::new(),
            server_results: Vec::new(),
        }
    }

    pub fn add(&mut self, noun: &'static str, fix: Fix) {
        self.add_many(1, noun, fix);
    }

    pub fn add_many(&mut self, count: usize, noun: &'static str, fix: Fix) {
        *self.counts.entry(noun).or_default() += count;
        self.fixes.push(fix);
    }

    /// Saves `text` to a side file, and returns a placeholder that gives the file's path.
    pub fn placeholder(&mut self, what: Subject, text: &str) -> String {
        Placeholder::Removed { what, reason: Some(REASON.to_owned()), saved_to: self.writer.save_text(text) }
            .to_string()
    }

    /// Saves an image or a document to a side file, and returns a placeholder that gives the file's path.
    pub fn media_placeholder(&mut self, block: Block, media: &Media) -> Result<Placeholder> {
        let saved_to = self.writer.save_media(block, media)?;
        Ok(Placeholder::Removed { what: subject_of(media), reason: Some(REASON.to_owned()), saved_to })
    }

    /// Removes or replaces the block, unless it is text, a summary, or a client tool's call or result. Returns whether
    /// the block was changed.
    pub fn remove_unless_basic(&mut self, block: Block) -> Result<bool> {
        let conversation = self.context.conversation;
        let (noun, what) = match *block.shape() {
            Shape::Text { .. }
            | Shape::Summary
            | Shape::Call { side: Side::Client, .. }
            | Shape::Result { side: Side::Client, .. } => return Ok(false),
            Shape::Media(ref media) => {
                let placeholder = self.media_placeholder(block, media)?;
                let noun = if media.is_image { "image" } else { "document" };
                self.add(noun, Fix::for_block(block, BlockChange::ToText(placeholder.to_string())));
                return Ok(true);
            }
            Shape::Call { side: Side::Server, .. } => ("server tool block", Subject::ServerCall),
            Shape::Result { side: Side::Server, id, .. } => {
                self.server_results.push(id);
                ("server tool block", Subject::ServerCall)
            }
            Shape::Thinking { .. } => ("thinking block", Subject::Thinking),
            Shape::ToolReference { .. } => ("tool search block", Subject::Reference),
            Shape::Malformed | Shape::Unknown => {
                let text = conversation.read(block, |value| value.get("text").text())?;
                if let Some(text) = text.filter(|text| !jsonl::is_blank(text)) {
                    self.add("unrecognised block", Fix::for_block(block, BlockChange::ToText(text)));
                    return Ok(true);
                }
                ("unrecognised block", Subject::Block)
            }
        };
        self.writer.save_unnamed(block, |value| Some(value.to_json()))?;
        self.add(noun, Fix::for_block(block, BlockChange::Remove { placeholder: Placeholder::removed(what) }));
        Ok(true)
    }

    /// Returns the step's finding, or `None` if the step changed nothing. `describe` receives a list such as "2 images,
    /// 1 tool result", and returns what the fix does.
    pub fn into_finding(mut self, describe: impl FnOnce(&str) -> String) -> Option<Finding> {
        let conversation = self.context.conversation;
        let first = self.fixes.iter().filter_map(Fix::part).min()?;
        let counts: Vec<_> = self.counts.iter().map(|(noun, &count)| counted(count, noun)).collect();
        let action = describe(&counts.join(", "));
        let changes = self.fixes.len();
        self.fixes.extend(self.writer.into_fixes());
        let kept = if self.fixes.len() > changes {
            "; the removed content is saved in tool-results/"
        } else if conversation.is_direct_request {
            ""
        } else {
            "; an undo restores the original"
        };
        Some(Finding::new(
            Site::Record(conversation.parts[first].record),
            FAULT,
            &format!("{action}{kept}"),
            self.fixes,
        ))
    }
}
