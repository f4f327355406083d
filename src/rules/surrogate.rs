//! Text that is not Unicode.

use super::{Finding, Findings, PartChange, Rule, RuleContext, RuleName};
use crate::api_error::Cause;

pub const RULE: Rule = <Rule>::new(RuleName::LoneSurrogate, &[Cause::Surrogate], lone_surrogate).universal();

fn lone_surrogate(context: &RuleContext) -> Findings {
    let conversation = context.conversation;
    let (fault, cure) = ("text holds half of a character, left by a cut through an emoji", "writes U+FFFD for it");
    let affected = (0..conversation.parts.len()).filter(|&part| conversation.parts[part].has_lone_surrogate);
    Ok(affected.map(|part| Finding::of_part(conversation, part, fault, cure, PartChange::FixSurrogates)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariants::examples::*;

    #[test]
    fn half_a_character_is_replaced_and_a_whole_one_stays() {
        let given = r#"{"role":"user","content":[{"type":"text","text":"\ud83d \ud83d\ude00"}]}"#;
        assert_eq!(request(RuleName::LoneSurrogate, &[given], None), [user([text("\u{fffd} 😀")])]);
    }
}
