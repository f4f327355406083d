//! Builds the message that tells the next model where a converted conversation came from.

use crate::agents::Agent;
use crate::import::{Message, Origin, Part};
use crate::jsonl::quote;
use crate::placeholder::Placeholder;

/// Returns the handover message. Folder names are quoted so that the model cannot mistake one for more of the message.
pub fn message(from: Option<Agent>, to: Agent, old_cwd: Option<&str>, cwd: &str) -> Message {
    let place = old_cwd.map(|folder| format!(" in {}", quote(folder))).unwrap_or_default();
    let agent = from.map_or("another program", Agent::title);
    let mut sentences = vec![format!("The conversation above was copied from a session of {agent}{place}.")];
    if from != Some(to) {
        sentences.push("The tools called in it are not yours, so use your own from here on.".to_owned());
    }
    if !old_cwd.is_some_and(|old| crate::fs::is_same_folder(old.as_ref(), cwd.as_ref())) {
        sentences.push(format!("You now work in {}, so check any earlier path before you use it.", quote(cwd)));
    }
    Message::User(Origin::Automation, vec![Part::placeholder(&Placeholder::Handover { text: sentences.join(" ") })])
}
