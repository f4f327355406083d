//! Rules about item ids. The API uses them to tie a reasoning item to the message or call that was generated with it.

use super::{Codex, items};
use crate::agents::codex::repair::item::{ItemId, ItemOutline, ItemRole};
use crate::api_error::{ApiError, Cause};
use crate::error::Result;
use crate::rules::{Finding, OwnRule, PartChange, RuleContext, RuleName};

/// Finds a reasoning item and the item generated with it, where one of the two is missing. After the error `without its
/// required following item`, the fix removes the lone reasoning. After `without its required 'reasoning' item`, it
/// removes the lone item's id.
///
/// The file does not show which items were generated together, so the rule runs only after one of those errors.
pub const PARTED: OwnRule<Codex> =
    OwnRule::new(RuleName::ThinkingParted, &[Cause::PartedThinking], |codex, context| {
        let Some(error) = context.unfixed_error(Cause::PartedThinking) else { return Ok(Vec::new()) };
        let sent: Vec<_> = items(codex).take(error.parts).collect();
        if error.says("following item") {
            let is_followed = |part: usize| {
                sent.get(part + 1).is_some_and(|(_, next)| next.role.is_from_model() && next.id != ItemId::None)
            };
            let mut alone = Vec::new();
            for &(part, item) in
                sent.iter().rev().filter(|(_, item)| item.role == ItemRole::Reasoning && item.id != ItemId::None)
            {
                if !is_followed(part) || alone.last() == Some(&(part + 1)) || is_named(context, part, item, error)? {
                    alone.push(part);
                }
            }
            let fault = "the item that must follow a reasoning item is missing";
            let remove = |part| Finding::for_part(context, part, fault, "removes the reasoning", PartChange::Remove);
            return Ok(alone.into_iter().map(remove).collect());
        }
        let mut findings = Vec::new();
        let mut has_reasoning = false;
        for &(part, item) in &sent {
            has_reasoning = item.role.is_from_model()
                && (has_reasoning || (item.role == ItemRole::Reasoning && item.id != ItemId::None));
            let needs_reasoning = matches!(item.role, ItemRole::Assistant | ItemRole::Call) && item.id != ItemId::None;
            if needs_reasoning && (!has_reasoning || is_named(context, part, item, error)?) {
                findings.push(remove_id(context, part, "the reasoning that must precede an item is missing"));
            }
        }
        Ok(findings)
    });

/// Returns whether the error message contains the item's id.
fn is_named(context: &RuleContext, part: usize, item: &ItemOutline, error: &ApiError) -> Result<bool> {
    let id = context.read_span(&context.parts[part], item.span.clone(), |item| item.get("id").text())?;
    Ok(id.is_some_and(|id| error.ids().any(|word| word == id)))
}

fn remove_id(context: &RuleContext, part: usize, fault: &str) -> Finding {
    Finding::for_part(context, part, fault, "removes the item's id", PartChange::Forget(vec!["id".to_owned()]))
}

/// Finds item ids that have the wrong prefix, are too long or contain illegal characters, as a relay may write them,
/// and any id that an active error names. The API rejects them with `Expected an ID that begins with` or `id': string
/// too long`. The fix removes the id. With a provider other than OpenAI, the rule runs only after an error.
pub const ILLEGAL: OwnRule<Codex> = OwnRule::new(RuleName::ItemId, &[Cause::ItemId], |codex, context| {
    let error = context.unfixed_error(Cause::ItemId);
    let mut findings = Vec::new();
    if !context.is_strict_about(Cause::ItemId) {
        return Ok(findings);
    }
    for (part, item) in items(codex) {
        let is_rejected = match (item.id, error) {
            (ItemId::Illegal, _) => true,
            (ItemId::Legal, Some(error)) => is_named(context, part, item, error)?,
            (ItemId::Legal | ItemId::None, _) => false,
        };
        if is_rejected {
            findings.push(remove_id(context, part, "an item has an id that the API rejects"));
        }
    }
    Ok(findings)
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn reasoning_without_a_following_item_is_removed_after_an_error() {
        let records = [item(&json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAAAA"})), said("q")];
        assert_eq!(rollout(RuleName::ThinkingParted, &records, None).len(), 2);
        let error = Some("Item 'rs_1' was provided without its required following item.");
        assert_eq!(rollout(RuleName::ThinkingParted, &records, error), [said("q")["payload"].clone()]);
    }

    #[test]
    fn only_an_id_with_the_wrong_prefix_is_removed() {
        let [wrong, right] = ["item_1", "msg_1"].map(|id| with(said("q")["payload"].clone(), "id", id));
        assert_eq!(
            rollout(RuleName::ItemId, &[item(&wrong), item(&right)], None),
            [said("q")["payload"].clone(), right]
        );
    }
}
