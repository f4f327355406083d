//! Tool calls' ids that the API refuses.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::{BlockChange, Finding, Findings, Fix, Rule, RuleContext, RuleName};
use crate::api_error::Cause;
use crate::conversation::{Block, Id, Member, Shape, Side};

/// How much of the old id a new id keeps. With its suffix, the new id is then within every API's limit.
const LONGEST_STEM: usize = 32;

pub const ILLEGAL: Rule = Rule::new(RuleName::IllegalToolId, &[Cause::CallId], illegal);

fn illegal(context: &RuleContext) -> Findings {
    let is_illegal = |call: Block| matches!(call.shape(), Shape::Call { side: Side::Client, has_legal_id: false, .. });
    if !context.conversation.blocks.iter().copied().any(is_illegal) || !context.is_strict_about(Cause::CallId) {
        return Ok(Vec::new());
    }
    rename(context, "a tool call has an id that the API refuses", is_illegal)
}

/// Renames calls and their results. A new id depends only on earlier blocks, so it stays the same at every load of a
/// store, even as the session grows.
pub fn rename(context: &RuleContext, fault: &str, is_wanted: impl Fn(Block) -> bool) -> Findings {
    let conversation = context.conversation;
    let id_of = |block: &Block| match *block.shape() {
        Shape::Call { id, .. } | Shape::Result { id, .. } => Some(id),
        _ => None,
    };
    let mut taken: HashSet<Id> = conversation.blocks.iter().filter_map(id_of).collect();
    let (mut findings, mut suffix): (Vec<Finding>, _) = (Vec::new(), 1u64);
    let mut open: HashMap<Id, Namesakes> = HashMap::default();
    for (place, message) in conversation.messages.iter().enumerate() {
        for &block in conversation.blocks_in(message) {
            match *block.shape() {
                Shape::Call { side: Side::Client, id, .. } => {
                    let mut renamed = None;
                    if is_wanted(block) {
                        let old =
                            conversation.read_member(block, Member::CallId, |id| id.text().unwrap_or_default())?;
                        let name = fresh_id(&old, &mut suffix, &mut taken);
                        let change = BlockChange::CallId(name.clone());
                        findings.push(Finding::of_block(
                            conversation,
                            block,
                            fault,
                            "gives it and its result a new one",
                            change,
                        ));
                        renamed = Some((findings.len() - 1, name));
                    }
                    open.entry(id).or_default().add(place, renamed);
                }
                Shape::Result { side: Side::Client, id, .. } => {
                    if let Some((finding, name)) = open.get_mut(&id).and_then(Namesakes::answer) {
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
struct Namesakes {
    message: usize,
    calls: VecDeque<Renamed>,
}

impl Namesakes {
    fn add(&mut self, message: usize, call: Renamed) {
        if std::mem::replace(&mut self.message, message) != message {
            self.calls.clear();
        }
        self.calls.push_back(call);
    }

    /// The call that the next result answers. The last call gets all further results: a call can have several.
    fn answer(&mut self) -> Renamed {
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
