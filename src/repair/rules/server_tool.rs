//! Tools that the API runs itself, such as web search. Their results are signed, so a bad pair can only go.

use foldhash::HashSet;

use super::pairing::blamed_ids;
use crate::agents::claude::{Shape, Side};
use crate::error::Result;
use crate::repair::plan::Plan;
use crate::repair::saved_error::{Cause, SavedError};
use crate::repair::turns::Pairs;

pub fn broken_pair(plan: &mut Plan) -> Result<()> {
    let is_server = |shape: &Shape| {
        matches!(shape, Shape::Call { side: Side::Server, .. } | Shape::Result { side: Side::Server, .. })
    };
    if !plan.blocks_of(&plan.order).any(|(_, shape)| is_server(shape)) {
        return Ok(());
    }
    let Pairs { calls, orphans, surplus } = Pairs::new(plan, Side::Server);
    let id_of = |&at| if let Shape::Result { id, .. } = *plan.shape(at) { Some(id) } else { None };
    let split: HashSet<_> = orphans.iter().filter_map(id_of).collect();
    let named = blamed_ids(plan);
    // An error about a result's contents names no id, so it blames every pair before it, or every one of the advisor's.
    let blames_all = |error: &&SavedError| {
        error.is_current && error.cause == Cause::ServerTool && !error.words().any(|word| word.starts_with("srvtoolu_"))
    };
    let complaint = plan.errors.iter().rfind(blames_all);
    let blamed_until = complaint.and_then(|error| plan.thread.place(error.record));
    let blames_advisor =
        complaint.is_some_and(|error| error.words().any(|word| word.to_lowercase().starts_with("advisor")));

    let mut doomed = [orphans, surplus].concat();
    for call in calls {
        let (is_foreign, is_suspect) = plan.read_block(call.at, |block| {
            let is_legal =
                |id: String| id.strip_prefix("srvtoolu_").is_some_and(|rest| !rest.is_empty() && !rest.contains('-'));
            let is_foreign = block.get("type").is("server_tool_use") && !block.get("id").text().is_some_and(is_legal);
            (is_foreign, !blames_advisor || block.get("name").is("advisor"))
        })?;
        let is_refused = is_foreign
            || matches!(plan.shape(call.at), Shape::Call { has_legal_id: false, .. })
            || (is_suspect && plan.thread.place(call.at.record) < blamed_until);
        if is_refused || (call.result.is_none() && (split.contains(&call.id) || named.contains(&call.id))) {
            doomed.extend([call.at].into_iter().chain(call.result));
        }
    }
    for at in doomed {
        plan.remove_block(at, "[server tool call removed]");
        plan.report(at.record, "removed a server tool's call or result that the API cannot pair or read");
    }
    Ok(())
}
