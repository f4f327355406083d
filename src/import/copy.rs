//! Adjusts an import that is going to be written as a new session, so that another client can continue it.

use super::item::{Item, Loss, Origin, Part};
use super::{CopyOptions, Message};
use crate::fit;
use crate::placeholder::{Placeholder, Subject};

/// The user types these commands to leave a session or to export from it. Any other command may be a request to the
/// model.
const CLOSING_COMMANDS: [&str; 7] = ["/clear", "/copy", "/exit", "/export", "/logout", "/quit", "/resume"];

/// Removes thinking and closing commands, and adds placeholder replies to the prompts that a compaction kept.
pub fn prepare(items: &mut Vec<Item>) {
    for item in items.iter_mut() {
        // An API accepts a thinking block only with its own signature, which an import does not keep.
        if matches!(item, Item::Assistant(Part::Thinking(_))) {
            *item = Item::Lost(Loss::Unmapped);
        }
    }
    drop_closing_commands(items);
    answer_kept_prompts(items);
}

/// Shortens the tool outputs that the next client would otherwise truncate silently. The limit applies to all the text
/// blocks of one output together. Returns how many outputs were shortened.
pub fn shorten_outputs(messages: &mut [Message], copy: &CopyOptions) -> u32 {
    let mut count = 0;
    for message in messages {
        let Message::Tool(results) = message else { continue };
        for result in results {
            let text_len = |part: &Part| if let Part::Text(text) = part { text.len() } else { 0 };
            let total: usize = result.parts.iter().map(text_len).sum();
            if total <= copy.longest_output {
                continue;
            }
            let mut texts = Vec::new();
            result.parts.retain_mut(|part| {
                let Part::Text(text) = part else { return true };
                texts.push(std::mem::take(text));
                false
            });
            let placeholder = Placeholder::cut(Subject::MostOfOutput, total, copy.original.clone()).to_string();
            let kept = copy.longest_output.saturating_sub(placeholder.len() + "\n\n".len());
            result.parts.insert(0, Part::Text(fit::clip(&texts.join("\n"), kept, &placeholder)));
            count += 1;
        }
    }
    count
}

/// Returns the placeholder for an omitted reply. Without it, the next model would treat the old prompt as unanswered.
pub fn omitted_reply() -> Part {
    Part::omitted(Subject::Reply)
}

/// Removes commands such as `/exit` from the end of the conversation, because they were meant for the old client.
fn drop_closing_commands(items: &mut Vec<Item>) {
    let last_content = items.iter().rposition(|item| !matches!(item, Item::Command(_) | Item::Lost(_)));
    let mut ending = items.split_off(last_content.map_or(0, |last| last + 1));
    ending.retain(|item| !is_closing_command(item));
    items.append(&mut ending);
}

fn is_closing_command(item: &Item) -> bool {
    let Item::Command(command) = item else { return false };
    command.split(' ').next().is_some_and(|name| CLOSING_COMMANDS.contains(&name))
}

/// Adds a placeholder reply after each prompt that precedes the summary. A compaction may keep the old prompts there
/// without their replies.
fn answer_kept_prompts(items: &mut Vec<Item>) {
    let first_reply = items.iter().position(|item| matches!(item, Item::Assistant(_))).unwrap_or(items.len());
    let is_summary = |item: &Item| matches!(item, Item::User(Origin::Summary, _) | Item::Lost(Loss::Summary));
    let Some(summary) = items[..first_reply].iter().rposition(is_summary) else { return };
    let mut opening = Vec::new();
    for item in items.drain(..summary) {
        let is_prompt = matches!(item, Item::User(Origin::Human, _));
        opening.push(item);
        if is_prompt {
            opening.push(Item::Assistant(omitted_reply()));
        }
    }
    items.splice(..0, opening);
}
