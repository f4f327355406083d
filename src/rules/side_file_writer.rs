//! Saves what a rule takes out in side files, from which the model can read it back.

use xxhash_rust::xxh3::xxh3_64;

use super::{BlockChange, Finding, Fix, RuleContext};
use crate::conversation::{Block, Media};
use crate::error::Result;
use crate::jsonl::Value;
use crate::placeholder::{Placeholder, Subject};

/// `threadmend-<hash>.<ending>`, and the separator before it.
const NAME_BYTES: usize = 33;

pub struct SideFile {
    /// The name is made from a hash of the content.
    pub name: String,
    pub content: Vec<u8>,
}

pub struct SideFileWriter<'a, 'b> {
    context: &'b RuleContext<'a>,
    files: Vec<SideFile>,
    /// Content that leaves no placeholder which could name a file. It is saved together in one.
    unnamed: String,
}

impl<'a, 'b> SideFileWriter<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>) -> Self {
        Self { context, files: Vec::new(), unnamed: String::new() }
    }

    /// Whether there is a folder to save to.
    pub fn are_kept(&self) -> bool {
        self.context.side_folder.is_some()
    }

    /// How much a side file's path adds to a note.
    pub fn path_bytes(&self) -> usize {
        self.context.side_folder.map_or(0, |folder| folder.as_os_str().len() + NAME_BYTES)
    }

    /// Returns the file's path.
    pub fn save_text(&mut self, text: &str) -> Option<String> {
        if !self.are_kept() {
            return None;
        }
        self.save(text.as_bytes().to_vec(), "txt")
    }

    /// Returns the file's path. An error page that was saved as a picture is not worth a file.
    pub fn save_media(&mut self, block: Block, media: &Media) -> Result<Option<String>> {
        let conversation = self.context.conversation;
        if !self.are_kept() {
            return Ok(None);
        }
        if !media.is_inline {
            return Ok(self.save_text(&conversation.read(block, |value| value.to_words())?));
        }
        let bytes = conversation.decode(block, media)?;
        let ending = match media.format {
            Some(format) if media.is_whole => format.media_type().strip_prefix("image/"),
            Some(_) => Some("bin"),
            None if bytes.starts_with(b"%PDF") => Some("pdf"),
            None => match str::from_utf8(&bytes) {
                Ok(text) if text.contains("<svg") => Some("svg"),
                Ok(_) => None,
                Err(_) => Some("bin"),
            },
        };
        Ok(ending.and_then(|ending| self.save(bytes, ending)))
    }

    fn save(&mut self, content: Vec<u8>, ending: &str) -> Option<String> {
        let name = format!("threadmend-{:016x}.{ending}", xxh3_64(&content));
        let path = self.context.side_folder?.join(&name).to_string_lossy().into_owned();
        self.files.push(SideFile { name, content });
        Some(path)
    }

    /// Saves the text that `read` finds in a block which is removed without a placeholder.
    pub fn save_unnamed(&mut self, block: Block, read: impl FnOnce(Value) -> Option<String>) -> Result<()> {
        if self.are_kept()
            && let Some(text) = self.context.conversation.read(block, read)?
        {
            self.unnamed.extend([&text, "\n\n"]);
        }
        Ok(())
    }

    pub fn into_fixes(mut self) -> impl Iterator<Item = Fix> {
        if !self.unnamed.is_empty() {
            let text = std::mem::take(&mut self.unnamed);
            self.save(text.into_bytes(), "txt");
        }
        self.files.into_iter().map(Fix::Save)
    }
}

pub fn subject_of(media: &Media) -> Subject {
    if media.is_image { Subject::Image } else { Subject::Document }
}

/// Replaces a picture or a document with a note that tells the model what went, why, and where it is now.
pub fn stub(context: &RuleContext, block: Block, media: &Media, reason: &str) -> Result<Finding> {
    let mut side_file_writer = SideFileWriter::new(context);
    let mut finding = stub_naming(context, block, media, reason, side_file_writer.save_media(block, media)?);
    finding.fixes.extend(side_file_writer.into_fixes());
    Ok(finding)
}

/// Like `stub`, for one that no endpoint would take as it stands. The journal keeps it.
pub fn stub_unfit(context: &RuleContext, block: Block, media: &Media, reason: &str) -> Result<Finding> {
    if context.is_scrub {
        stub(context, block, media, reason)
    } else {
        Ok(stub_naming(context, block, media, reason, None))
    }
}

pub fn stub_naming(
    context: &RuleContext,
    block: Block,
    media: &Media,
    reason: &str,
    saved_to: Option<String>,
) -> Finding {
    let fault = format!("{} is refused: {reason}", if media.is_image { "a picture" } else { "a document" });
    let cure = if saved_to.is_some() { "moves it to tool-results/" } else { "puts a note in its place" };
    let placeholder = Placeholder::Removed { what: subject_of(media), reason: Some(reason.to_owned()), saved_to };
    Finding::of_block(context.conversation, block, &fault, cure, BlockChange::ToText(placeholder.to_string()))
}
