//! Records that the client wrote about a failure, and that do harm of their own.

use super::{image, request};
use crate::claude::{Media, RecordKind};
use crate::error::Result;
use crate::repair::limits::Limit;
use crate::repair::plan::Plan;
use crate::repair::saved_error::Cause;

/// A marker strips the nearest picture before it, not the one at fault. It goes once its cause has.
pub fn stale_marker(plan: &mut Plan) -> Result<()> {
    let markers = plan.errors.iter().filter(|error| error.is_marker).map(|error| (error.record, error.cause));
    for (record, cause) in markers.collect::<Vec<_>>() {
        let before = plan.order[..plan.thread.place(record).unwrap_or(0)].to_vec();
        if is_stale(plan, &before, cause)? {
            plan.dismiss_error(record);
            plan.report(record, "removed an error marker that would go on stripping healthy pictures");
        }
    }
    Ok(())
}

/// Removing a marker whose cause still stands would brick the session again.
fn is_stale(plan: &mut Plan, before: &[usize], cause: Cause) -> Result<bool> {
    let was_repaired = before.iter().any(|&record| plan.edits.has_changed_media(record));
    let media = plan.media_of(before);
    let mut limits = plan.limits;
    if let Cause::Over(limit, value) = cause {
        limits.tighten(limit, value);
    }
    let images = image::count(plan, &plan.order);
    let is_sound = |media: &Media| {
        let is_refused =
            |it: &Media| image::is_broken(it) || image::is_mislabelled(it) || image::is_over(it, &limits, images);
        media.is_whole && media.is_strict && !(media.is_image && media.is_inline && is_refused(media))
    };
    if !media.iter().all(|(_, media)| is_sound(media)) || (media.is_empty() && !was_repaired) {
        return Ok(false);
    }
    Ok(match cause {
        Cause::Over(Limit::Images, _) => plan.media_of(&plan.order).len() as u64 <= limits.max_images,
        Cause::Over(Limit::RequestBytes, _) => {
            was_repaired && request::request_bytes(plan, &plan.order) <= limits.max_request_bytes
        }
        Cause::Over(..) | Cause::BadImage => true,
        Cause::UndecodableImage => media
            .iter()
            .try_fold(true, |all, (at, media)| -> Result<_> { Ok(all && image::decodes(plan, *at, media)?) })?,
        _ if cause.is_about_pdf() => was_repaired || media.iter().all(|(_, media)| media.is_image),
        _ => was_repaired,
    })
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
