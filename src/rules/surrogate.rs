//! The rule for text that is not valid Unicode.

use super::{Finding, Findings, PartChange, Rule, RuleContext, RuleName};
use crate::api_error::Cause;

/// Finds lone UTF-16 surrogates, which a client leaves when it truncates text in the middle of an emoji. They cause "no
/// low surrogate in string". The fix replaces each with U+FFFD.
pub const RULE: Rule = <Rule>::new(RuleName::LoneSurrogate, &[Cause::Surrogate], lone_surrogate).universal();

fn lone_surrogate(context: &RuleContext) -> Findings {
    let fault = "text contains half of a Unicode character, such as a truncated emoji";
    let action = "replaces it with U+FFFD";
    let affected = (0..context.parts.len()).filter(|&part| context.parts[part].has_lone_surrogate);
    Ok(affected.map(|part| Finding::for_part(context, part, fault, action, PartChange::FixSurrogates)).collect())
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
