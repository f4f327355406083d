//! What stands in for a block that is cut, and the side files that keep what was there.

use std::fmt::Write;

use xxhash_rust::xxh3::xxh3_64;

use crate::conversation::{Block, Media, Member, Shape};
use crate::error::Result;
use crate::fit::{self, Cut, Worth, removal_note, size_in_words};
use crate::jsonl::Value;
use crate::memory;
use crate::rules::{BlockChange, Case};
use crate::undo::SideFile;

pub struct Notes<'a, 'b> {
    case: &'b Case<'a>,
    /// Tokens a byte.
    rate: f64,
    files: Vec<SideFile>,
    thinking: String,
}

impl<'a, 'b> Notes<'a, 'b> {
    pub fn new(case: &'b Case<'a>, rate: f64) -> Self {
        Self { case, rate, files: Vec::new(), thinking: String::new() }
    }

    /// Adds a side file and returns its path. `None` if there is no folder for side files.
    fn save(&mut self, content: impl FnOnce() -> Vec<u8>, ending: &str) -> Option<String> {
        let (folder, content) = (self.case.side_folder?, content());
        let name = format!("threadmend-{:016x}.{ending}", xxh3_64(&content));
        let path = folder.join(&name).to_string_lossy().into_owned();
        self.files.push(SideFile { name, content });
        Some(path)
    }

    pub fn stand_in(&mut self, block: Block, worth: Worth, cut: Cut) -> Result<BlockChange> {
        if let Shape::Media(media) = block.shape() {
            return Ok(BlockChange::ToText(self.for_media(block, media)?));
        }
        let is_result = matches!(block.shape(), Shape::Result { .. });
        let member = if worth == Worth::Input {
            Member::Input
        } else if is_result {
            Member::Output
        } else {
            Member::Text
        };
        let text = self.case.conversation.read_member(block, member, |value| value.to_words())?;
        let path = self.save(|| text.clone().into_bytes(), "txt");
        let kept = cut.kept_bytes(self.rate);
        let text = match (worth, path) {
            (Worth::Input, path) => {
                return Ok(BlockChange::Input(fit::shortened_input(
                    &text,
                    &removal_note("this input", text.len(), path),
                )));
            }
            // Claude Code's own form for an output that it has moved to a file.
            (Worth::Result, Some(path)) => {
                let (size, preview) = (size_in_words(text.len()), fit::head(&text, kept));
                let opening = format!("Output too large ({size}). Full output saved to: {path}");
                let label = format!("Preview (first {}):", size_in_words(preview.len()));
                format!("<persisted-output>\n{opening}\n\n{label}\n{preview}\n...\n</persisted-output>")
            }
            (Worth::Result, None) => fit::clip(&text, kept, &removal_note("most of this output", text.len(), None)),
            (_, path) => fit::clip(&text, kept, &removal_note("most of this text", text.len(), path)),
        };
        Ok(if is_result { BlockChange::Output(text) } else { BlockChange::ToText(text) })
    }

    fn for_media(&mut self, block: Block, media: &Media) -> Result<String> {
        let format = media.format.and_then(|format| format.media_type().strip_prefix("image/"));
        let (conversation, what) = (self.case.conversation, if media.is_image { "a picture" } else { "a document" });
        if !media.is_inline {
            let words = conversation.read(block, |value| value.to_words())?;
            return Ok(removal_note(what, words.len(), self.save(|| words.clone().into_bytes(), "txt")));
        }
        let bytes = self.case.side_folder.map(|_| conversation.decode(block, media)).transpose()?;
        Ok(removal_note(what, media.len / 4 * 3, bytes.and_then(|bytes| self.save(|| bytes, format.unwrap_or("pdf")))))
    }

    /// Removed thinking leaves no note that could name a file, so all of it is saved together in one.
    pub fn keep_thinking(&mut self, block: Block) -> Result<()> {
        if self.case.side_folder.is_some() {
            let text = self.case.conversation.read_member(block, Member::Text, |text| text.filled_text())?;
            self.thinking.extend(text.iter().flat_map(|text| [text, "\n\n"]));
        }
        Ok(())
    }

    /// The note that replaces whole old turns. The turns are saved together in one text file.
    pub fn for_turns(&mut self, parts: &[usize]) -> Result<String> {
        let conversation = self.case.conversation;
        let is_dropped = |block: &&Block| parts.binary_search(&(block.part as usize)).is_ok();
        let (mut told, mut bytes) = (Vec::new(), 0);
        for blocks in conversation.blocks.chunk_by(|first, second| first.part == second.part) {
            let blocks: Vec<_> = blocks.iter().filter(is_dropped).collect();
            bytes +=
                blocks.iter().filter(|block| !block.slot.is_nested).map(|block| block.slot.span.len()).sum::<usize>();
            for &block in blocks.into_iter().filter(|_| self.case.side_folder.is_some()) {
                let words = self.tell(block)?;
                memory::reserve(&mut told, words.len());
                told.extend(words.bytes());
            }
        }
        Ok(removal_note("a stretch of earlier turns", bytes, self.save(|| told, "txt")))
    }

    fn tell(&mut self, block: Block) -> Result<String> {
        let conversation = self.case.conversation;
        if let Shape::Media(media) = block.shape() {
            return Ok(format!("{}\n\n", self.for_media(block, media)?));
        }
        let is_assistant = conversation.messages[conversation.message_of(block.part as usize)].is_assistant;
        conversation.read(block, |value| {
            let words = |member| {
                Some((conversation.api.member)(value, member)).filter(|found| found.is_present()).map(Value::to_words)
            };
            let (heading, words) = match block.shape() {
                Shape::Text { .. } if block.slot.is_nested => (None, words(Member::Text)),
                Shape::Text { .. } => {
                    (Some(if is_assistant { "Assistant" } else { "User" }.to_owned()), words(Member::Text))
                }
                Shape::Thinking { .. } => (Some("Thinking".to_owned()), words(Member::Text)),
                Shape::Call { .. } => {
                    (Some(format!("Call of {}", words(Member::Name).unwrap_or_default())), words(Member::Input))
                }
                // A result's nested blocks are written by later calls, so only plain string content is written here.
                Shape::Result { .. } => {
                    (Some("Result".to_owned()), (conversation.api.member)(value, Member::Output).text())
                }
                _ => (None, Some(value.to_words())),
            };
            let mut told = heading.map_or_else(String::new, |heading| format!("--- {heading} ---\n"));
            let _ = words.map(|words| write!(told, "{words}\n\n"));
            told
        })
    }

    pub fn into_side_files(mut self) -> impl Iterator<Item = SideFile> {
        let thinking = std::mem::take(&mut self.thinking);
        if !thinking.is_empty() {
            self.save(|| thinking.into_bytes(), "txt");
        }
        self.files.into_iter()
    }
}
