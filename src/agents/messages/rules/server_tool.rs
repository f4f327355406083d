//! The rule for tools that the API runs itself, such as web search. Their results are signed, so a bad call and its
//! result can only be removed.

use foldhash::HashSet;

use crate::api_error::{ApiError, Cause};
use crate::conversation::{Block, Field, Id, Pairs, Shape, Side};
use crate::jsonl::Value;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{Finding, Rule, RuleName};

/// Maps a phrase in an error message to the server tool that the error is about.
const TOOLS_BY_PHRASE: [(&str, &str); 4] = [
    ("advisor", "advisor"),
    ("web search", "web_search"),
    ("search_result", "web_search"),
    ("encrypted_index", "web_search"),
];

/// Finds a server tool call or result that the API rejects: the two are in different messages, the id is not one of the
/// API's, or an active error blames them. Typical errors mention `server_tool_use.id`, "without a corresponding" or an
/// invalid `encrypted_content`. The fix removes both the call and the result.
pub const RULE: Rule = Rule::new(RuleName::ServerToolPair, &[Cause::ServerTool, Cause::UnansweredCall], |context| {
    let is_server = |shape: &Shape| {
        matches!(shape, Shape::Call { side: Side::Server, .. } | Shape::Result { side: Side::Server, .. })
    };
    if context.blocks_where(is_server).next().is_none() || !context.is_strict_about(Cause::ServerTool) {
        return Ok(Vec::new());
    }
    let Pairs { calls, orphans, surplus, .. } = Pairs::new(context, Side::Server);
    let id_of = |block: &Block| if let Shape::Result { id, .. } = *block.shape() { Some(id) } else { None };
    let split: HashSet<_> = orphans.iter().filter_map(id_of).collect();
    let errors = context.active_errors(Cause::ServerTool).chain(context.active_errors(Cause::UnansweredCall));
    let named: HashSet<_> = errors.flat_map(ApiError::ids).map(|word| Id::new(word.as_bytes())).collect();
    // An error about a result's contents names no id. So it blames every earlier pair, or every earlier pair of the
    // tool that it mentions.
    let names_no_id = |error: &&ApiError| !error.ids().any(|word| word.starts_with("srvtoolu_"));
    let content_error = context.active_errors(Cause::ServerTool).find(names_no_id);
    let blamed_tool = TOOLS_BY_PHRASE.iter().find(|(phrase, _)| content_error.is_some_and(|error| error.says(phrase)));

    let mut to_remove = [orphans, surplus].concat();
    for pair in calls {
        let (is_foreign, is_suspect) = context.read(pair.call, |block| {
            let [type_, id, name] =
                [Field::Type, Field::CallId, Field::Name].map(|member| (context.api.member)(block, member));
            (type_.is("server_tool_use") && !is_servers_id(id), blamed_tool.is_none_or(|(_, tool)| name.is(tool)))
        })?;
        let is_blamed = is_suspect && content_error.is_some_and(|error| pair.call.part < error.parts);
        let is_rejected =
            is_foreign || is_blamed || matches!(pair.call.shape(), Shape::Call { has_legal_id: false, .. });
        if is_rejected || (pair.result.is_none() && (split.contains(&pair.id) || named.contains(&pair.id))) {
            to_remove.extend([pair.call].into_iter().chain(pair.result));
        }
    }
    let fault = "the API cannot pair or read a server tool's call or result";
    Ok(to_remove
        .into_iter()
        .map(|block| Finding::removal(context, block, fault, Placeholder::removed(Subject::ServerCall)))
        .collect())
});

fn is_servers_id(id: Value) -> bool {
    id.text().is_some_and(|id| id.strip_prefix("srvtoolu_").is_some_and(|rest| !rest.is_empty() && !rest.contains('-')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_pair_is_removed_if_it_is_split_or_an_error_blames_it() {
        let [call, found] = web_search("srvtoolu_1", "https://a.example");
        let whole = [reply([call.clone(), found.clone(), text("a")]), user([text("q")])];
        assert_eq!(request(RuleName::ServerToolPair, &whole, None), whole);
        let error = Some("400 messages.0.content.1: Invalid `encrypted_content` in `search_result` block");
        assert_eq!(request(RuleName::ServerToolPair, &whole, error)[0], reply([text("a")]));
        let split = [reply([text("a"), call]), user([text("q")]), reply([found, text("b")])];
        let expected = [reply([text("a")]), user([text("q")]), reply([text("b")])];
        assert_eq!(request(RuleName::ServerToolPair, &split, None), expected);
    }
}
