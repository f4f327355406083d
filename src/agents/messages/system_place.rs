//! The rule for the position of a system message. The API requires it to follow a user message, or a reply that ends in
//! a server tool's result. It must also be the last message or come right before a reply.

use super::request::{MessageOutline, MessageRole, Request};
use crate::api_error::Cause;
use crate::conversation::{Shape, Side};
use crate::rules::{Finding, OwnRule, RecordChange, RuleName};

/// Finds a system message in an invalid position, which the API rejects with an error such as "role 'system' must
/// follow a 'user' message". The fix changes its role to `user`, which is possible only if it holds nothing but text.
///
/// Gateways accept a system message anywhere, so the rule fires only after that error, or if the repair itself made the
/// position invalid.
pub const RULE: OwnRule<Request> = OwnRule::new(RuleName::SystemPlace, &[Cause::SystemPlace], |request, context| {
    let is_rejected = context.has_active_error(Cause::SystemPlace);
    let mut findings = Vec::new();
    for (index, is_placed) in systems(&request.messages) {
        let message = &request.messages[index];
        let is_text = message.slots.iter().all(|slot| slot.shape.is_text());
        if is_placed || !is_text || !(is_rejected || request.initially_valid.binary_search(&index).is_ok()) {
            continue;
        }
        let span = context.draft.parse_record(message.extent, |message| message.get("role").span())?;
        let change = RecordChange::Rewrite { span, with: r#""user""#.into() };
        let fault = "a system message is in a position that the API rejects";
        findings.push(Finding::for_record(index, fault, "makes it a user message", change));
    }
    Ok(findings)
});

/// Returns each system message's index, and whether its position is valid. Several in a row count as one.
pub fn systems(messages: &[MessageOutline]) -> impl Iterator<Item = (usize, bool)> {
    let is_turn = |message: &&MessageOutline| matches!(message.role, MessageRole::User | MessageRole::Assistant);
    let ends_in_server_result = |reply: &MessageOutline| {
        reply
            .slots
            .iter()
            .rfind(|slot| !slot.is_nested)
            .is_some_and(|last| matches!(last.shape, Shape::Result { side: Side::Server, .. }))
    };
    (0..messages.len()).filter(|&index| messages[index].role == MessageRole::System).map(move |index| {
        let before = messages[..index].iter().rfind(is_turn);
        let after = messages[index..].iter().find(is_turn);
        let may_follow = before.is_some_and(|before| before.role == MessageRole::User || ends_in_server_result(before));
        (index, may_follow && after.is_none_or(|after| after.role == MessageRole::Assistant))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_system_message_changes_only_after_an_error_or_if_a_repair_displaced_it() {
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
