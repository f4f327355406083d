//! Writes the text that replaces a block or a run of turns that is cut, and saves the original to a side file.

use crate::conversation::{Block, Field, Media, Shape};
use crate::error::Result;
use crate::fit::{self, Cut, CutPriority};
use crate::memory;
use crate::placeholder::{Placeholder, Subject, format_size};
use crate::rules::side_file_writer::SideFileWriter;
use crate::rules::{BlockChange, Fix, RuleContext};

pub struct Replacer<'a, 'b> {
    context: &'b RuleContext<'a>,
    writer: SideFileWriter<'a, 'b>,
    /// The tokens per byte of text.
    rate: f64,
}

impl<'a, 'b> Replacer<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>, rate: f64) -> Self {
        Self { context, writer: SideFileWriter::new(context), rate }
    }

    /// Returns the change that applies `cut` to the block, or `None` for a tool input that would not get shorter.
    pub fn replace_block(&mut self, block: Block, priority: CutPriority, cut: Cut) -> Result<Option<BlockChange>> {
        let conversation = self.context.conversation;
        let kept = cut.kept_bytes(self.rate);
        let read = |field| conversation.read_as_text(block, field);
        let change = match block.shape() {
            Shape::Media(media) => BlockChange::ToText(self.for_media(block, media)?.to_string()),
            Shape::Call { .. } => {
                let input = read(Field::Input)?;
                let shortened = |saved_to| {
                    fit::shortened_input(&input, &Placeholder::cut(Subject::Input, input.len(), saved_to).to_string())
                };
                if shortened(None).len() + self.writer.path_bytes() >= input.len() {
                    return Ok(None);
                }
                BlockChange::Input(shortened(self.writer.save_text(&input)))
            }
            Shape::Result { .. } => BlockChange::Output(self.for_output(&read(Field::Output)?, kept)),
            _ => BlockChange::ToText(match conversation.placeholder_in(block)? {
                Some(Placeholder::Output { text }) => {
                    Placeholder::Output { text: self.for_output(&text, kept) }.to_string()
                }
                Some(Placeholder::Call { name, input }) => {
                    Placeholder::Call { name, input: self.for_text(&input, kept) }.to_string()
                }
                _ if priority == CutPriority::Result => self.for_output(&read(Field::Text)?, kept),
                _ => self.for_text(&read(Field::Text)?, kept),
            }),
        };
        Ok(Some(change))
    }

    fn for_text(&mut self, text: &str, kept: usize) -> String {
        let saved_to = self.writer.save_text(text);
        fit::clip(text, kept, &Placeholder::cut(Subject::MostOfText, text.len(), saved_to).to_string())
    }

    fn for_output(&mut self, text: &str, kept: usize) -> String {
        let Some(path) = self.writer.save_text(text) else {
            return fit::clip(text, kept, &Placeholder::cut(Subject::MostOfOutput, text.len(), None).to_string());
        };
        // This is the format that Claude Code itself uses for an output that it has moved to a file.
        let size = format_size(text.len());
        let preview = fit::head(text, kept);
        let opening = format!("Output too large ({size}). Full output saved to: {path}");
        let label = format!("Preview (first {}):", format_size(preview.len()));
        format!("<persisted-output>\n{opening}\n\n{label}\n{preview}\n...\n</persisted-output>")
    }

    fn for_media(&mut self, block: Block, media: &Media) -> Result<Placeholder> {
        let what = if media.is_image { Subject::AnImage } else { Subject::ADocument };
        let bytes = if media.is_inline { media.len / 4 * 3 } else { block.slot.span.len() };
        Ok(Placeholder::cut(what, bytes, self.writer.save_media(block, media)?))
    }

    pub fn save_thinking(&mut self, block: Block) -> Result<()> {
        let member = self.context.api.member;
        self.writer.save_unnamed(block, |value| member(value, Field::Text).non_empty_text())
    }

    /// Saves the old turns in `parts` to one text file, and returns the placeholder that replaces them.
    pub fn for_turns(&mut self, parts: &[usize]) -> Result<Placeholder> {
        let conversation = self.context.conversation;
        let mut turns = String::new();
        let mut bytes = 0;
        for &block in parts.iter().flat_map(|&part| conversation.blocks_of(part)) {
            if !block.slot.is_nested {
                bytes += block.slot.span.len();
            }
            if self.writer.has_folder() {
                let text = self.format_block(block)?;
                if turns.len() + text.len() > turns.capacity() {
                    memory::claim((turns.len() + text.len()) * 2);
                }
                turns += &text;
            }
        }
        Ok(Placeholder::cut(Subject::EarlierTurns, bytes, self.writer.save_text(&turns)))
    }

    /// Formats a block as readable text for the side file of removed turns.
    fn format_block(&mut self, block: Block) -> Result<String> {
        let conversation = self.context.conversation;
        if let Shape::Media(media) = block.shape() {
            return Ok(format!("{}\n\n", self.for_media(block, media)?));
        }
        let is_assistant = conversation.messages[conversation.message_of(block.part)].is_assistant;
        conversation.read(block, |value| {
            let field = |field| (conversation.api.member)(value, field);
            let section = |heading: &str, name| format!("--- {heading} ---\n{}\n\n", field(name).to_display_text());
            match block.shape() {
                Shape::Text { .. } if block.slot.is_nested => format!("{}\n\n", field(Field::Text).to_display_text()),
                Shape::Text { .. } if is_assistant => section("Assistant", Field::Text),
                Shape::Text { .. } => section("User", Field::Text),
                Shape::Thinking { .. } => section("Thinking", Field::Text),
                Shape::Call { .. } => {
                    section(&format!("Call of {}", field(Field::Name).to_display_text()), Field::Input)
                }
                Shape::Result { .. } => match field(Field::Output).text() {
                    Some(text) => format!("--- Result ---\n{text}\n\n"),
                    // The result's nested blocks follow it in the list, and are formatted separately.
                    None => "--- Result ---\n".to_owned(),
                },
                _ => format!("{}\n\n", value.to_display_text()),
            }
        })
    }

    pub fn into_fixes(self) -> impl Iterator<Item = Fix> {
        self.writer.into_fixes()
    }
}
