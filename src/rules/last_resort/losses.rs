//! What one step gives up: its fixes, the side files that keep the content, and the count of each kind.

use std::collections::BTreeMap;

use super::FAULT;
use crate::conversation::{Block, Id, Media, Shape, Side};
use crate::error::Result;
use crate::jsonl;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::side_file_writer::{SideFileWriter, subject_of};
use crate::rules::{BlockChange, Finding, Fix, RuleContext, Site};

const REASON: &str = "the request was refused";

pub struct Losses<'a, 'b> {
    context: &'b RuleContext<'a>,
    side_file_writer: SideFileWriter<'a, 'b>,
    fixes: Vec<Fix>,
    /// By the noun for one of them.
    counts: BTreeMap<&'static str, usize>,
    /// The server tools' results that go, whose calls must go too.
    pub server_results: Vec<Id>,
}

impl<'a, 'b> Losses<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>) -> Self {
        Self {
            context,
            side_file_writer: SideFileWriter::new(context),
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

    /// Saves `text`, and returns the note that says where.
    pub fn placeholder(&mut self, what: Subject, text: &str) -> String {
        Placeholder::Removed { what, reason: Some(REASON.to_owned()), saved_to: self.side_file_writer.save_text(text) }
            .to_string()
    }

    /// Saves an image or a document, and returns the note that says where.
    pub fn media_note(&mut self, block: Block, media: &Media) -> Result<Placeholder> {
        let saved_to = self.side_file_writer.save_media(block, media)?;
        Ok(Placeholder::Removed { what: subject_of(media), reason: Some(REASON.to_owned()), saved_to })
    }

    /// Takes the block unless it is a text, a summary, or an ordinary call or result. Returns whether it did.
    pub fn take_if_unusual(&mut self, block: Block) -> Result<bool> {
        let conversation = self.context.conversation;
        let (noun, what) = match *block.shape() {
            Shape::Text { .. }
            | Shape::Summary
            | Shape::Call { side: Side::Client, .. }
            | Shape::Result { side: Side::Client, .. } => return Ok(false),
            Shape::Media(ref media) => {
                let placeholder = self.media_note(block, media)?;
                let noun = if media.is_image { "picture" } else { "document" };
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
                let words = conversation.read(block, |value| value.get("text").text())?;
                if let Some(words) = words.filter(|words| !jsonl::is_blank(words)) {
                    self.add("unusual block", Fix::for_block(block, BlockChange::ToText(words)));
                    return Ok(true);
                }
                ("unusual block", Subject::Block)
            }
        };
        self.side_file_writer.save_unnamed(block, |value| Some(value.to_json()))?;
        self.add(noun, Fix::for_block(block, BlockChange::Remove { placeholder: Placeholder::removed(what) }));
        Ok(true)
    }

    /// `cure` gets the list of what is given up. Nothing if that is empty.
    pub fn into_finding(mut self, cure: impl FnOnce(&str) -> String) -> Option<Finding> {
        let conversation = self.context.conversation;
        let first = self.fixes.iter().filter_map(Fix::part).min()?;
        let counted = |(noun, &count): (&&str, &usize)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let cure = cure(&self.counts.iter().map(counted).collect::<Vec<_>>().join(", "));
        let changes = self.fixes.len();
        self.fixes.extend(self.side_file_writer.into_fixes());
        let kept = if self.fixes.len() > changes {
            "; what it takes is saved in tool-results/"
        } else if conversation.is_sent_as_it_is {
            ""
        } else {
            "; what it changes is kept for an undo"
        };
        Some(Finding::new(Site::Record(conversation.parts[first].record), FAULT, &format!("{cure}{kept}"), self.fixes))
    }
}
