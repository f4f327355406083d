//! Text that is missing, empty, blank or not Unicode.

use crate::agents::claude::{Fill, Form, RecordKind, Shape};
use crate::error::Result;
use crate::jsonl::{self, Kind, Value};
use crate::repair::edit::Change;
use crate::repair::plan::{At, Plan};

const NO_CONTENT: &str = "[no content]";

pub fn is_cached_blank(shape: &Shape) -> bool {
    matches!(shape, Shape::Text { fill: Fill::Empty | Fill::Blank, is_cached: true })
}

pub fn cache_control(plan: &mut Plan) -> Result<()> {
    for at in plan.find_where(is_cached_blank) {
        plan.change(at, Change::Unset("cache_control"));
        if let Shape::Text { is_cached, .. } = plan.shape_mut(at) {
            *is_cached = false;
        }
        plan.counts.cache_stripped += 1;
        plan.report(at.record, "took cache_control off blank text");
    }
    Ok(())
}

/// Whatever words a misshapen value holds.
fn words_in(value: Value) -> Option<String> {
    let is_void = value.is_nullish()
        || (value.kind() != Kind::Number && value.items().next().is_none() && value.members().next().is_none());
    let words =
        value.text().or_else(|| value.get("text").text()).or_else(|| (!is_void).then(|| value.to_compact_json()));
    words.filter(|words| !jsonl::is_blank(words))
}

pub fn missing_content(plan: &mut Plan) -> Result<()> {
    let is_hollow = |&record: &usize| {
        let entry = plan.entry(record);
        matches!(entry.kind, RecordKind::User | RecordKind::Assistant) && entry.slots.is_empty()
    };
    for record in plan.order.iter().copied().filter(is_hollow).collect::<Vec<_>>() {
        let words = plan.read_record(record, |record| {
            words_in(if record.body.kind() == Kind::String { record.body } else { record.content })
        })?;
        if words.is_none() && plan.reply_goes_on(record) && plan.can_remove(record) {
            plan.remove_record(record);
            plan.report(record, "removed a part of a reply that has no content");
        } else {
            plan.fill(record, words.as_deref().unwrap_or(NO_CONTENT));
            plan.report(record, "gave a message that had no usable content a text");
        }
    }
    for at in plan.find_where(|shape| matches!(shape, Shape::Malformed)) {
        match plan.read_block(at, words_in)? {
            Some(words) => plan.replace_with_text(at, &words),
            None => plan.remove_block(at, NO_CONTENT),
        }
        plan.report(at.record, "mended a content block that has no type");
    }
    Ok(())
}

pub fn empty(plan: &mut Plan) -> Result<()> {
    let is_empty = |shape: &Shape| matches!(shape, Shape::Text { fill: Fill::Empty | Fill::Absent, .. });
    let mut blocks = plan.find_where(is_empty);
    // A queued string is wrapped in a reminder before it is sent.
    blocks.retain(|at| plan.entry(at.record).kind != RecordKind::Queued || plan.entry(at.record).form != Form::Text);
    if blocks.is_empty() {
        return Ok(());
    }
    // In a reply with thinking, the API notices a block that is no longer there.
    let has_thinking = |turn: &[usize]| plan.blocks_of(turn).any(|(_, shape)| matches!(shape, Shape::Thinking { .. }));
    let signed: foldhash::HashSet<usize> =
        plan.turns().filter(|(_, turn)| has_thinking(turn)).flat_map(|(_, turn)| turn).copied().collect();
    for at in blocks {
        if signed.contains(&at.record) {
            plan.replace_with_text(at, "...");
            plan.report(at.record, "filled an empty text block beside thinking with an ellipsis");
        } else {
            plan.remove_block(at, NO_CONTENT);
            plan.report(at.record, "removed an empty text block");
        }
    }
    Ok(())
}

/// Whitespace beside anything else is accepted.
pub fn blank_message(plan: &mut Plan) -> Result<()> {
    let is_blank = |shape: &Shape| matches!(shape, Shape::Text { fill: Fill::Blank, .. });
    let first_if_all_blank = |records: &[usize]| -> Option<At> {
        let mut blocks = plan.blocks_of(records).filter(|(_, shape)| !matches!(shape, Shape::Removed));
        let (first, _) = blocks.next().filter(|(_, shape)| is_blank(shape))?;
        (blocks.all(|(_, shape)| is_blank(shape)) && plan.entry(first.record).kind != RecordKind::Queued)
            .then_some(first)
    };
    // Clients differ in which user records they merge, so each must stand on its own.
    let messages = plan.turns().flat_map(|(is_assistant, turn)| turn.chunks(if is_assistant { turn.len() } else { 1 }));
    for at in messages.filter_map(first_if_all_blank).collect::<Vec<_>>() {
        plan.replace_with_text(at, NO_CONTENT);
        plan.report(at.record, "gave a message that was only whitespace a text");
    }
    Ok(())
}

pub fn lone_surrogate(plan: &mut Plan) -> Result<()> {
    let is_affected = |&record: &usize| {
        let entry = plan.entry(record);
        entry.has_lone_surrogate && (entry.kind.is_conversation() || entry.kind == RecordKind::Aside)
    };
    for record in plan.order.iter().chain(&plan.copies).copied().filter(is_affected).collect::<Vec<_>>() {
        plan.outline.entries[record].has_lone_surrogate = false;
        let edit = plan.edits.record(record);
        (edit.mends_surrogates, edit.alters_request) = (true, true);
        plan.report(record, "replaced half of a character, left by a cut through an emoji, with U+FFFD");
    }
    Ok(())
}
