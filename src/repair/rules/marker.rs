//! Records that the client wrote about a failure, and that do harm of their own.

use super::{image, request};
use crate::agents::claude::{Media, RecordKind};
use crate::error::Result;
use crate::image::Size;
use crate::repair::limits::Limit;
use crate::repair::plan::{At, Plan};
use crate::repair::saved_error::Cause;

/// A marker strips the nearest picture before it, not the one at fault. It goes once its cause has.
pub fn stale_marker(plan: &mut Plan) -> Result<()> {
    let markers = plan.errors.iter().filter(|error| error.is_marker).map(|error| (error.record, error.cause));
    let markers: Vec<_> = markers.collect();
    if markers.is_empty() {
        return Ok(());
    }
    let mut seen = Seen {
        images_in_request: image::count(plan, &plan.order),
        media_in_request: plan.media_of(&plan.order).len() as u64,
        request_bytes: request::request_bytes(plan, &plan.order),
        ..Seen::default()
    };
    for (record, cause) in markers {
        seen.advance(plan, plan.thread.place(record).unwrap_or(0));
        if seen.has_cured(plan, cause)? {
            plan.dismiss_error(record);
            plan.report(record, "removed an error marker that would go on stripping healthy pictures");
        }
    }
    Ok(())
}

/// What the thread holds before a marker, and what the whole request comes to.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
struct Seen {
    /// How many records of the thread this covers.
    records: usize,
    has_media: bool,
    has_documents: bool,
    has_refused_media: bool,
    has_changed_image: bool,
    has_changed_document: bool,
    longest_base64: u64,
    longest_side: u32,
    /// The pictures not yet known to decode.
    untried: Vec<(At, Media)>,
    has_undecodable: bool,
    images_in_request: usize,
    media_in_request: u64,
    request_bytes: u64,
}

impl Seen {
    fn advance(&mut self, plan: &Plan, until: usize) {
        let records = &plan.order[std::mem::replace(&mut self.records, until).min(until)..until];
        for edit in records.iter().filter_map(|record| plan.edits.records.get(record)) {
            self.has_changed_image |= edit.changes_image;
            self.has_changed_document |= edit.changes_document;
        }
        for (at, media) in plan.media_of(records) {
            self.has_media = true;
            self.has_documents |= !media.is_image;
            self.has_refused_media |= !media.is_whole || !media.is_strict;
            if media.is_image && media.is_inline {
                self.has_refused_media |= image::is_broken(&media) || image::is_mislabelled(&media);
                self.longest_base64 = self.longest_base64.max(media.len as u64);
                self.longest_side = self.longest_side.max(media.size.map_or(0, Size::longest_side));
                self.untried.push((at, media));
            }
        }
    }

    /// Removing a marker whose cause still stands would brick the session again.
    fn has_cured(&mut self, plan: &mut Plan, cause: Cause) -> Result<bool> {
        let was_repaired = self.has_changed_image || self.has_changed_document;
        let mut limits = plan.limits;
        if let Cause::Over(limit, value) = cause {
            limits.tighten(limit, value);
        }
        let is_over =
            self.longest_base64 > limits.max_image_base64 || self.longest_side > limits.side(self.images_in_request);
        if self.has_refused_media || is_over || !(self.has_media || was_repaired) {
            return Ok(false);
        }
        Ok(match cause {
            Cause::Over(Limit::Images, _) => self.media_in_request <= limits.max_images,
            Cause::Over(Limit::RequestBytes, _) => was_repaired && self.request_bytes <= limits.max_request_bytes,
            Cause::Over(..) | Cause::BadImage => true,
            Cause::UndecodableImage => {
                for (at, media) in self.untried.drain(..) {
                    self.has_undecodable = self.has_undecodable || !image::decodes(plan, at, &media)?;
                }
                !self.has_undecodable
            }
            Cause::InvalidPdf => self.has_changed_document || !self.has_documents,
            Cause::LockedPdf | Cause::LongPdf => !self.has_documents,
            _ => was_repaired,
        })
    }
}

/// Some clients send the id of a reply that they made up as `previous_message_id`.
pub fn synthetic_reply(plan: &mut Plan) -> Result<()> {
    if !plan.errors.iter().any(|error| error.is_current && error.cause == Cause::SyntheticReplyId) {
        return Ok(());
    }
    let trailing = plan.order.iter().rev().copied().take_while(|&record| !plan.entry(record).is_real_reply());
    let is_made_up =
        |&record: &usize| matches!(plan.entry(record).kind, RecordKind::Assistant | RecordKind::SavedError);
    for record in trailing.filter(is_made_up).collect::<Vec<_>>() {
        if plan.can_remove(record) {
            plan.remove_record(record);
            plan.errors.retain(|error| error.record != record);
            plan.report(record, "removed a reply that the client made up, whose id the API refuses");
        }
    }
    Ok(())
}
