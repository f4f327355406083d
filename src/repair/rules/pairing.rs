//! Calls and results that do not pair up one to one.

use foldhash::HashSet;

use crate::agents::claude::{Id, RecordKind, Shape, Side, Slot};
use crate::error::Result;
use crate::jsonl::quote;
use crate::repair::edit::Field;
use crate::repair::plan::Plan;
use crate::repair::saved_error::Cause;
use crate::repair::turns::{Call, Pairs};

pub fn orphan_result(plan: &mut Plan) -> Result<()> {
    for at in Pairs::new(plan, Side::Client).orphans {
        plan.remove_block(at, "[tool result removed: its call is missing]");
        plan.report(at.record, "removed a tool result whose call is not in the message before it");
    }
    Ok(())
}

pub fn duplicate_result(plan: &mut Plan) -> Result<()> {
    for at in Pairs::new(plan, Side::Client).surplus {
        plan.remove_block(at, "[repeated tool result removed]");
        plan.report(at.record, "removed a second result for one tool call");
    }
    Ok(())
}

/// The calls that current errors say are unanswered.
pub fn blamed_ids(plan: &Plan) -> HashSet<Id> {
    let errors = plan.errors.iter().filter(|error| error.is_current && error.cause == Cause::UnansweredCall);
    errors.flat_map(|error| error.words().map(|word| Id::new(word.as_bytes()))).collect()
}

/// Clients answer such calls themselves, so this steps in only where that has failed. The call stays where it can:
/// taking it out of a reply would invalidate the thinking beside it.
pub fn unanswered_call(plan: &mut Plan) -> Result<()> {
    let blamed = blamed_ids(plan);
    if blamed.is_empty() {
        return Ok(());
    }
    let is_blamed = |call: &Call| call.result.is_none() && !call.is_twin && blamed.contains(&call.id);
    for Call { at, id, next_prompt, .. } in Pairs::new(plan, Side::Client).calls.into_iter().filter(is_blamed) {
        let Some(prompt) = next_prompt.filter(|&prompt| !plan.entry(prompt).slots.is_empty()) else {
            plan.remove_block(at, "[interrupted tool call removed]");
            plan.report(at.record, "removed a tool call that has no result");
            continue;
        };
        let id_json = plan.read_block(at, |call| call.get("id").to_json())?;
        let slot = plan.entry(prompt).slots.len();
        let edit = plan.edits.record(prompt);
        edit.alters_request = true;
        edit.answers.insert(slot, id_json);
        let shape = Shape::Result { side: Side::Client, id, is_error: true, is_empty: false };
        plan.outline.entries[prompt].slots.push(Slot::added(shape));
        plan.report(at.record, "answered a tool call that had no result with an error");
    }
    Ok(())
}

/// The API looks for results only at the start of a message. Old clients send a record's blocks as they stand.
pub fn result_order(plan: &mut Plan) -> Result<()> {
    let Some(error) = plan.errors.iter().rfind(|error| error.is_current && error.cause == Cause::UnansweredCall) else {
        return Ok(());
    };
    let has_late_result = |&record: &usize| {
        let entry = plan.entry(record);
        let own = |slot: &&Slot| !slot.is_nested && !slot.is_added() && !matches!(slot.shape, Shape::Removed);
        let is_result = |slot: &Slot| matches!(slot.shape, Shape::Result { side: Side::Client, .. });
        entry.kind == RecordKind::User
            && entry.slots.iter().filter(own).skip_while(|slot| is_result(slot)).any(is_result)
            && !plan.edits.records.get(&record).is_some_and(|edit| edit.hoists_results)
    };
    for record in plan.before(error).iter().copied().filter(has_late_result).collect::<Vec<_>>() {
        let edit = plan.edits.record(record);
        (edit.hoists_results, edit.alters_request) = (true, true);
        plan.report(record, "moved a tool result to the start of its message");
    }
    Ok(())
}

pub fn duplicate_id(plan: &mut Plan) -> Result<()> {
    let mut seen = HashSet::default();
    let mut repeats = Pairs::new(plan, Side::Client).calls;
    repeats.retain(|call| !seen.insert(call.id));
    for call in repeats.extract_if(.., |call| call.is_twin && call.result.is_none()).collect::<Vec<_>>() {
        plan.remove_block(call.at, "[repeated tool call removed]");
        plan.report(call.at.record, "removed a tool call that was written twice");
    }
    rename(plan, &repeats, "gave a tool call a new id: an earlier call has the same one")
}

pub fn illegal_id(plan: &mut Plan) -> Result<()> {
    let is_illegal = |shape: &Shape| matches!(shape, Shape::Call { side: Side::Client, has_legal_id: false, .. });
    if !plan.blocks_of(&plan.order).any(|(_, shape)| is_illegal(shape)) {
        return Ok(());
    }
    let mut calls = Pairs::new(plan, Side::Client).calls;
    calls.retain(|call| is_illegal(plan.shape(call.at)));
    rename(plan, &calls, "gave a tool call a new id: the old one has characters that the API refuses")
}

/// Renames both halves. The new id depends on nothing but the old one and the record, so it is the same every time.
fn rename(plan: &mut Plan, calls: &[Call], detail: &str) -> Result<()> {
    if calls.is_empty() {
        return Ok(());
    }
    let entries = plan.outline.entries.iter();
    let mut taken: HashSet<Id> = entries.flat_map(|entry| entry.calls().chain(entry.answers())).collect();
    for call in calls {
        let old = plan.read_block(call.at, |call| call.get("id").text().unwrap_or_default())?;
        let stem: String = old.chars().take(48).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let mut name = format!("{stem}_{}_{}", plan.entry(call.at.record).line, call.at.slot);
        while !taken.insert(Id::new(name.as_bytes())) {
            name.push('_');
        }
        let halves = [(Some(call.at), "id"), (call.result, "tool_use_id")];
        for (at, key) in halves.into_iter().filter_map(|(at, key)| Some((at?, key))) {
            plan.set(at, Field::Block(key), quote(&name));
            match plan.shape_mut(at) {
                Shape::Call { id, has_legal_id, .. } => (*id, *has_legal_id) = (Id::new(name.as_bytes()), true),
                Shape::Result { id, .. } => *id = Id::new(name.as_bytes()),
                _ => {}
            }
        }
        plan.report(call.at.record, detail);
    }
    Ok(())
}
