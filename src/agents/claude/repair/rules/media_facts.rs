//! Works out whether the image or document that caused a saved error is still in the request. The `error-marker` rule
//! removes a marker only if that cause is gone.

use crate::api_error::{ApiError, Cause, ErrorStatus};
use crate::conversation::{Block, Media, Shape};
use crate::error::Result;
use crate::image::Size;
use crate::limits::Limit;
use crate::placeholder::Subject;
use crate::rules::{RuleContext, image, request};

/// Facts about the blocks before an error, and the totals of the whole request.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct MediaFacts<'a> {
    /// How many of the conversation's blocks have been looked at so far.
    blocks: usize,
    has_images: bool,
    /// Some image is given by URL or file id, so we know nothing about its content.
    has_linked_images: bool,
    has_documents: bool,
    has_invalid_media: bool,
    /// This repair has edited an image, or an earlier repair replaced one with a placeholder.
    has_edited_image: bool,
    has_edited_document: bool,
    longest_base64: u64,
    longest_side: u32,
    /// The images that we have not yet tried to decode.
    untried: Vec<(Block<'a>, &'a Media)>,
    has_undecodable: bool,
    images_in_request: usize,
    media_in_request: u64,
    request_bytes: u64,
}

impl<'a> MediaFacts<'a> {
    pub fn new(context: &RuleContext) -> Self {
        Self {
            images_in_request: image::count(context),
            media_in_request: request::media(&context.blocks).len() as u64,
            request_bytes: request::bytes(context, context.parts.len()),
            ..Self::default()
        }
    }

    /// Returns whether the blocks include an image or a document, or did before a repair.
    pub fn has_or_had_media(&self) -> bool {
        self.has_images || self.has_documents || self.has_edited_image || self.has_edited_document
    }

    /// Adds the blocks before `error` that have not been looked at yet.
    pub fn extend_to(&mut self, context: &RuleContext<'a>, error: &ApiError) -> Result<()> {
        let RuleContext { conversation, progress, .. } = *context;
        let before = conversation.blocks_before(error.parts);
        for &block in before.iter().skip(std::mem::replace(&mut self.blocks, before.len())) {
            let record = conversation.part_of(block).record;
            self.has_edited_image |= progress.edited_images.contains(&record);
            self.has_edited_document |= progress.edited_documents.contains(&record);
            match block.shape() {
                Shape::Media(media) => self.add(block, media),
                Shape::Text { .. } => {
                    let removed = conversation.placeholder_in(block)?.and_then(|placeholder| placeholder.subject());
                    self.has_edited_image |= matches!(removed, Some(Subject::Image | Subject::AnImage));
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
        self.has_invalid_media |= media.is_broken() || !media.is_strict || media.is_mislabelled();
        if media.is_image && media.is_inline {
            self.longest_base64 = self.longest_base64.max(media.len as u64);
            self.longest_side = self.longest_side.max(media.size.map_or(0, Size::longest_side));
            self.untried.push((block, media));
        }
    }

    /// Returns whether the cause of `error` is certainly no longer in the request.
    pub fn lacks_cause_of(&mut self, context: &RuleContext<'a>, error: &ApiError) -> Result<bool> {
        let mut limits = context.limits;
        if let (Cause::Over(limit), Some(value)) = (error.cause, error.figures.limit) {
            limits = limits.at_most(limit, value);
        }
        let is_over =
            self.longest_base64 > limits[Limit::ImageBase64] || self.longest_side > limits.side(self.images_in_request);
        if self.has_invalid_media || is_over {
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
            // The API may reject an image that we can decode, so decoding is evidence only after an image was edited.
            Cause::UndecodableImage if self.has_edited_image => {
                for (block, image) in self.untried.drain(..) {
                    self.has_undecodable = self.has_undecodable || !context.decoder.decodes(context, block, image)?;
                }
                !self.has_undecodable
            }
            Cause::UndecodableImage | Cause::NoImages => !self.has_images,
            cause if cause.is_about_pdf() => !self.has_documents || is_handled,
            _ => false,
        })
    }
}
