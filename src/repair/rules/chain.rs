//! Breaks in the `parentUuid` chain, behind which a client silently loses the history.

use crate::agents::claude::{Link, RecordKind};
use crate::error::Result;
use crate::repair::plan::Plan;

pub fn missing_parent(plan: &mut Plan) -> Result<()> {
    relink(plan, &[Link::Bridged, Link::BridgedOverTear], "reconnected a record whose parent is missing");
    Ok(())
}

pub fn parent_cycle(plan: &mut Plan) -> Result<()> {
    relink(plan, &[Link::Cut], "cut a cycle of records that name each other as parents");
    Ok(())
}

/// Writes down the parents that the thread had to work out.
fn relink(plan: &mut Plan, links: &[Link], detail: &str) {
    let mend = |&record: &usize| {
        let (parent, link) = plan.thread.parent(record).filter(|(_, link)| links.contains(link))?;
        let can_be_named = parent.is_none_or(|parent| plan.entry(parent).uuid.is_some());
        // The walk ends at a boundary, and what it preserves is linked by the client.
        let is_followed = plan.entry(record).kind != RecordKind::Boundary
            && (!plan.thread.is_preserved(record) || plan.entry(record).flags.is_summary);
        (can_be_named && is_followed && plan.entry(record).uuid.is_some()).then_some((record, parent, link))
    };
    for (record, parent, link) in plan.order.iter().filter_map(mend).collect::<Vec<_>>() {
        plan.relink(record, parent);
        // Later replies were sent the record that is lost.
        plan.edits.record(record).follows_loss = link == Link::BridgedOverTear;
        plan.report(record, detail);
    }
}
