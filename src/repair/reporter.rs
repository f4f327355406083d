//! Works out where each finding is: its file and line, and the turn, tool and file path that help a user recognise it.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::{Location, Reported, Transcript};
use crate::conversation::{Block, Conversation, Field, Id, Shape};
use crate::error::Result;
use crate::fit;
use crate::jsonl::Parser;
use crate::rules::{Finding, Fix, RuleName, Site};

/// The most bytes of a tool name or file path that are reported. The model writes both, so they can be very long.
const LONGEST_NAME: usize = 200;

pub struct Reporter<'a, 'b, T> {
    transcript: &'b T,
    conversation: &'b Conversation<'a>,
    parser: Parser,
    /// A record may have thousands of findings in a row, so it is parsed for its uuid only once.
    last_uuid: Option<(usize, Option<String>)>,
    index: OnceCell<LocationIndex<'a>>,
}

/// Lookup tables that are built once for all the findings of a rule.
#[derive(Default)]
struct LocationIndex<'a> {
    /// The turn number of each record.
    turns: HashMap<usize, u32>,
    /// Maps each block of a tool call or result, by part and slot, to the call that it belongs to.
    calls: HashMap<(usize, usize), Block<'a>>,
}

impl<'a, 'b, T: Transcript> Reporter<'a, 'b, T> {
    pub fn new(transcript: &'b T, conversation: &'b Conversation<'a>) -> Self {
        Self { transcript, conversation, parser: Parser::default(), last_uuid: None, index: OnceCell::new() }
    }

    pub fn report(&mut self, rule: RuleName, finding: &Finding) -> Result<Reported> {
        let detail = finding.detail.clone();
        let record = match finding.site {
            Site::Line { file, line } => {
                return Ok(Reported { rule, file, line, uuid: None, detail, context: Location::default() });
            }
            Site::Record(record) => record,
        };
        let extent = self.transcript.extent(record);
        if self.last_uuid.as_ref().is_none_or(|(cached, _)| *cached != record) {
            let json = self.conversation.draft.read_record(extent)?;
            self.last_uuid = Some((record, self.parser.parse(&json).and_then(|value| value.get("uuid").text())));
        }
        let uuid = self.last_uuid.as_ref().and_then(|(_, uuid)| uuid.clone());
        // These two rules change many blocks in one finding, so no single turn or tool applies.
        let is_about_one = !matches!(rule, RuleName::TooLong | RuleName::LastResort);
        let context = if is_about_one { self.locate(record, finding)? } else { Location::default() };
        Ok(Reported { rule, file: extent.file, line: extent.line, uuid, detail, context })
    }

    fn locate(&self, record: usize, finding: &Finding) -> Result<Location> {
        let conversation = self.conversation;
        let index = self.index.get_or_init(|| LocationIndex::new(conversation));
        let mut context = Location { turn: index.turns.get(&record).copied(), ..Location::default() };
        if let Some(&Fix::Block { part, slot, .. }) = finding.fixes.first()
            && let Some(&call) = index.calls.get(&(part, slot))
        {
            let short = |name: Option<String>| name.map(|name| fit::head(&name, LONGEST_NAME).to_owned());
            (context.tool, context.file) = conversation.read(call, |call| {
                let [name, input] = [Field::Name, Field::Input].map(|field| (conversation.api.member)(call, field));
                let arguments = input.text_or_empty();
                let mut parser = Parser::default();
                let input = parser.parse(arguments.as_bytes()).unwrap_or(input);
                (
                    short(name.non_empty_text()),
                    short(input.first_of(["file_path", "path", "notebook_path"]).non_empty_text()),
                )
            })?;
        }
        Ok(context)
    }
}

impl<'a> LocationIndex<'a> {
    fn new(conversation: &Conversation<'a>) -> Self {
        let mut index = Self::default();
        let mut turn = 0;
        let mut by_id = HashMap::<Id, Block>::default();
        let mut call = None;
        for message in &conversation.messages {
            let mut has_prompt = false;
            for part in message.parts.clone() {
                let blocks = conversation.blocks_of(part);
                let is_result = blocks.iter().any(|block| block.shape().is_result());
                let holder = &conversation.parts[part];
                if !message.is_assistant && !has_prompt && holder.is_message && !holder.is_injected && !is_result {
                    turn += 1;
                    has_prompt = true;
                }
                index.turns.insert(holder.record, turn.max(1));
                for &block in blocks {
                    match *block.shape() {
                        Shape::Call { id, .. } => {
                            by_id.insert(id, block);
                            call = Some(block);
                        }
                        Shape::Result { id, .. } => call = by_id.get(&id).copied(),
                        _ if block.slot.is_nested => {}
                        _ => call = None,
                    }
                    if let Some(call) = call {
                        index.calls.insert((part, block.index), call);
                    }
                }
            }
        }
        index
    }
}
