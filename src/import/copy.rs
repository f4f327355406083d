//! What a session that is to go on needs beyond an import.

use super::item::{Item, Loss, Origin, Part};
use super::{ForCopy, Message};
use crate::fit;
use crate::placeholder::{Placeholder, Subject};

/// With these a person leaves a session, or takes something out of it. Any other command may be a request.
const CLOSING_COMMANDS: [&str; 7] = ["/clear", "/copy", "/exit", "/export", "/logout", "/quit", "/resume"];

pub fn prepare(items: &mut Vec<Item>) {
    for item in items.iter_mut() {
        // An API takes thinking only with its own signature.
        if matches!(item, Item::Assistant(Part::Thinking(_))) {
            *item = Item::Lost(Loss::Unmapped);
        }
    }
    drop_closing_commands(items);
    answer_kept_prompts(items);
}

/// Cuts the outputs that the next client would otherwise cut without saying so. The texts of one output share its limit.
/// Returns how many outputs were cut.
pub fn shorten_outputs(messages: &mut [Message], copy: &ForCopy) -> usize {
    let mut count = 0;
    for message in messages {
        let Message::Tool(results) = message else { continue };
        for result in results {
            let text_of = |part: &Part| if let Part::Text(text) = part { text.len() } else { 0 };
            let total: usize = result.parts.iter().map(text_of).sum();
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

/// Stands for a reply that is left out, so that the next model does not take an old prompt for an open one.
pub fn omitted_reply() -> Part {
    Part::omitted(Subject::Reply)
}

/// Those that end the conversation were for the old client.
fn drop_closing_commands(items: &mut Vec<Item>) {
    let said = items.iter().rposition(|item| !matches!(item, Item::Command(_) | Item::Lost(_)));
    let mut ending = items.split_off(said.map_or(0, |last| last + 1));
    ending.retain(|item| !is_closing_command(item));
    items.append(&mut ending);
}

fn is_closing_command(item: &Item) -> bool {
    let Item::Command(command) = item else { return false };
    command.split(' ').next().is_some_and(|name| CLOSING_COMMANDS.contains(&name))
}

/// A compaction may keep the old prompts, without their replies, in front of its summary.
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
