//! Rules for content that is no longer valid because something it depends on was changed or removed, usually by another
//! rule.

use foldhash::HashSet;

use crate::api_error::Cause;
use crate::conversation::{Block, Id, Shape, Side};
use crate::jsonl::Value;
use crate::rules::{BlockChange, Finding, Findings, Fix, Harm, Rule, RuleContext, RuleName, thinking};

/// Finds thinking that comes after a block which this repair has edited. A signature covers everything before it, so
/// the API would answer "bound to a different conversation". The fix removes the thinking.
pub const THINKING: Rule = <Rule>::new(RuleName::ThinkingStale, &[], stale_thinking).with_harm(Harm::None);

fn stale_thinking(context: &RuleContext) -> Findings {
    let stale = &context.progress.stale;
    if stale.is_empty() {
        return Ok(Vec::new());
    }
    let is_stale =
        |block: &Block| thinking::is_bound(context, *block) && stale.contains(&context.part_of(*block).record);
    let blocks = context.blocks.iter().copied().filter(is_stale);
    thinking::remove(context, blocks, "an edit before this thinking invalidates its signature")
}

/// Finds a call that was made from code whose own call is gone. The API answers "source tool not found for tool use
/// block". The fix removes the `caller` field from the call and its result, which makes it an ordinary call.
pub const CALLERS: Rule = Rule::new(RuleName::CallerStale, &[Cause::Caller], |context| {
    let mut server_calls = HashSet::default();
    let mut orphans = HashSet::default();
    let mut findings = Vec::new();
    for &block in &context.blocks {
        let forget = || BlockChange::Forget(vec!["caller".to_owned()]);
        match *block.shape() {
            Shape::Call { side, id, has_caller, .. } => {
                let caller = |call: Value| Id::from_call(call.get("caller").get("tool_id"));
                if has_caller && !server_calls.contains(&context.read(block, caller)?) {
                    orphans.insert(id);
                    let fault = "a tool call names a caller that is gone";
                    findings.push(Finding::for_block(context, block, fault, "makes it a direct call", forget()));
                }
                if side == Side::Server {
                    server_calls.insert(id);
                }
            }
            Shape::Result { side: Side::Server, id, .. } if orphans.contains(&id) => {
                if let Some(finding) = findings.last_mut() {
                    finding.fixes.push(Fix::for_block(block, forget()));
                }
            }
            _ => {}
        }
    }
    Ok(findings)
});

/// Finds a citation whose source has been removed, or any citation after an API error about citations. The fix removes
/// the block's `citations` field and keeps its text.
///
/// A citation of a web page stays valid as long as a search that found the page remains. Other citations identify their
/// source by its position in the request, so removing any source invalidates them.
pub const CITATIONS: Rule = Rule::new(RuleName::CitationStale, &[Cause::Citation, Cause::ServerTool], |context| {
    let suspects = &context.progress.after_lost_source;
    let is_rejected = context.has_active_error(Cause::Citation)
        || context.active_errors(Cause::ServerTool).any(|error| error.says("encrypted_index"));
    let mut findings = Vec::new();
    if suspects.is_empty() && !is_rejected {
        return Ok(findings);
    }
    let urls_in = |list: Value| list.items().map(|item| item.get("url").text()).collect::<Vec<_>>();
    let mut found = HashSet::default();
    for &block in &context.blocks {
        match block.shape() {
            Shape::Result { side: Side::Server, .. } if !is_rejected => {
                found.extend(context.read(block, |result| urls_in(result.get("content")))?.into_iter().flatten());
            }
            Shape::Text { is_cited: true, .. } if is_rejected || suspects.contains(&context.part_of(block).record) => {
                let cited = context.read(block, |text| urls_in(text.get("citations")))?;
                if !cited.iter().all(|url| url.as_ref().is_some_and(|url| found.contains(url))) {
                    let fault = "a text block cites a source that was removed";
                    let change = BlockChange::Forget(vec!["citations".to_owned()]);
                    findings.push(Finding::for_block(
                        context,
                        block,
                        fault,
                        "keeps the text without its citations",
                        change,
                    ));
                }
            }
            _ => {}
        }
    }
    Ok(findings)
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn only_the_thinking_after_an_edit_is_removed() {
        let said = || reply([thinking("sig"), text("a")]);
        let given = [user([text("q")]), said(), user([image("image/gif", &png(8))]), said(), user([text("q")])];
        let repaired = request_with(&[RuleName::ImageType, RuleName::ThinkingStale], &given, None);
        assert_eq!([&repaired[1], &repaired[3]], [&said(), &reply([text("a")])]);
    }

    #[test]
    fn removing_a_search_removes_only_its_own_citations() {
        let [lost_call, lost] = web_search("foreign", "https://a");
        let [call, found] = web_search("srvtoolu_1", "https://b");
        let given = [reply([lost_call, lost, call.clone(), found.clone(), citing("https://a"), citing("https://b")])];
        let repaired = request_with(&[RuleName::ServerToolPair, RuleName::CitationStale], &given, None);
        assert_eq!(repaired, [reply([call, found, text("a fact"), citing("https://b")])]);
    }
}
