//! Thinking that the API will not take back. A signature covers all that was sent before it and cannot be made
//! here, so such thinking can only go.

use crate::agents::claude::Shape;
use crate::error::Result;
use crate::repair::plan::{At, Plan};
use crate::repair::saved_error::Cause;

fn remove(plan: &mut Plan, blocks: Vec<At>, detail: &str) {
    for at in blocks {
        plan.remove_block(at, "[thinking removed]");
        plan.edits.record(at.record).follows_loss = true;
        plan.report(at.record, detail);
    }
}

fn thinking_in(plan: &Plan, records: &[usize]) -> Vec<At> {
    plan.blocks_of(records).filter(|(_, shape)| matches!(shape, Shape::Thinking { .. })).map(|(at, _)| at).collect()
}

/// Empty thinking with a signature is normal.
pub fn unsigned(plan: &mut Plan) -> Result<()> {
    let mut blocks = thinking_in(plan, &plan.order);
    blocks.retain(|&at| {
        matches!(plan.shape(at), Shape::Thinking { is_signed: false, .. } | Shape::Thinking { is_garbled: true, .. })
    });
    remove(plan, blocks, "removed thinking whose signature is missing or cannot hold");
    Ok(())
}

/// The error's index counts in the client's request, and the API names only the first block that it refuses.
pub fn refused(plan: &mut Plan) -> Result<()> {
    if let Some(error) = plan.errors.iter().rfind(|error| error.is_current && error.cause == Cause::Thinking) {
        let blocks = thinking_in(plan, plan.before(error));
        remove(plan, blocks, "removed thinking: the API has refused this conversation's signatures");
    }
    Ok(())
}

pub fn stale(plan: &mut Plan) -> Result<()> {
    let first_edit = plan.order.iter().enumerate().find_map(|(place, record)| {
        plan.edits.records.get(record).filter(|edit| edit.alters_request || edit.follows_loss).map(|_| place)
    });
    let Some(first_edit) = first_edit else { return Ok(()) };
    // A reply's thinking does not cover that reply's own blocks, unless they are thinking too.
    let reply_id = plan.entry(plan.order[first_edit]).reply_id;
    let is_unaffected = |&(offset, record): &(usize, &usize)| {
        let is_same_reply = offset == 0 || (reply_id.is_some() && plan.entry(*record).reply_id == reply_id);
        is_same_reply && !plan.edits.records.get(record).is_some_and(|edit| edit.follows_loss)
    };
    let unaffected = plan.order[first_edit..].iter().enumerate().take_while(is_unaffected).count();
    let blocks = thinking_in(plan, &plan.order[first_edit + unaffected..]);
    remove(plan, blocks, "removed thinking whose signature an earlier repair invalidates");
    Ok(())
}
