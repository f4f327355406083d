//! The third step: calls and results become text, which loses none of their words.

use super::losses::Losses;
use crate::conversation::{Conversation, Member, Shape};
use crate::error::Result;
use crate::note::Note;
use crate::rules::{BlockChange, Case, Finding, Fix};

pub fn step(case: &Case) -> Result<Option<Finding>> {
    let (conversation, mut losses) = (case.conversation, Losses::new(case));
    for (index, &block) in conversation.blocks.iter().enumerate() {
        let (noun, note) = match block.shape() {
            Shape::Call { .. } => {
                let note = conversation.read(block, |call| {
                    let [type_, name, input] = [Member::Type, Member::Name, Member::Input]
                        .map(|member| (conversation.api.member)(call, member));
                    Note::Call { name: name.or(type_).to_words().replace(']', ")"), input: input.to_words() }
                })?;
                ("tool call", note)
            }
            Shape::Result { .. } => ("tool result", Note::Output { text: words_of_result(conversation, index)? }),
            _ => continue,
        };
        losses.add(noun, Fix::of(block, BlockChange::ToText(note.to_string())));
    }
    Ok(losses.into_finding(|what| format!("turns calls and results into text ({what})")))
}

fn words_of_result(conversation: &Conversation, index: usize) -> Result<String> {
    let mut texts =
        Vec::from_iter(conversation.read_member(conversation.blocks[index], Member::Output, |output| output.text())?);
    for &inner in conversation.blocks_inside(index) {
        texts.extend(conversation.read_member(inner, Member::Text, |text| text.text())?);
    }
    Ok(texts.join("\n"))
}
