//! Rules about content that the server has encrypted, or that is wrongly labelled as encrypted.

use super::{Codex, flawed, items};
use crate::agents::codex::repair::item::{Flaw, ItemRole, plain_text_in};
use crate::api_error::Cause;
use crate::jsonl::Value;
use crate::rules::{BlockChange, Finding, OwnRule, RecordChange, RuleName};

/// Finds an encrypted summary that the API has rejected with `could not be verified` or `invalid_encrypted_content`.
/// The fix removes that summary and all earlier encrypted ones, so Codex sends the summarised turns again. Because that
/// is a large change, the rule applies only if the error identifies the summary or nothing else could have caused it.
pub const COMPACTION_REFUSED: OwnRule<Codex> =
    OwnRule::new(RuleName::CompactionRefused, &[Cause::InvalidSignature], |codex, context| {
        let Some(error) = context.unfixed_error(Cause::InvalidSignature) else { return Ok(Vec::new()) };
        let sent = || items(codex).take(error.parts);
        let Some((part, summary)) = sent().find(|(_, item)| item.role == ItemRole::Compaction) else {
            return Ok(Vec::new());
        };
        let is_named = context.read_span(&context.parts[part], summary.span.clone(), |summary| {
            let [id, encrypted] = summary.pick(["id", "encrypted_content"]).map(Value::text_or_empty);
            // For an item without an id, the error quotes the start and the end of its encrypted content.
            let end = encrypted.get(encrypted.len().saturating_sub(4)..).filter(|end| !end.is_empty());
            error.ids().any(|word| !id.is_empty() && word == id)
                || end.is_some_and(|end| error.says(&format!("...{end}")))
        })?;
        let names_an_item = error.says("for item") || error.says("...");
        let has_other_cause = names_an_item || sent().any(|(_, item)| item.role == ItemRole::Reasoning);
        if !is_named && has_other_cause {
            return Ok(Vec::new());
        }
        let fault = "the API has rejected an encrypted summary";
        let action = "removes it, so the turns that it summarised are sent again";
        let summaries = context.encrypted_summaries.iter();
        Ok(summaries.map(|&record| Finding::for_record(record, fault, action, RecordChange::Remove)).collect())
    });

/// Finds plain text in a part that is labelled `encrypted_content`, which the API rejects with `could not be decrypted
/// or decoded`. The fix labels the part as text. With a provider other than OpenAI, the rule runs only after that
/// error.
pub const UNENCRYPTED: OwnRule<Codex> =
    OwnRule::new(RuleName::UnencryptedPart, &[Cause::Unencrypted], |codex, context| {
        let mut findings = Vec::new();
        if !context.is_strict_about(Cause::Unencrypted) {
            return Ok(findings);
        }
        for &block in flawed(codex, Flaw::Unencrypted).flat_map(|part| context.blocks_of(part)) {
            if let Some(text) = context.read(block, |value| plain_text_in(value)?.text())? {
                let fault = "plain text is labelled as encrypted";
                findings.push(Finding::for_block(
                    context,
                    block,
                    fault,
                    "labels it as text",
                    BlockChange::ToText(text),
                ));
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
    fn a_summary_is_removed_only_if_the_error_names_it() {
        let history = json!([{"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAAA"}]);
        let records = [said("q"), json!({"type": "compacted", "payload": {"replacement_history": history}})];
        for (id, left) in [("cmp_1", 1), ("rs_2", 2)] {
            let error = format!("The encrypted content for item {id} could not be verified.");
            assert_eq!(rollout(RuleName::CompactionRefused, &records, Some(&error)).len(), left);
        }
    }

    #[test]
    fn plain_text_is_labelled_as_text() {
        let content = json!([{"type": "encrypted_content", "encrypted_content": "Done."}]);
        let repaired =
            rollout(RuleName::UnencryptedPart, &[item(&json!({"type": "agent_message", "content": content}))], None);
        assert_eq!(repaired[0]["content"], json!([{"type": "input_text", "text": "Done."}]));
    }
}
