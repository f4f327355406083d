//! Converts a message of opencode 1.x into import items. This version saves a message's parts separately from the
//! message.

use super::replay::{Content, SessionReplay, add_synthetic};
use crate::import::History;
use crate::import::item::{Item, Items, Loss, Origin, Part, push_part};
use crate::jsonl::Value;

/// opencode sends this text in place of an output that it has pruned.
const CLEARED: &str = "[Old tool result content cleared]";

enum MessageKind {
    User,
    Reply,
    /// The user stopped this reply. opencode still sends it if it holds text or a tool call.
    StoppedReply,
    FailedReply,
    /// The reply to a compaction request. The string is the id of the request's message.
    Summary(String),
}

pub struct MessageReader<'a> {
    replay: &'a mut SessionReplay,
    id: String,
    role: MessageKind,
    content: Content,
}

impl<'a> MessageReader<'a> {
    pub fn new(replay: &'a mut SessionReplay, id: String, info: Value) -> Self {
        let [role, error, summary, finish, parent] = info.pick(["role", "error", "summary", "finish", "parentID"]);
        let role = match (summary.is_true(), error.is_nullish()) {
            _ if role.is("user") => MessageKind::User,
            (true, true) if !finish.is_nullish() => MessageKind::Summary(parent.text_or_empty()),
            (false, true) => MessageKind::Reply,
            (false, false) if error.get("name").is("MessageAbortedError") => MessageKind::StoppedReply,
            _ => MessageKind::FailedReply,
        };
        replay.begin_message(id.clone());
        Self { content: Content::new(replay.options), replay, id, role }
    }

    pub fn add(&mut self, id: &str, part: Value) {
        if self.replay.is_first_reverted(id) {
            self.flush();
            self.replay.abandon_the_rest();
        }
        let [type_, text] = part.pick(["type", "text"]);
        let items = &mut self.content.items;
        match (&*type_.bytes_or_empty(), &self.role) {
            (b"text", _) if part.get("ignored").is_true() => {}
            (b"text", MessageKind::User) if part.get("synthetic").is_true() => add_synthetic(items, text),
            (b"text", MessageKind::User) => items.user(Origin::Human, text),
            (b"text", MessageKind::Summary(_)) => items.user(Origin::Summary, text),
            (b"compaction", MessageKind::User) => {
                let first_kept = part.get("tail_start_id").text().unwrap_or_else(|| self.id.clone());
                self.replay.compactions.insert(self.id.clone(), first_kept);
            }
            (b"file", _) if is_only_named(part) => {}
            (b"file", MessageKind::User) => {
                let file = file(items, part);
                items.user(Origin::Human, file);
            }
            (b"subtask", MessageKind::User) => items.user(Origin::Automation, part.get("prompt")),
            (b"step-start", _) => self.content.end_step(),
            (b"step-finish" | b"snapshot" | b"patch" | b"agent" | b"retry", _) | (_, MessageKind::Summary(_)) => {}
            (_, MessageKind::User) => items.unmapped_in_prompt(),
            (b"text", _) => items.assistant(text),
            (b"reasoning", _) => items.thinking(text),
            (b"file", _) => {
                let file = file(items, part);
                items.assistant(file);
            }
            (b"tool", _) => {
                let [id, name, state] = part.pick(["callID", "tool", "state"]);
                let history = self.replay.options.history;
                self.content.add_tool(id, name, state, |items| output(items, state, history));
            }
            _ => items.unmapped_in_reply(),
        }
    }

    pub fn finish(mut self) {
        self.content.items.mark_lone_document();
        self.flush();
    }

    fn flush(&mut self) {
        let items = self.content.take();
        let has_content = |item: &Item| matches!(item, Item::Assistant(Part::Text(_) | Part::Call { .. }));
        match &self.role {
            MessageKind::FailedReply => self.replay.add_failed(items),
            MessageKind::StoppedReply if !items.iter().any(has_content) => self.replay.add_failed(items),
            MessageKind::Summary(request) => {
                let first_kept = self.replay.compactions.get(request).cloned();
                self.replay.compact(first_kept.as_deref(), items);
            }
            _ => self.replay.add(items),
        }
    }
}

/// Returns whether the part is a text file or a folder. Such a part holds only the name, and synthetic parts hold the
/// contents.
fn is_only_named(part: Value) -> bool {
    let media_type = part.get("mime");
    media_type.is_any(&["text/plain", "application/x-directory"])
}

fn file(items: &mut Items, part: Value) -> Part {
    items.file(part.get("mime"), part.get("url"))
}

fn output(items: &mut Items, state: Value, history: History) -> Vec<Part> {
    let [output, error, attachments, times] = state.pick(["output", "error", "attachments", "time"]);
    if history == History::Live && !times.get("compacted").is_nullish() {
        items.lose(Loss::Cleared);
        return vec![Part::Text(CLEARED.to_owned())];
    }
    // opencode sends what an interrupted tool had printed so far, in place of the error.
    let [is_interrupted, so_far] = state.get("metadata").pick(["interrupted", "output"]);
    let error = if is_interrupted.is_true() && so_far.non_empty_text().is_some() { so_far } else { error };
    let mut parts: Vec<_> = error.or(output).text().map(Part::Text).into_iter().collect();
    for attachment in attachments.items().filter(|&attachment| !is_only_named(attachment)) {
        push_part(&mut parts, file(items, attachment));
    }
    parts
}
