//! The rule for tool calls that reuse the id of an earlier call.

use foldhash::HashSet;

use super::pairing::PAIRING;
use crate::api_error::Cause;
use crate::placeholder::{Placeholder, Subject};
use crate::rules::{Finding, Rule, RuleName, ids};

/// Finds a tool call with the same id as an earlier one, which the API rejects with "ids must be unique". The fix
/// renames the later call and its result. If the call was just written twice and has no result, the fix removes it.
pub const RULE: Rule = Rule::new(RuleName::DuplicateToolId, PAIRING, |context| {
    let calls = &context.pairs().calls;
    let mut seen = HashSet::with_capacity_and_hasher(calls.len(), foldhash::fast::RandomState::default());
    let repeats: Vec<_> = calls.iter().filter(|pair| !seen.insert(pair.id)).collect();
    // Some providers number each reply's calls from 0, and accept the repeated ids.
    if repeats.is_empty() || !context.is_strict_about(Cause::CallId) {
        return Ok(Vec::new());
    }
    let mut removals = Vec::new();
    for twin in repeats.iter().filter(|pair| pair.is_twin && pair.result.is_none()) {
        let placeholder = Placeholder::removed(Subject::RepeatedCall);
        removals.push(Finding::removal(context, twin.call, "a tool call is written twice", placeholder));
    }
    if !removals.is_empty() {
        return Ok(removals);
    }
    let places: HashSet<_> = repeats.iter().map(|pair| (pair.call.part, pair.call.index)).collect();
    ids::rename(context, "a tool call has an earlier call's id", |call| places.contains(&(call.part, call.index)))
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn the_later_call_is_renamed_with_its_result() {
        let with_id = |id| [reply([call("a")]), user([result("a", "1")]), reply([call(id)]), user([result(id, "2")])];
        assert_eq!(request(RuleName::DuplicateToolId, &with_id("a"), None), with_id("a_2"));
    }

    #[test]
    fn an_unanswered_twin_is_removed() {
        let given = [reply([call("a"), call("a")]), user([result("a", "1")])];
        assert_eq!(request(RuleName::DuplicateToolId, &given, None)[0], reply([call("a")]));
    }
}
