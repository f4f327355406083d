//! Says where each finding is: by file and line, and in a person's terms.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::{Location, Reported, Transcript};
use crate::conversation::{Block, Conversation, Id, Member, Shape};
use crate::error::Result;
use crate::fit;
use crate::jsonl::Parser;
use crate::rules::{Finding, Fix, RuleName, Site};

/// Of a tool's name or a file's. Either can be a runaway.
const LONGEST_NAME: usize = 200;

pub struct Reporter<'a, 'b, T> {
    transcript: &'b T,
    conversation: &'b Conversation<'a>,
    parser: Parser,
    /// A record may have thousands of findings in a row, so it is parsed for its uuid only once.
    last_uuid: Option<(usize, Option<String>)>,
    places: OnceCell<Places<'a>>,
}

#[derive(Default)]
struct Places<'a> {
    /// By record.
    turns: HashMap<usize, u32>,
    /// For each block of a call or a result, by its part and slot.
    calls: HashMap<(usize, usize), Block<'a>>,
}

impl<'a, 'b, T: Transcript> Reporter<'a, 'b, T> {
    pub fn new(transcript: &'b T, conversation: &'b Conversation<'a>) -> Self {
        Self { transcript, conversation, parser: Parser::default(), last_uuid: None, places: OnceCell::new() }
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
        if self.last_uuid.as_ref().is_none_or(|(of, _)| *of != record) {
            let json = self.conversation.draft.read(extent, 0..extent.len)?;
            self.last_uuid = Some((record, self.parser.parse(&json).and_then(|value| value.get("uuid").text())));
        }
        let uuid = self.last_uuid.as_ref().and_then(|(_, uuid)| uuid.clone());
        // These two change many blocks in one finding.
        let is_about_one = !matches!(rule, RuleName::TooLong | RuleName::LastResort);
        let context = if is_about_one { self.context(record, finding)? } else { Location::default() };
        Ok(Reported { rule, file: extent.file, line: extent.line, uuid, detail, context })
    }

    fn context(&self, record: usize, finding: &Finding) -> Result<Location> {
        let conversation = self.conversation;
        let places = self.places.get_or_init(|| Places::new(conversation));
        let mut context = Location { turn: places.turns.get(&record).copied(), ..Location::default() };
        if let Some(&Fix::Block { part, slot, .. }) = finding.fixes.first()
            && let Some(&call) = places.calls.get(&(part, slot))
        {
            let short = |name: Option<String>| name.map(|name| fit::head(&name, LONGEST_NAME).to_owned());
            (context.tool, context.file) = conversation.read(call, |call| {
                let [name, input] = [Member::Name, Member::Input].map(|member| (conversation.api.member)(call, member));
                let arguments = input.text().unwrap_or_default();
                let mut parser = Parser::default();
                let input = parser.parse(arguments.as_bytes()).unwrap_or(input);
                (short(name.filled_text()), short(input.first_of(["file_path", "path", "notebook_path"]).filled_text()))
            })?;
        }
        Ok(context)
    }
}

impl<'a> Places<'a> {
    fn new(conversation: &Conversation<'a>) -> Self {
        let (mut places, mut turn) = (Self::default(), 0);
        let (mut by_id, mut call) = (HashMap::<Id, Block>::default(), None);
        for message in &conversation.messages {
            let mut has_prompt = false;
            for part in message.parts.clone() {
                let blocks = conversation.blocks_of(part);
                let is_result = blocks.iter().any(|block| matches!(block.shape(), Shape::Result { .. }));
                let holder = &conversation.parts[part];
                if !message.is_assistant && !has_prompt && holder.is_message && !holder.is_injected && !is_result {
                    (turn, has_prompt) = (turn + 1, true);
                }
                places.turns.insert(holder.record, turn.max(1));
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
                        places.calls.insert((part, block.index as usize), call);
                    }
                }
            }
        }
        places
    }
}
