//! What stands in for a block that is cut.

use crate::conversation::{Block, Media, Member, Shape};
use crate::error::Result;
use crate::fit::{self, Cut, CutPriority};
use crate::memory;
use crate::placeholder::{Placeholder, Subject, size_in_words};
use crate::rules::side_file_writer::SideFileWriter;
use crate::rules::{BlockChange, Fix, RuleContext};

pub struct Notes<'a, 'b> {
    context: &'b RuleContext<'a>,
    side_file_writer: SideFileWriter<'a, 'b>,
    /// Tokens a byte.
    rate: f64,
}

impl<'a, 'b> Notes<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>, rate: f64) -> Self {
        Self { context, side_file_writer: SideFileWriter::new(context), rate }
    }

    /// Nothing for an input that has no long value to lose.
    pub fn stand_in(&mut self, block: Block, priority: CutPriority, cut: Cut) -> Result<Option<BlockChange>> {
        let (conversation, kept) = (self.context.conversation, cut.kept_bytes(self.rate));
        let read = |member| conversation.read_member(block, member, |value| value.to_words());
        let change = match block.shape() {
            Shape::Media(media) => BlockChange::ToText(self.for_media(block, media)?.to_string()),
            Shape::Call { .. } => {
                let input = read(Member::Input)?;
                let shortened = |saved_to| {
                    fit::shortened_input(&input, &Placeholder::cut(Subject::Input, input.len(), saved_to).to_string())
                };
                if shortened(None).len() + self.side_file_writer.path_bytes() >= input.len() {
                    return Ok(None);
                }
                BlockChange::Input(shortened(self.side_file_writer.save_text(&input)))
            }
            Shape::Result { .. } => BlockChange::Output(self.for_output(&read(Member::Output)?, kept)),
            _ => BlockChange::ToText(match conversation.note_in(block)? {
                Some(Placeholder::Output { text }) => {
                    Placeholder::Output { text: self.for_output(&text, kept) }.to_string()
                }
                Some(Placeholder::Call { name, input }) => {
                    Placeholder::Call { name, input: self.for_text(&input, kept) }.to_string()
                }
                _ if priority == CutPriority::Result => self.for_output(&read(Member::Text)?, kept),
                _ => self.for_text(&read(Member::Text)?, kept),
            }),
        };
        Ok(Some(change))
    }

    fn for_text(&mut self, text: &str, kept: usize) -> String {
        fit::clip(
            text,
            kept,
            &Placeholder::cut(Subject::MostOfText, text.len(), self.side_file_writer.save_text(text)).to_string(),
        )
    }

    fn for_output(&mut self, text: &str, kept: usize) -> String {
        let Some(path) = self.side_file_writer.save_text(text) else {
            return fit::clip(text, kept, &Placeholder::cut(Subject::MostOfOutput, text.len(), None).to_string());
        };
        // Claude Code's own form for an output that it has moved to a file.
        let (size, preview) = (size_in_words(text.len()), fit::head(text, kept));
        let opening = format!("Output too large ({size}). Full output saved to: {path}");
        let label = format!("Preview (first {}):", size_in_words(preview.len()));
        format!("<persisted-output>\n{opening}\n\n{label}\n{preview}\n...\n</persisted-output>")
    }

    fn for_media(&mut self, block: Block, media: &Media) -> Result<Placeholder> {
        let what = if media.is_image { Subject::AImage } else { Subject::ADocument };
        let bytes = if media.is_inline { media.len / 4 * 3 } else { block.slot.span.len() };
        Ok(Placeholder::cut(what, bytes, self.side_file_writer.save_media(block, media)?))
    }

    pub fn keep_thinking(&mut self, block: Block) -> Result<()> {
        let member = self.context.conversation.api.member;
        self.side_file_writer.save_unnamed(block, |value| member(value, Member::Text).filled_text())
    }

    /// The note that replaces whole old turns. The turns are saved together in one text file.
    pub fn for_turns(&mut self, parts: &[usize]) -> Result<Placeholder> {
        let (conversation, mut told, mut bytes) = (self.context.conversation, String::new(), 0);
        for &block in parts.iter().flat_map(|&part| conversation.blocks_of(part)) {
            if !block.slot.is_nested {
                bytes += block.slot.span.len();
            }
            if self.side_file_writer.are_kept() {
                let words = self.tell(block)?;
                if told.len() + words.len() > told.capacity() {
                    memory::claim((told.len() + words.len()) * 2);
                }
                told += &words;
            }
        }
        Ok(Placeholder::cut(Subject::EarlierTurns, bytes, self.side_file_writer.save_text(&told)))
    }

    fn tell(&mut self, block: Block) -> Result<String> {
        let conversation = self.context.conversation;
        if let Shape::Media(media) = block.shape() {
            return Ok(format!("{}\n\n", self.for_media(block, media)?));
        }
        let is_assistant = conversation.messages[conversation.message_of(block.part as usize)].is_assistant;
        conversation.read(block, |value| {
            let member = |member| (conversation.api.member)(value, member);
            let (heading, words) = match block.shape() {
                Shape::Text { .. } if block.slot.is_nested => {
                    return format!("{}\n\n", member(Member::Text).to_words());
                }
                Shape::Text { .. } if is_assistant => ("Assistant".to_owned(), member(Member::Text).to_words()),
                Shape::Text { .. } => ("User".to_owned(), member(Member::Text).to_words()),
                Shape::Thinking { .. } => ("Thinking".to_owned(), member(Member::Text).to_words()),
                Shape::Call { .. } => {
                    (format!("Call of {}", member(Member::Name).to_words()), member(Member::Input).to_words())
                }
                // The blocks inside a result are told in their turn.
                Shape::Result { .. } => match member(Member::Output).text() {
                    Some(words) => ("Result".to_owned(), words),
                    None => return "--- Result ---\n".to_owned(),
                },
                _ => return format!("{}\n\n", value.to_words()),
            };
            format!("--- {heading} ---\n{words}\n\n")
        })
    }

    pub fn into_fixes(self) -> impl Iterator<Item = Fix> {
        self.side_file_writer.into_fixes()
    }
}
