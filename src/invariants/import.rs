//! Asserts that importing any text gives either a valid conversation or an unknown-format error.

use std::collections::BTreeSet;

use crate::agents::{Agent, Choice};
use crate::import::names::{is_valid_id, is_valid_name};
use crate::import::{self, History, Input, Message, Options, Part};
use crate::job::JobContext;
use crate::jsonl::is_blank;

/// Asserts that importing `text` as any agent's format gives a conversation that providers accept.
pub fn assert_imports(text: &[u8]) {
    let job = JobContext::default();
    let input = Input::text(text, &job);
    for agent in Agent::ALL {
        for history in [History::Live, History::Full, History::All] {
            let options = Options { history, keep_images: history == History::Full, ..Options::default() };
            match Choice::Named(agent).agent_of(&input).and_then(|_| import::import(agent.reader(), &input, options)) {
                Ok(imported) => assert_resumable(&imported.messages),
                Err(error) => assert_eq!(error.code(), "ERR_UNKNOWN_FORMAT", "only an unknown format is rejected"),
            }
        }
    }
}

pub(crate) fn assert_resumable(messages: &[Message]) {
    assert!(matches!(messages.first(), None | Some(Message::User(..))), "the user comes first");
    let mut ids = BTreeSet::new();
    let mut asked = Vec::new();
    for message in messages {
        let mut answered: Vec<_> = match message {
            Message::Tool(results) => results.iter().map(|result| &result.call_id).collect(),
            _ => Vec::new(),
        };
        answered.sort();
        asked.sort();
        assert_eq!(std::mem::take(&mut asked), answered, "every call is answered next");
        let (Message::User(_, parts) | Message::Assistant(parts)) = message else {
            assert!(!answered.is_empty(), "no message is empty");
            continue;
        };
        assert!(!parts.is_empty(), "no message is empty");
        for part in parts {
            match part {
                Part::Text(text) | Part::Thinking(text) => assert!(!is_blank(text), "no text is blank"),
                Part::Call { id, name, args } => {
                    assert!(
                        is_valid_id(id) && is_valid_name(name) && ids.insert(id),
                        "calls have valid names and unique ids"
                    );
                    assert!(args.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(args).is_ok());
                    asked.push(id);
                }
                Part::Image { .. } => {}
            }
        }
    }
    assert!(asked.is_empty(), "the last call is answered");
}
