//! Matches tool calls with their results, following the Messages API's rules for where a result must be.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Block, Conversation, Id, Shape, Side, Status};
use crate::api_error::Cause;

/// A tool call, and its result if it has one.
pub struct Pair<'a> {
    pub call: Block<'a>,
    pub id: Id,
    pub result: Option<Block<'a>>,
    /// An earlier call of the same message has this id.
    pub is_twin: bool,
}

#[derive(Default)]
pub struct Pairs<'a> {
    pub calls: Vec<Pair<'a>>,
    /// Results whose call is not where the API looks for it.
    pub orphans: Vec<Block<'a>>,
    /// Results for a call that already has a result.
    pub surplus: Vec<Block<'a>>,
    /// Further results of calls that were still running.
    pub late: Vec<Block<'a>>,
}

impl<'a> Pairs<'a> {
    /// Matches the calls and results of the tools that run on the `wanted` side.
    ///
    /// A client tool's result belongs in the message after its call, and a server tool's in the same message. But if
    /// one reply calls both kinds, the server tool runs after the client's, and its result opens the next reply.
    pub fn new(conversation: &Conversation<'a>, wanted: Side) -> Self {
        let mut pairs = Self::default();
        // The index in `pairs.calls` of the latest reply's first call.
        let mut first = 0;
        // Results nearly always come in the order of their calls. This is the call whose result is expected next.
        let mut next = 0;
        // Results that are out of order are looked up here: the unanswered calls in `first..indexed`, by id.
        let mut waiting = HashMap::<Id, VecDeque<usize>>::default();
        let mut indexed = 0;
        let may_defer = wanted == Side::Server && !conversation.has_active_error(Cause::ServerTool);
        let is_result = |block: &Block| block.slot.is_nested || block.shape().is_result();
        let mut continues_reply = false;
        // The calls that are still running, each with the message that holds its last result.
        let mut running = HashMap::<Id, usize>::default();
        for (message_index, message) in conversation.messages.iter().enumerate() {
            if !message.is_assistant {
                let blocks = conversation.blocks_in(message);
                continues_reply = may_defer && !blocks.is_empty() && blocks.iter().all(is_result);
            } else if !continues_reply {
                first = pairs.calls.len();
                next = first;
                indexed = first;
                // The map is replaced because `clear` takes time in proportion to its capacity, which one huge reply
                // can inflate.
                waiting = HashMap::default();
            }
            for &block in conversation.blocks_in(message) {
                match *block.shape() {
                    Shape::Call { side, id, .. } if side == wanted && message.is_assistant => {
                        pairs.calls.push(Pair { call: block, id, result: None, is_twin: false });
                        if pairs.calls.len() > first + 1 {
                            pairs.index(&mut waiting, &mut indexed);
                        }
                    }
                    Shape::Result { side, .. } if side == wanted && message.is_assistant != (side == Side::Server) => {
                        pairs.orphans.push(block);
                    }
                    Shape::Result { side, id, status, .. } if side == wanted => {
                        let is_next = indexed == first && pairs.calls.get(next).is_some_and(|pair| pair.id == id);
                        if is_next {
                            pairs.calls[next].result = Some(block);
                            next += 1;
                        } else {
                            pairs.index(&mut waiting, &mut indexed);
                            let may_be_late = running.get(&id).is_some_and(|&last| last < message_index);
                            match waiting.get_mut(&id).map(VecDeque::pop_front) {
                                Some(Some(call)) => pairs.calls[call].result = Some(block),
                                None if may_be_late => pairs.late.push(block),
                                None => {
                                    pairs.orphans.push(block);
                                    continue;
                                }
                                Some(None) => {
                                    pairs.surplus.push(block);
                                    continue;
                                }
                            }
                        }
                        if status == Status::Running {
                            running.insert(id, message_index);
                        } else if !running.is_empty() {
                            running.remove(&id);
                        }
                    }
                    _ => {}
                }
            }
        }
        pairs
    }

    /// Queues the new unanswered calls in `waiting`, and flags each one that repeats an earlier call's id. `indexed`
    /// counts the calls that have been looked at, and is advanced.
    fn index(&mut self, waiting: &mut HashMap<Id, VecDeque<usize>>, indexed: &mut usize) {
        let start = std::mem::replace(indexed, self.calls.len());
        for (call, pair) in self.calls.iter_mut().enumerate().skip(start) {
            pair.is_twin = waiting.contains_key(&pair.id);
            let unanswered = waiting.entry(pair.id).or_default();
            if pair.result.is_none() {
                unanswered.push_back(call);
            }
        }
    }
}
