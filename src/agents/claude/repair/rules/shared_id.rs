//! The rule for separate replies that share a message id. Claude Code sends all records with one id as one message.

use foldhash::HashSet;

use super::Claude;
use crate::agents::claude::regroup::split_rounds;
use crate::agents::claude::{RecordKind, Shape};
use crate::api_error::Cause;
use crate::rules::{Finding, Fix, OwnRule, RecordChange, RuleName, Site};

/// Finds a whole tool loop that is saved under one message id. The client sends its final answer first, then all its
/// calls and then all their results, and the API rejects the thinking of the later steps as modified. The fix gives
/// each step an id of its own.
pub const RULE: OwnRule<Claude> =
    OwnRule::new(RuleName::SharedMessageId, &[Cause::InvalidSignature], |claude, context| {
        let entries = &claude.outline.entries;
        let mut findings = Vec::new();
        let mut rounds = split_rounds(&claude.outline, &claude.thread.live).peekable();
        while let Some(round) = rounds.next() {
            let steps = steps_of(claude, round);
            let [earlier @ .., last] = &steps[..] else { continue };
            if earlier.is_empty() {
                continue;
            }
            // With a slow stream, a single reply has results between its blocks too. But such a reply has `tool_use` as
            // its stop reason, and another reply follows its results.
            let (id, stops_for_calls) = claude.read(context.draft, last[last.len() - 1], |record| {
                (record.reply_id.to_display_text(), record.body.get("stop_reason").is("tool_use"))
            })?;
            let has = |step: &[usize], is_wanted: fn(&Shape) -> bool| {
                step.iter().flat_map(|&record| &entries[record].slots).any(|slot| is_wanted(&slot.shape))
            };
            let ends_turn = !stops_for_calls
                && has(last, Shape::is_text)
                && !has(last, Shape::is_call)
                && !rounds.peek().is_some_and(|next| entries[next[0]].is_real_reply());
            let is_rejected = context.has_active_error(Cause::InvalidSignature)
                && steps[1..].iter().any(|step| has(step, Shape::is_thinking));
            if !ends_turn && !is_rejected {
                continue;
            }
            // The last step keeps the id, because newer clients send it to the API as `previous_message_id`.
            let mut fixes = Vec::new();
            for (step, number) in earlier.iter().zip(1..) {
                let change = RecordChange::MessageId(format!("{id}_{number}"));
                fixes.extend(step.iter().map(|&record| Fix::Record { record, change: change.clone() }));
            }
            let fault = "the steps of a tool loop share one message id, so they are sent out of order";
            findings.push(Finding::new(Site::Record(round[0]), fault, "gives each step its own id", fixes));
        }
        Ok(findings)
    });

/// Splits a reply's records into steps, in the order written. A step ends when every call so far has its result.
/// Returns no steps if no result was written before the reply's last block.
fn steps_of(claude: &Claude, round: &[usize]) -> Vec<Vec<usize>> {
    let entries = &claude.outline.entries;
    let mut steps: Vec<Vec<usize>> = Vec::new();
    let last_block = round.iter().filter(|&&record| entries[record].kind == RecordKind::Assistant).max();
    if !round.iter().any(|record| Some(record) < last_block && entries[*record].is_result()) {
        return steps;
    }
    let mut written = round.to_vec();
    written.sort_unstable();
    let mut unanswered = HashSet::default();
    let mut is_step_over = false;
    for record in written {
        let entry = &entries[record];
        if entry.kind == RecordKind::Assistant {
            match steps.last_mut() {
                Some(step) if !is_step_over => step.push(record),
                _ => steps.push(vec![record]),
            }
            unanswered.extend(entry.calls());
            is_step_over = false;
        }
        for call in entry.answers() {
            is_step_over |= unanswered.remove(&call) && unanswered.is_empty();
        }
    }
    steps
}
