//! The rule for tool call ids that the API rejects, and the renaming that other id rules share.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{BlockChange, Finding, Findings, Fix, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::conversation::{Block, Field, Id, Shape, Side};

/// The number of characters that a new id keeps from the old one. With its suffix, it then fits every API's limit.
const LONGEST_STEM: usize = 32;

/// Finds tool call ids that are too long or have invalid characters, which cause errors such as
/// `tool_use.id: String should match pattern`. The fix gives the call and its results a new id.
pub const ILLEGAL: Rule = Rule::new(RuleName::IllegalToolId, &[Cause::CallId], |context| {
    let is_illegal = |call: Block| matches!(call.shape(), Shape::Call { side: Side::Client, has_legal_id: false, .. });
    if !context.blocks.iter().copied().any(is_illegal) || !context.is_strict_about(Cause::CallId) {
        return Ok(Vec::new());
    }
    rename(context, "a tool call has an id that the API rejects", is_illegal)
});

/// Gives a new id to each call that `is_wanted` selects, and to its results. A store is repaired again at every load,
/// so a new id depends only on earlier blocks, and stays the same as the session grows.
pub fn rename(context: &RuleContext, fault: &str, is_wanted: impl Fn(Block) -> bool) -> Findings {
    let id_of = |block: &Block| match *block.shape() {
        Shape::Call { id, .. } | Shape::Result { id, .. } => Some(id),
        _ => None,
    };
    let mut taken: HashSet<Id> = context.blocks.iter().filter_map(id_of).collect();
    let mut findings: Vec<Finding> = Vec::new();
    let mut suffix = 1;
    let mut open: HashMap<Id, CallsWithSameId> = HashMap::default();
    for (message_index, message) in context.messages.iter().enumerate() {
        for &block in context.blocks_in(message) {
            match *block.shape() {
                Shape::Call { side: Side::Client, id, .. } => {
                    let mut renamed = None;
                    if is_wanted(block) {
                        let old = context.read_field(block, Field::CallId, |id| id.text_or_empty())?;
                        let name = fresh_id(&old, &mut suffix, &mut taken);
                        let change = BlockChange::CallId(name.clone());
                        let action = "gives the call and its result a new id";
                        findings.push(Finding::for_block(context, block, fault, action, change));
                        renamed = Some((findings.len() - 1, name));
                    }
                    open.entry(id).or_default().add(message_index, renamed);
                }
                Shape::Result { side: Side::Client, id, .. } => {
                    if let Some((finding, name)) = open.get_mut(&id).and_then(CallsWithSameId::match_result) {
                        findings[finding].fixes.push(Fix::for_block(block, BlockChange::CallId(name)));
                    }
                }
                _ => {}
            }
        }
    }
    Ok(findings)
}

/// A renamed call's index among the findings, and its new id. `None` for a call that keeps its id.
type Renamed = Option<(usize, String)>;

/// The calls that share an id, in the last message that used that id.
#[derive(Default)]
struct CallsWithSameId {
    message: usize,
    calls: VecDeque<Renamed>,
}

impl CallsWithSameId {
    fn add(&mut self, message: usize, call: Renamed) {
        if std::mem::replace(&mut self.message, message) != message {
            self.calls.clear();
        }
        self.calls.push_back(call);
    }

    /// Returns the call that the next result belongs to. A call can have several results, so the last call gets all the
    /// remaining ones.
    fn match_result(&mut self) -> Renamed {
        if self.calls.len() > 1 { self.calls.pop_front()? } else { self.calls.front()?.clone() }
    }
}

fn fresh_id(old: &str, suffix: &mut u64, taken: &mut HashSet<Id>) -> String {
    let stem: String =
        old.chars().take(LONGEST_STEM).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    loop {
        *suffix += 1;
        let name = format!("{stem}_{suffix}");
        if taken.insert(Id::new(name.as_bytes())) {
            return name;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn a_call_and_its_result_get_one_new_id() {
        let with_id = |id| [user([text("q")]), reply([call(id)]), user([result(id, "ok")])];
        assert_eq!(request(RuleName::IllegalToolId, &with_id("a:b"), None), with_id("a_b_2"));
    }
}
