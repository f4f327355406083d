//! Tells whether the image or document that a saved error is about is still sent.

use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::conversation::{Block, Media, Shape};
use crate::error::Result;
use crate::image::Size;
use crate::limits::Limit;
use crate::placeholder::Subject;
use crate::rules::{RuleContext, image, request};

/// Facts about the blocks before an error, and the totals of the whole request.
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct MediaFacts<'a, 'b> {
    context: &'b RuleContext<'a>,
    /// How many of the conversation's blocks have been looked at so far.
    blocks: usize,
    has_images: bool,
    /// Given by URL or file id, so nothing is known of them.
    has_linked_images: bool,
    has_documents: bool,
    has_refused_media: bool,
    /// Edited by this repair, or replaced with a note by an earlier repair.
    has_edited_image: bool,
    has_edited_document: bool,
    longest_base64: u64,
    longest_side: u32,
    /// The pictures not yet known to decode.
    untried: Vec<(Block<'a>, &'a Media)>,
    has_undecodable: bool,
    images_in_request: usize,
    media_in_request: u64,
    request_bytes: u64,
}

impl<'a, 'b> MediaFacts<'a, 'b> {
    pub fn new(context: &'b RuleContext<'a>) -> Self {
        Self {
            context,
            blocks: 0,
            has_images: false,
            has_linked_images: false,
            has_documents: false,
            has_refused_media: false,
            has_edited_image: false,
            has_edited_document: false,
            longest_base64: 0,
            longest_side: 0,
            untried: Vec::new(),
            has_undecodable: false,
            images_in_request: image::count(context.conversation),
            media_in_request: request::media(&context.conversation.blocks).len() as u64,
            request_bytes: request::bytes(context.conversation, context.conversation.parts.len()),
        }
    }

    /// Whether a picture or a document is, or was, among the blocks.
    pub fn has_or_had_media(&self) -> bool {
        self.has_images || self.has_documents || self.has_edited_image || self.has_edited_document
    }

    pub fn extend_to(&mut self, error: &ApiError) -> Result<()> {
        let (conversation, progress) = (self.context.conversation, self.context.progress);
        let before = conversation.blocks_before(error.parts);
        for &block in before.iter().skip(std::mem::replace(&mut self.blocks, before.len())) {
            let record = conversation.part_of(block).record;
            self.has_edited_image |= progress.edited_images.contains(&record);
            self.has_edited_document |= progress.edited_documents.contains(&record);
            match block.shape() {
                Shape::Media(media) => self.add(block, media),
                Shape::Text { .. } => {
                    let removed = conversation.note_in(block)?.and_then(|placeholder| placeholder.subject());
                    self.has_edited_image |= matches!(removed, Some(Subject::Image | Subject::AImage));
                    self.has_edited_document |= matches!(removed, Some(Subject::Document | Subject::ADocument));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, block: Block<'a>, media: &'a Media) {
        self.has_images |= media.is_image;
        self.has_linked_images |= media.is_image && !media.is_inline;
        self.has_documents |= !media.is_image;
        self.has_refused_media |= media.is_broken() || !media.is_strict || media.is_mislabelled();
        if media.is_image && media.is_inline {
            self.longest_base64 = self.longest_base64.max(media.len as u64);
            self.longest_side = self.longest_side.max(media.size.map_or(0, Size::longest_side));
            self.untried.push((block, media));
        }
    }

    pub fn lacks_cause_of(&mut self, error: &ApiError) -> Result<bool> {
        let mut limits = self.context.limits;
        if let (Cause::Over(limit), Some(value)) = (error.cause, error.figures.limit) {
            limits = limits.at_most(limit, value);
        }
        let is_over =
            self.longest_base64 > limits[Limit::ImageBase64] || self.longest_side > limits.side(self.images_in_request);
        if self.has_refused_media || is_over {
            return Ok(false);
        }
        let is_handled = error.is_fixed || error.status == ErrorStatus::Handled;
        let was_edited = self.has_edited_image || self.has_edited_document;
        Ok(match error.cause {
            // The error counted pages, which cannot be counted here, so only a handled error is known to be fixed.
            Cause::Over(Limit::Images) if error.figures.count.is_some() && self.has_documents => is_handled,
            Cause::Over(Limit::Images) => self.media_in_request <= limits[Limit::Images],
            Cause::Over(Limit::RequestBytes) => was_edited && self.request_bytes <= limits[Limit::RequestBytes],
            Cause::Over(Limit::ImageSide | Limit::SideOver20Images) => !self.has_linked_images || is_handled,
            Cause::Over(Limit::ImageBase64) | Cause::BadImage => true,
            Cause::RejectedImage => !self.has_images || is_handled,
            // The API may refuse a picture that decodes here, so decoding counts only once a picture has been edited.
            Cause::UndecodableImage if self.has_edited_image => {
                for (block, image) in self.untried.drain(..) {
                    self.has_undecodable = self.has_undecodable
                        || !self.context.decoder.decodes(self.context.conversation, block, image)?;
                }
                !self.has_undecodable
            }
            Cause::UndecodableImage | Cause::NoImages => !self.has_images,
            cause if cause.is_about_pdf() => !self.has_documents || is_handled,
            _ => false,
        })
    }
}
