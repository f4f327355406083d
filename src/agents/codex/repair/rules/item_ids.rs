//! Items' ids, by which the API ties reasoning to the item that came with it.

use super::{Codex, items};
use crate::agents::codex::repair::item::{Item, ItemId, Role};
use crate::api_error::{ApiError, Cause};
use crate::error::Result;
use crate::rules::{Finding, Findings, OwnRule, PartChange, RuleContext, RuleName};

pub const PARTED: OwnRule<Codex> = OwnRule::new(RuleName::ThinkingParted, &[Cause::PartedThinking], parted_reasoning);

/// Whether reasoning and the item after it came together does not show in the file, so this waits for the error.
fn parted_reasoning(codex: &Codex, context: &RuleContext) -> Findings {
    let Some(error) = context.conversation.unfixed_error(Cause::PartedThinking) else { return Ok(Vec::new()) };
    let sent: Vec<_> = items(codex).take(error.parts).collect();
    if error.says("following item") {
        let is_followed = |part: usize| {
            sent.get(part + 1).is_some_and(|(_, next)| next.role.is_the_models() && next.id != ItemId::None)
        };
        let mut alone = Vec::new();
        for &(part, item) in
            sent.iter().rev().filter(|(_, item)| item.role == Role::Reasoning && item.id != ItemId::None)
        {
            if !is_followed(part) || alone.last() == Some(&(part + 1)) || is_named(context, part, item, error)? {
                alone.push(part);
            }
        }
        let remove = |part| {
            Finding::of_part(
                context.conversation,
                part,
                "reasoning lacks the item that came with it",
                "removes it",
                PartChange::Remove,
            )
        };
        return Ok(alone.into_iter().map(remove).collect());
    }
    let (mut findings, mut has_reasoning) = (Vec::new(), false);
    for &(part, item) in &sent {
        has_reasoning =
            item.role.is_the_models() && (has_reasoning || (item.role == Role::Reasoning && item.id != ItemId::None));
        let could_be_parted = matches!(item.role, Role::Assistant | Role::Call) && item.id != ItemId::None;
        if could_be_parted && (!has_reasoning || is_named(context, part, item, error)?) {
            findings.push(forget_id(context, part, "an item lacks the reasoning that came with it"));
        }
    }
    Ok(findings)
}

fn is_named(context: &RuleContext, part: usize, item: &Item, error: &ApiError) -> Result<bool> {
    let id = context
        .conversation
        .read_span(&context.conversation.parts[part], item.span.clone(), |item| item.get("id").text())?;
    Ok(id.is_some_and(|id| error.ids().any(|word| word == id)))
}

fn forget_id(context: &RuleContext, part: usize, fault: &str) -> Finding {
    Finding::of_part(
        context.conversation,
        part,
        fault,
        "removes the item's id",
        PartChange::Forget(vec!["id".to_owned()]),
    )
}

pub const ILLEGAL: OwnRule<Codex> = OwnRule::new(RuleName::ItemId, &[Cause::ItemId], illegal_item_id);

fn illegal_item_id(codex: &Codex, context: &RuleContext) -> Findings {
    let (error, mut findings) = (context.conversation.unfixed_error(Cause::ItemId), Vec::new());
    if !context.is_strict_about(Cause::ItemId) {
        return Ok(findings);
    }
    for (part, item) in items(codex) {
        let is_refused = match (item.id, error) {
            (ItemId::Illegal, _) => true,
            (ItemId::Legal, Some(error)) => is_named(context, part, item, error)?,
            (ItemId::Legal | ItemId::None, _) => false,
        };
        if is_refused {
            findings.push(forget_id(context, part, "an item has an id that the API refuses"));
        }
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn reasoning_that_nothing_follows_goes_after_an_error() {
        let records = [item(&json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAAAA"})), said("q")];
        assert_eq!(rollout(RuleName::ThinkingParted, &records, None).len(), 2);
        let error = Some("Item 'rs_1' was provided without its required following item.");
        assert_eq!(rollout(RuleName::ThinkingParted, &records, error), [said("q")["payload"].clone()]);
    }

    #[test]
    fn only_an_id_with_the_wrong_prefix_goes() {
        let [wrong, right] = ["item_1", "msg_1"].map(|id| with(said("q")["payload"].clone(), "id", id));
        assert_eq!(
            rollout(RuleName::ItemId, &[item(&wrong), item(&right)], None),
            [said("q")["payload"].clone(), right]
        );
    }
}
