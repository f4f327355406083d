//! PDFs that the API cannot read.

use memchr::memmem;

use crate::agents::claude::Shape;
use crate::error::Result;
use crate::repair::plan::{At, Plan};
use crate::repair::saved_error::Cause;

pub fn invalid_pdf(plan: &mut Plan) -> Result<()> {
    for at in plan.find_where(|shape| matches!(shape, Shape::Media(media) if !media.is_image && !media.is_whole)) {
        plan.stub(at, "it is not a whole PDF");
    }
    // A password, a page count or damage further in shows only in the API's answer.
    let complaints = plan.errors.iter().filter(|error| error.is_current && error.cause.is_about_pdf());
    let complaints: Vec<_> = complaints.map(|error| (error.record, error.cause)).collect();
    let Some(&(first, cause)) = complaints.first() else { return Ok(()) };
    let before = plan.order[..plan.thread.place(first).unwrap_or(0)].to_vec();
    // A broken PDF explains an error about validity, and no other.
    let was_mended = before.iter().any(|&record| plan.edits.has_changed_document(record));
    let culprits = if was_mended && cause == Cause::InvalidPdf { Vec::new() } else { culprits(plan, &before, cause)? };
    if culprits.is_empty() && !was_mended {
        return Ok(());
    }
    let reason = match cause {
        Cause::LockedPdf => "it is password protected",
        Cause::LongPdf => "it is longer than the API takes",
        _ => "the API could not read it",
    };
    for at in culprits {
        plan.stub(at, reason);
    }
    // Left in place, these errors would blame the next PDF at the next repair.
    for (record, _) in complaints {
        plan.dismiss_error(record);
        plan.report(record, "removed a saved error about a PDF that has been dealt with");
    }
    Ok(())
}

/// The PDFs that no real reply has shown to be acceptable.
fn culprits(plan: &Plan, before: &[usize], cause: Cause) -> Result<Vec<At>> {
    let documents = |records| {
        let media = plan.media_of(records).into_iter();
        media.filter(|(_, media)| !media.is_image && media.is_inline).map(|(at, _)| at).collect::<Vec<_>>()
    };
    if cause == Cause::LockedPdf {
        let mut locked = Vec::new();
        for at in documents(before) {
            locked.extend(memmem::find(&plan.decode(at)?, b"/Encrypt").map(|_| at));
        }
        if !locked.is_empty() {
            return Ok(locked);
        }
    }
    let accepted = before.iter().rposition(|&record| plan.entry(record).is_real_reply()).unwrap_or(0);
    let untried = documents(&before[accepted..]);
    Ok(if untried.is_empty() { documents(before).pop().into_iter().collect() } else { untried })
}
