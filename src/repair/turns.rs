//! The live thread as the API sees it: alternating messages, and the calls and results that must pair up in them.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::plan::{At, Plan};
use crate::agents::claude::{Id, RecordKind, Shape, Side};

impl Plan<'_> {
    /// Runs of records that are sent as one message, the assistant's or the user's.
    pub fn turns(&self) -> impl Iterator<Item = (bool, &[usize])> {
        let role = |&record: &usize| {
            let kind = self.entry(record).kind;
            kind.is_conversation().then_some(kind == RecordKind::Assistant)
        };
        let mut rest = &self.order[..];
        std::iter::from_fn(move || {
            let is_assistant = rest.iter().find_map(role)?;
            let (turn, after) =
                rest.split_at(rest.iter().take_while(|record| role(record) != Some(!is_assistant)).count());
            rest = after;
            Some((is_assistant, turn))
        })
    }
}

pub struct Call {
    pub at: At,
    pub id: Id,
    pub result: Option<At>,
    /// An earlier call of the same message has this id.
    pub is_twin: bool,
    /// The first `user` record of the next message.
    pub next_prompt: Option<usize>,
}

#[derive(Default)]
pub struct Pairs {
    pub calls: Vec<Call>,
    /// Results whose call is not where the API looks for it.
    pub orphans: Vec<At>,
    /// Results for a call that has one already.
    pub surplus: Vec<At>,
}

impl Pairs {
    /// A client's call is answered in the next message, a server's in the same one.
    pub fn new(plan: &Plan, wanted: Side) -> Self {
        let mut pairs = Self::default();
        // The calls of the last reply by id, as indexes into `calls`, for as long as they wait.
        let mut waiting: HashMap<Id, VecDeque<usize>> = HashMap::default();
        let mut first_of_reply = 0;
        for (is_assistant, turn) in plan.turns() {
            if is_assistant {
                // Clearing costs as much as the map's capacity, which one huge reply could blow up.
                waiting.clear();
                waiting.shrink_to(16);
                first_of_reply = pairs.calls.len();
            } else {
                let prompt = turn.iter().copied().find(|&record| plan.entry(record).kind == RecordKind::User);
                pairs.calls[first_of_reply..].iter_mut().for_each(|call| call.next_prompt = prompt);
            }
            for (at, shape) in plan.blocks_of(turn) {
                match *shape {
                    Shape::Call { side, id, .. } if side == wanted && is_assistant => {
                        let is_twin = waiting.contains_key(&id);
                        waiting.entry(id).or_default().push_back(pairs.calls.len());
                        pairs.calls.push(Call { at, id, result: None, is_twin, next_prompt: None });
                    }
                    Shape::Result { side, id, .. } if side == wanted => {
                        let is_in_place = is_assistant == (side == Side::Server);
                        match waiting.get_mut(&id).filter(|_| is_in_place).map(VecDeque::pop_front) {
                            Some(Some(call)) => pairs.calls[call].result = Some(at),
                            Some(None) => pairs.surplus.push(at),
                            None => pairs.orphans.push(at),
                        }
                    }
                    _ => {}
                }
            }
        }
        pairs
    }
}
