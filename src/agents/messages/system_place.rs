//! A system message must follow a user's message, or a reply that ends in a server tool's result, and must be last or
//! come before a reply.

use super::request::{Outlined, Request, Role};
use crate::api_error::Cause;
use crate::conversation::{Shape, Side};
use crate::error::Error;
use crate::jsonl::Parser;
use crate::rules::{Finding, Findings, OwnRule, RecordChange, RuleContext, RuleName};

pub const RULE: OwnRule<Request> = OwnRule::new(RuleName::SystemPlace, &[Cause::SystemPlace], misplaced);

/// Each system message's index, and whether it stands where the API takes it. Several in a row count as one.
pub fn systems(messages: &[Outlined]) -> impl Iterator<Item = (usize, bool)> {
    let is_turn = |message: &&Outlined| matches!(message.role, Role::User | Role::Assistant);
    let ends_in_server_result = |reply: &Outlined| {
        reply
            .slots
            .iter()
            .rfind(|slot| !slot.is_nested)
            .is_some_and(|last| matches!(last.shape, Shape::Result { side: Side::Server, .. }))
    };
    (0..messages.len()).filter(|&index| messages[index].role == Role::System).map(move |index| {
        let (before, after) = (messages[..index].iter().rfind(is_turn), messages[index..].iter().find(is_turn));
        let may_follow = before.is_some_and(|before| before.role == Role::User || ends_in_server_result(before));
        (index, may_follow && after.is_none_or(|after| after.role == Role::Assistant))
    })
}

/// Gateways take a system message anywhere, so one is changed only after an error, or if a repair has displaced it. One
/// that holds more than text cannot become a user's.
fn misplaced(request: &Request, context: &RuleContext) -> Findings {
    let (is_refused, mut findings) = (context.conversation.has_active_error(Cause::SystemPlace), Vec::new());
    for (index, is_placed) in systems(&request.messages) {
        let message = &request.messages[index];
        let is_text = message.slots.iter().all(|slot| matches!(slot.shape, Shape::Text { .. }));
        if is_placed || !is_text || !(is_refused || request.placed_at_first.binary_search(&index).is_ok()) {
            continue;
        }
        let json = context.conversation.draft.read(message.extent, 0..message.extent.len)?;
        let span = Parser::default().parse(&json).ok_or(Error::FileChanged)?.get("role").span();
        let change = RecordChange::Rewrite { span, with: r#""user""#.into() };
        let fault = "a system message stands where the API takes none";
        findings.push(Finding::of_record(index, fault, "makes it a user's message", change));
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn it_waits_for_an_error_unless_a_repair_has_displaced_it() {
        let with_role = |role| json!({"role": role, "content": "be brief"});
        let given = [with_role("system"), user([text("q")])];
        assert_eq!(request(RuleName::SystemPlace, &given, None), given);
        let error = Some("400 role 'system' must follow a 'user' message");
        assert_eq!(request(RuleName::SystemPlace, &given, error)[0], with_role("user"));

        let [call, found] = web_search("foreign", "https://a.example");
        let given = [user([text("q")]), reply([text("a"), call, found]), with_role("system")];
        let repaired = request_with(&[RuleName::ServerToolPair, RuleName::SystemPlace], &given, None);
        assert_eq!(repaired[1..], [reply([text("a")]), with_role("user")]);
    }
}
