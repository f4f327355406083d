//! Calls and results that are malformed in themselves.

use foldhash::HashSet;

use crate::agents::claude::{Id, Shape, Side};
use crate::error::Result;
use crate::jsonl::{Kind, Parser, Value, quote};
use crate::repair::edit::Field;
use crate::repair::plan::{At, Plan};
use crate::repair::saved_error::{Cause, SavedError};

pub fn name(plan: &mut Plan) -> Result<()> {
    let limit = plan.limits.max_tool_name;
    let is_refused = |len: u16| len == 0 || u64::from(len) > limit;
    for at in plan
        .find_where(|shape| matches!(*shape, Shape::Call { side: Side::Client, name_len, .. } if is_refused(name_len)))
    {
        let old = plan.read_block(at, |call| call.get("name").filled_text())?;
        let name: String = old.as_deref().unwrap_or("unknown").chars().take(limit as usize).collect();
        plan.set(at, Field::Block("name"), quote(&name));
        if let Shape::Call { name_len, .. } = plan.shape_mut(at) {
            *name_len = name.chars().count() as u16;
        }
        let detail = if old.is_some() {
            format!("shortened a tool's name to {limit} characters")
        } else {
            "named a tool call that had no name".to_owned()
        };
        plan.report(at.record, detail);
    }
    Ok(())
}

pub fn input(plan: &mut Plan) -> Result<()> {
    for at in plan.find_where(|shape| matches!(shape, Shape::Call { has_legal_input: false, .. })) {
        let object = plan.read_block(at, |call| as_object(call.get("input")))?;
        plan.set(at, Field::Block("input"), object);
        if let Shape::Call { has_legal_input, .. } = plan.shape_mut(at) {
            *has_legal_input = true;
        }
        plan.report(at.record, "made a tool call's input an object");
    }
    Ok(())
}

/// The object that a string spells out; otherwise the value itself, under `raw`.
fn as_object(input: Value) -> String {
    let text = input.text().unwrap_or_default();
    match Parser::default().parse(text.as_bytes()) {
        Some(parsed) if parsed.kind() == Kind::Object => parsed.to_json(),
        _ if input.is_nullish() => "{}".to_owned(),
        _ => format!(r#"{{"raw":{}}}"#, input.to_json()),
    }
}

/// A failed call's result must hold text, and nothing but text.
pub fn error_result(plan: &mut Plan) -> Result<()> {
    for at in plan.find_where(|shape| matches!(shape, Shape::Result { side: Side::Client, is_error: true, .. })) {
        if let Shape::Result { is_empty: is_empty @ true, .. } = plan.shape_mut(at) {
            *is_empty = false;
            plan.set(at, Field::Block("content"), quote("[the tool failed without output]"));
            plan.report(at.record, "gave an empty error result a text");
        }
        let nested = plan.entry(at.record).slots[at.slot + 1..].iter().take_while(|slot| slot.is_nested).count();
        for at in (1..=nested).map(|offset| At { slot: at.slot + offset, ..at }) {
            match plan.shape(at) {
                Shape::Text { .. } | Shape::Malformed | Shape::Removed => {}
                Shape::Media(_) => plan.stub(at, "an error result may hold only text"),
                _ => {
                    plan.replace_with_text(at, "[block removed: an error result may hold only text]");
                    plan.report(at.record, "block replaced with a note: an error result may hold only text");
                }
            }
        }
    }
    Ok(())
}

pub fn stale_reference(plan: &mut Plan) -> Result<()> {
    let errors = plan.errors.iter().filter(|error| error.is_current && error.cause == Cause::ToolReference);
    let blamed: HashSet<_> = errors.flat_map(SavedError::quoted).map(|name| Id::new(name.as_bytes())).collect();
    if blamed.is_empty() {
        return Ok(());
    }
    for at in
        plan.find_where(|shape| matches!(shape, Shape::ToolReference { name: Some(name) } if blamed.contains(name)))
    {
        plan.replace_with_text(at, "[reference removed: the tool is no longer available]");
        plan.report(at.record, "removed a reference to a tool that is no longer available");
    }
    Ok(())
}
