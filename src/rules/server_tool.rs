//! Tools that the API runs itself, such as web search. Their results are signed, so a bad pair can only be removed.

use foldhash::HashSet;

use super::{Case, Finding, Findings};
use crate::conversation::{Block, Cause, Id, Member, Pairs, Refusal, Shape, Side};
use crate::jsonl::Value;

pub fn broken_pair(case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_server = |shape: &Shape| {
        matches!(shape, Shape::Call { side: Side::Server, .. } | Shape::Result { side: Side::Server, .. })
    };
    if conversation.blocks_where(is_server).next().is_none() || !case.is_strict_about(Cause::ServerTool) {
        return Ok(Vec::new());
    }
    let Pairs { calls, orphans, surplus } = Pairs::new(conversation, Side::Server);
    let id_of = |block: &Block| if let Shape::Result { id, .. } = *block.shape() { Some(id) } else { None };
    let split: HashSet<_> = orphans.iter().filter_map(id_of).collect();
    let complaints = conversation.current(Cause::ServerTool).chain(conversation.current(Cause::UnansweredCall));
    let named: HashSet<_> = complaints.flat_map(Refusal::words).map(|word| Id::new(word.as_bytes())).collect();
    // An error about a result's contents names no id. So it blames every earlier pair, or every earlier pair of the
    // advisor tool if it mentions the advisor.
    let names_no_id = |refusal: &&Refusal| !refusal.words().any(|word| word.starts_with("srvtoolu_"));
    let complaint = conversation.current(Cause::ServerTool).find(names_no_id);
    let blames_advisor = complaint.is_some_and(|refusal| refusal.text.to_lowercase().contains("advisor"));

    let mut doomed = [orphans, surplus].concat();
    for pair in calls {
        let (is_foreign, is_suspect) = conversation.read(pair.call, |block| {
            let [type_, id, name] =
                [Member::Type, Member::CallId, Member::Name].map(|member| (conversation.api.member)(block, member));
            (type_.is("server_tool_use") && !is_servers_id(id), !blames_advisor || name.is("advisor"))
        })?;
        let is_blamed = is_suspect && complaint.is_some_and(|refusal| (pair.call.part as usize) < refusal.parts);
        let is_refused =
            is_foreign || is_blamed || matches!(pair.call.shape(), Shape::Call { has_legal_id: false, .. });
        if is_refused || (pair.result.is_none() && (split.contains(&pair.id) || named.contains(&pair.id))) {
            doomed.extend([pair.call].into_iter().chain(pair.result));
        }
    }
    let fault = "the API cannot pair or read a server tool's call or result";
    Ok(doomed
        .into_iter()
        .map(|block| Finding::removal(conversation, block, fault, "[server tool call removed]"))
        .collect())
}

fn is_servers_id(id: Value) -> bool {
    id.text().is_some_and(|id| id.strip_prefix("srvtoolu_").is_some_and(|rest| !rest.is_empty() && !rest.contains('-')))
}
