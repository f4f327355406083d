//! Claude Code sends all records that share a message id as one message.

use foldhash::HashSet;

use super::Claude;
use crate::agents::claude::regroup::continues;
use crate::agents::claude::{RecordKind, Shape};
use crate::api_error::Cause;
use crate::rules::{Finding, Findings, Fix, OwnRule, RecordChange, RuleContext, RuleName, Site};

/// Finds a whole tool loop that is saved under one message id. The client sends its final answer first, then all its
/// calls and then all their results, and the API rejects the thinking of the later steps as modified. The fix gives each
/// step an id of its own.
pub const RULE: OwnRule<Claude> = OwnRule::new(RuleName::SharedMessageId, &[Cause::InvalidSignature], shared_id);

fn shared_id(claude: &Claude, context: &RuleContext) -> Findings {
    let entries = &claude.outline.entries;
    let mut findings = Vec::new();
    let mut rest = &claude.thread.live[..];
    while let [first, later @ ..] = rest {
        let len = 1 + later.iter().take_while(|&&next| continues(&entries[*first], &entries[next])).count();
        let round;
        (round, rest) = rest.split_at(len);
        let steps = steps_of(claude, round);
        let [earlier @ .., last] = &steps[..] else { continue };
        if earlier.is_empty() {
            continue;
        }
        // With a slow stream, one reply has results between its blocks too. But such a reply stops for its calls, and the
        // next reply answers their results.
        let (id, stops_for_calls) = claude.read(context.conversation.draft, last[last.len() - 1], |record| {
            (record.reply_id.to_words(), record.body.get("stop_reason").is("tool_use"))
        })?;
        let has = |step: &[usize], is_wanted: fn(&Shape) -> bool| {
            step.iter().flat_map(|&record| &entries[record].slots).any(|slot| is_wanted(&slot.shape))
        };
        let ends_turn = !stops_for_calls
            && has(last, |shape| matches!(shape, Shape::Text { .. }))
            && !has(last, |shape| matches!(shape, Shape::Call { .. }))
            && !rest.first().is_some_and(|&next| entries[next].is_real_reply());
        let is_rejected = context.conversation.has_active_error(Cause::InvalidSignature)
            && steps[1..].iter().any(|step| has(step, |shape| matches!(shape, Shape::Thinking { .. })));
        if !ends_turn && !is_rejected {
            continue;
        }
        // The last step keeps the id, because newer clients send it to the API as the previous message's.
        let mut fixes = Vec::new();
        for (step, number) in earlier.iter().zip(1..) {
            let change = RecordChange::MessageId(format!("{id}_{number}"));
            fixes.extend(step.iter().map(|&record| Fix::Record { record, change: change.clone() }));
        }
        let fault = "the steps of a tool loop share one message id, so they are sent out of order";
        findings.push(Finding::new(Site::Record(*first), fault, "gives each step its own id", fixes));
    }
    Ok(findings)
}

/// The reply's records as they were written, split wherever every call so far has had its result.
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
            match steps.last_mut().filter(|_| !is_step_over) {
                Some(step) => step.push(record),
                None => steps.push(vec![record]),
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
