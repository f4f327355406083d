//! Whether the cause of a saved error about a picture or a document is gone.

use super::{Case, Finding, Findings, RecordChange, image, request};
use crate::conversation::{Block, Cause, Fill, Limit, Media, Member, Refusal, Shape};
use crate::error::Result;
use crate::image::Size;

/// The longest note that replaces a picture or a document. Longer text blocks need not be read.
const LONGEST_NOTE: usize = 512;

/// A marker is a saved error that makes the client strip the nearest picture before it, even a healthy one. It is
/// removed only once its cause is surely gone, or the session would be stuck again.
pub fn stale_marker(case: &Case) -> Findings {
    let (mut findings, mut sent) = (Vec::new(), None);
    for refusal in case.conversation.refusals.iter().filter(|refusal| refusal.is_marker) {
        let sent = sent.get_or_insert_with(|| MediaFacts::new(case));
        sent.extend_to(refusal)?;
        if let Some((record, _)) = refusal.saved
            && (sent.has_pictures || sent.has_documents || sent.has_edited_picture || sent.has_edited_document)
            && sent.lacks_cause_of(refusal)?
        {
            let fault = "an error marker strips a healthy picture on every load";
            findings.push(Finding::of_record(
                record,
                fault,
                "removes it, now that its cause is gone",
                RecordChange::Dismiss,
            ));
        }
    }
    Ok(findings)
}

/// Whether what the API refused is no longer sent, be it thanks to a repair or to the client.
pub fn is_cause_gone(case: &Case, refusal: &Refusal) -> Result<bool> {
    if matches!(refusal.cause, Cause::Thinking | Cause::UnsignedThinking) {
        let before = case.conversation.blocks_before(refusal.parts);
        let has_thinking = before.iter().any(|block| matches!(block.shape(), Shape::Thinking { .. }));
        return Ok(case.conversation.api.binds_thinking && !has_thinking);
    }
    let mut sent = MediaFacts::new(case);
    Ok(refusal.cause.is_about_media() && sent.extend_to(refusal).and_then(|()| sent.lacks_cause_of(refusal))?)
}

/// Facts about the blocks before a refusal, and the totals of the whole request.
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
struct MediaFacts<'a, 'b> {
    case: &'b Case<'a>,
    /// How many of the conversation's blocks have been looked at so far.
    blocks: usize,
    has_pictures: bool,
    /// Given by URL or file id, so nothing is known of them.
    has_linked_pictures: bool,
    has_documents: bool,
    has_refused_media: bool,
    /// Edited by this repair, or replaced with a note by an earlier repair.
    has_edited_picture: bool,
    has_edited_document: bool,
    longest_base64: u64,
    longest_side: u32,
    /// The pictures not yet known to decode.
    untried: Vec<(Block<'a>, &'a Media)>,
    has_undecodable: bool,
    pictures_in_request: usize,
    media_in_request: u64,
    request_bytes: u64,
}

impl<'a, 'b> MediaFacts<'a, 'b> {
    fn new(case: &'b Case<'a>) -> Self {
        Self {
            case,
            blocks: 0,
            has_pictures: false,
            has_linked_pictures: false,
            has_documents: false,
            has_refused_media: false,
            has_edited_picture: false,
            has_edited_document: false,
            longest_base64: 0,
            longest_side: 0,
            untried: Vec::new(),
            has_undecodable: false,
            pictures_in_request: image::count(case.conversation),
            media_in_request: request::media(&case.conversation.blocks).len() as u64,
            request_bytes: request::bytes(case.conversation),
        }
    }

    fn extend_to(&mut self, refusal: &Refusal) -> Result<()> {
        let (conversation, progress) = (self.case.conversation, self.case.progress);
        let before = conversation.blocks_before(refusal.parts);
        for &block in before.iter().skip(std::mem::replace(&mut self.blocks, before.len())) {
            let record = conversation.part_of(block).record;
            self.has_edited_picture |= progress.edited_pictures.contains(&record);
            self.has_edited_document |= progress.edited_documents.contains(&record);
            match block.shape() {
                Shape::Media(media) => self.add(block, media),
                Shape::Text { fill: Fill::Filled, .. } if block.slot.span.len() <= LONGEST_NOTE => {
                    let text = conversation.read_member(block, Member::Text, |text| text.text().unwrap_or_default())?;
                    self.has_edited_picture |= text.starts_with("[image removed");
                    self.has_edited_document |= text.starts_with("[document removed");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, block: Block<'a>, media: &'a Media) {
        self.has_pictures |= media.is_image;
        self.has_linked_pictures |= media.is_image && !media.is_inline;
        self.has_documents |= !media.is_image;
        self.has_refused_media |= media.is_broken() || !media.is_strict || media.is_mislabelled();
        if media.is_image && media.is_inline {
            self.longest_base64 = self.longest_base64.max(media.len as u64);
            self.longest_side = self.longest_side.max(media.size.map_or(0, Size::longest_side));
            self.untried.push((block, media));
        }
    }

    fn lacks_cause_of(&mut self, refusal: &Refusal) -> Result<bool> {
        let mut limits = self.case.limits;
        if let (Cause::Over(limit), Some(value)) = (refusal.cause, refusal.figures.limit) {
            limits = limits.at_most(limit, value);
        }
        let is_over = self.longest_base64 > limits[Limit::ImageBase64]
            || self.longest_side > limits.side(self.pictures_in_request);
        if self.has_refused_media || is_over {
            return Ok(false);
        }
        let was_edited = self.has_edited_picture || self.has_edited_document;
        Ok(match refusal.cause {
            // The error counted pages, which cannot be counted here, so only an answered error is known to be cured.
            Cause::Over(Limit::Images) if refusal.figures.count.is_some() && self.has_documents => refusal.is_answered,
            Cause::Over(Limit::Images) => self.media_in_request <= limits[Limit::Images],
            Cause::Over(Limit::RequestBytes) => was_edited && self.request_bytes <= limits[Limit::RequestBytes],
            Cause::Over(Limit::ImageSide | Limit::SideOver20Images) => !self.has_linked_pictures || refusal.is_answered,
            Cause::Over(Limit::ImageBase64) | Cause::BadImage => true,
            Cause::RefusedImage => !self.has_pictures || refusal.is_answered,
            // The API may refuse a picture that decodes here, so decoding counts only once a picture has been edited.
            Cause::UndecodableImage if self.has_edited_picture => {
                for (block, picture) in self.untried.drain(..) {
                    self.has_undecodable = self.has_undecodable || !image::decodes(self.case, block, picture)?;
                }
                !self.has_undecodable
            }
            Cause::UndecodableImage => !self.has_pictures,
            cause if cause.is_about_pdf() => !self.has_documents || refusal.is_answered,
            _ => false,
        })
    }
}
