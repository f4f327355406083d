//! Saves removed content in side files, from which the model can read it back, and builds the findings that replace an
//! image or a document with a placeholder.

use xxhash_rust::xxh3::xxh3_64;

use super::{BlockChange, Finding, Fix, RuleContext};
use crate::conversation::{Block, Media};
use crate::error::Result;
use crate::jsonl::Value;
use crate::placeholder::{Placeholder, Subject};

/// The length of `threadmend-<hash>.<extension>` plus the path separator before it.
const NAME_BYTES: usize = 33;

pub struct SideFile {
    /// The name is made from a hash of the content.
    pub name: String,
    pub content: Vec<u8>,
}

/// Collects the side files of one finding. Nothing reaches the disk until the repair is applied.
pub struct SideFileWriter<'a, 'b> {
    context: &'b RuleContext<'a>,
    files: Vec<SideFile>,
    /// Removed text that leaves no placeholder behind to hold a path. All of it is saved in one file.
    unnamed: String,
}

impl<'a, 'b> SideFileWriter<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>) -> Self {
        Self { context, files: Vec::new(), unnamed: String::new() }
    }

    /// Returns whether there is a folder to save to. If there is none, the `save` methods do nothing.
    pub fn has_folder(&self) -> bool {
        self.context.side_folder.is_some()
    }

    /// Returns the number of bytes that a side file's path adds to a placeholder.
    pub fn path_bytes(&self) -> usize {
        self.context.side_folder.map_or(0, |folder| folder.as_os_str().len() + NAME_BYTES)
    }

    /// Saves `text` and returns the side file's path.
    pub fn save_text(&mut self, text: &str) -> Option<String> {
        if !self.has_folder() {
            return None;
        }
        self.save(text.as_bytes().to_vec(), "txt")
    }

    /// Saves an image or a document and returns the side file's path. Text that only claims to be an image, such as an
    /// HTML error page, is not saved.
    pub fn save_media(&mut self, block: Block, media: &Media) -> Result<Option<String>> {
        let conversation = self.context.conversation;
        if !self.has_folder() {
            return Ok(None);
        }
        if !media.is_inline {
            return Ok(self.save_text(&conversation.read(block, |value| value.to_display_text())?));
        }
        let bytes = conversation.decode(block, media)?;
        let extension = match media.format {
            Some(format) if media.is_whole => format.media_type().strip_prefix("image/"),
            Some(_) => Some("bin"),
            None if bytes.starts_with(b"%PDF") => Some("pdf"),
            None => match str::from_utf8(&bytes) {
                Ok(text) if text.contains("<svg") => Some("svg"),
                Ok(_) => None,
                Err(_) => Some("bin"),
            },
        };
        Ok(extension.and_then(|extension| self.save(bytes, extension)))
    }

    fn save(&mut self, content: Vec<u8>, extension: &str) -> Option<String> {
        let name = format!("threadmend-{:016x}.{extension}", xxh3_64(&content));
        let path = self.context.side_folder?.join(&name).to_string_lossy().into_owned();
        self.files.push(SideFile { name, content });
        Some(path)
    }

    /// Saves the text that `read` finds in a block which is removed without a placeholder.
    pub fn save_unnamed(&mut self, block: Block, read: impl FnOnce(Value) -> Option<String>) -> Result<()> {
        if self.has_folder()
            && let Some(text) = self.context.read(block, read)?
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

/// Replaces an image or a document with a placeholder that tells the model what was removed, why, and where it is
/// saved.
pub fn stub(context: &RuleContext, block: Block, media: &Media, reason: &str) -> Result<Finding> {
    let mut writer = SideFileWriter::new(context);
    let mut finding = stub_with_path(context, block, media, reason, writer.save_media(block, media)?);
    finding.fixes.extend(writer.into_fixes());
    Ok(finding)
}

/// Replaces an invalid image or document with a placeholder. Only a scrub saves it to a side file, since no endpoint
/// would accept it; the undo journal keeps it in any case.
pub fn stub_invalid(context: &RuleContext, block: Block, media: &Media, reason: &str) -> Result<Finding> {
    if context.is_scrub {
        stub(context, block, media, reason)
    } else {
        Ok(stub_with_path(context, block, media, reason, None))
    }
}

/// Replaces an image or a document with a placeholder that gives the path `saved_to`. This function saves nothing.
pub fn stub_with_path(
    context: &RuleContext,
    block: Block,
    media: &Media,
    reason: &str,
    saved_to: Option<String>,
) -> Finding {
    // The placeholder keeps the wording that transcripts already hold, but reports say "image".
    let noun = if media.is_image { "an image" } else { "a document" };
    let fault = format!("{noun} cannot be sent: {}", reason.replace("picture", "image"));
    let action = if saved_to.is_some() { "moves it to tool-results/" } else { "replaces it with a placeholder" };
    let placeholder = Placeholder::Removed { what: subject_of(media), reason: Some(reason.to_owned()), saved_to };
    Finding::for_block(context, block, &fault, action, BlockChange::ToText(placeholder.to_string()))
}
