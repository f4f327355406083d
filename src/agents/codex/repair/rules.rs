//! The rules for a rollout, and those about items that only it needs. Codex pairs calls and outputs up by itself.

#![expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]

use super::item::{Flaw, Item, ItemId, Role, plain_text_in};
use super::{CodexTranscript as Codex, header, lines};
use crate::conversation::{Block, Cause, Member, Refusal, Shape};
use crate::error::Result;
use crate::jsonl::{Fault, Parser};
use crate::rules::{BlockChange, Case, Finding, Findings, PartChange, RecordChange, Rule};

const DAMAGED: &[Cause] = &[Cause::DamagedFile];

/// What is removed comes before what is mended, so that nothing is mended only to be removed.
pub static ALL: &[Rule<Codex>] = &[
    Rule::own("session-header", DAMAGED, header::check),
    Rule::own("torn-line", DAMAGED, |codex, _| Ok(lines::mend(codex, Fault::Torn))),
    Rule::own("joined-lines", DAMAGED, |codex, _| Ok(lines::mend(codex, Fault::Joined))),
    Rule::own("nul-bytes", DAMAGED, |codex, _| Ok(lines::mend(codex, Fault::Nul))),
    Rule::own("invalid-utf8", DAMAGED, lines::invalid_utf8),
    Rule::own("last-ordinal", DAMAGED, |codex, case| Ok(lines::last_ordinal(codex, case.conversation.draft))),
    Rule::own("compaction-refused", &[Cause::Thinking], refused_compaction),
    Rule::THINKING_SIGNATURE,
    Rule::THINKING_REFUSED,
    Rule::own("thinking-parted", &[Cause::PartedThinking], parted_reasoning),
    Rule::own("unencrypted-part", &[Cause::Unencrypted], unencrypted_part),
    Rule::own("search-action", &[Cause::ServerTool], unknown_search),
    Rule::own("orphan-result", &[Cause::ResultWithoutId, Cause::CallId], output_without_call_id),
    Rule::own("item-id", &[Cause::ItemId], illegal_item_id),
    Rule::ILLEGAL_TOOL_ID,
    Rule::TOOL_NAME,
    Rule::TOOL_INPUT,
    Rule::own("tool-input", &[Cause::ToolInput], arguments_not_json),
    Rule::TOOL_OUTPUT,
    Rule::IMAGE_DATA,
    Rule::IMAGE_COUNT,
    Rule::IMAGE_SIZE,
    Rule::REQUEST_SIZE,
    Rule::BASE64,
    Rule::IMAGE_TYPE,
    Rule::LONE_SURROGATE,
    Rule::TOO_LONG,
];

/// Each item that is sent, with its index among the conversation's parts.
fn items(codex: &Codex) -> impl Iterator<Item = (usize, &Item)> {
    codex.thread.live.iter().map(|&place| codex.outline.item(place)).enumerate()
}

fn blocks_of<'a>(case: &Case<'a>, part: usize) -> &'a [Block<'a>] {
    let conversation = case.conversation;
    &conversation.blocks_before(part + 1)[conversation.blocks_before(part).len()..]
}

fn unanswered<'a>(case: &Case<'a>, cause: Cause) -> Option<&'a Refusal> {
    case.conversation.current(cause).find(|refusal| !refusal.is_answered)
}

/// Removes a refused summary. The turns that it summed up are then sent again, so this is done only if the error names
/// the summary, or nothing else can be to blame.
fn refused_compaction(codex: &Codex, case: &Case) -> Findings {
    let Some(refusal) = unanswered(case, Cause::Thinking) else { return Ok(Vec::new()) };
    let sent = || items(codex).take(refusal.parts);
    let Some((part, summary)) = sent().find(|(_, item)| item.role == Role::Compaction) else { return Ok(Vec::new()) };
    let is_named = case.conversation.read_span(&case.conversation.parts[part], summary.span.clone(), |summary| {
        let [id, sealed] = summary.pick(["id", "encrypted_content"]).map(|value| value.text().unwrap_or_default());
        // For an item without an id, the error quotes the start and the end of its encrypted content.
        let end = sealed.get(sealed.len().saturating_sub(4)..).filter(|end| !end.is_empty());
        refusal.words().any(|word| !id.is_empty() && word == id)
            || end.is_some_and(|end| refusal.text.contains(&format!("...{end}")))
    })?;
    let names_an_item = refusal.text.contains("for item") || refusal.text.contains("...");
    let has_other_suspect = names_an_item || sent().any(|(_, item)| item.role == Role::Reasoning);
    if !is_named && has_other_suspect {
        return Ok(Vec::new());
    }
    // Earlier summaries go too: one of them would be sent instead, and the same provider encrypted it.
    let earlier = codex.outline.records[..=codex.thread.live[part].record].iter().enumerate();
    let sealed = earlier.filter(|(_, record)| record.items.iter().any(|item| item.role == Role::Compaction));
    let (fault, cure) = (
        "a summary is encrypted in a way that the API has refused",
        "removes it, which brings back the turns before it",
    );
    Ok(sealed.map(|(record, _)| Finding::of_record(record, fault, cure, RecordChange::Remove)).collect())
}

/// Whether reasoning and the item after it came together does not show in the file, so this waits for the error.
fn parted_reasoning(codex: &Codex, case: &Case) -> Findings {
    let Some(refusal) = unanswered(case, Cause::PartedThinking) else { return Ok(Vec::new()) };
    let sent: Vec<_> = items(codex).take(refusal.parts).collect();
    if refusal.text.contains("following item") {
        let is_followed = |part: usize| {
            sent.get(part + 1).is_some_and(|(_, next)| next.role.is_the_models() && next.id != ItemId::None)
        };
        let mut alone = Vec::new();
        for &(part, item) in
            sent.iter().rev().filter(|(_, item)| item.role == Role::Reasoning && item.id != ItemId::None)
        {
            if !is_followed(part) || alone.last() == Some(&(part + 1)) || is_named(case, part, item, refusal)? {
                alone.push(part);
            }
        }
        let remove = |part| {
            Finding::of_part(
                case.conversation,
                part,
                "reasoning lacks the item that came with it",
                "removes it",
                PartChange::Remove,
            )
        };
        return Ok(alone.into_iter().map(remove).collect());
    }
    let (mut findings, mut has_reasoning) = (Vec::new(), false);
    for &(part, item) in &sent {
        has_reasoning =
            item.role.is_the_models() && (has_reasoning || (item.role == Role::Reasoning && item.id != ItemId::None));
        let could_be_parted = matches!(item.role, Role::Assistant | Role::Call) && item.id != ItemId::None;
        if could_be_parted && (!has_reasoning || is_named(case, part, item, refusal)?) {
            findings.push(forget_id(codex, part, item, "an item lacks the reasoning that came with it"));
        }
    }
    Ok(findings)
}

fn is_named(case: &Case, part: usize, item: &Item, refusal: &Refusal) -> Result<bool> {
    let id =
        case.conversation.read_span(&case.conversation.parts[part], item.span.clone(), |item| item.get("id").text())?;
    Ok(id.is_some_and(|id| refusal.words().any(|word| word == id)))
}

fn forget_id(codex: &Codex, part: usize, item: &Item, fault: &str) -> Finding {
    let change = RecordChange::Forget { at: item.span.start, key: "id" };
    Finding::of_record(codex.thread.live[part].record, fault, "removes the item's id", change)
}

fn illegal_item_id(codex: &Codex, case: &Case) -> Findings {
    let refusal = unanswered(case, Cause::ItemId);
    let mut findings = Vec::new();
    for (part, item) in
        items(codex).take_while(|_| case.is_strict_about(Cause::ItemId)).filter(|(_, item)| item.id != ItemId::None)
    {
        if item.id == ItemId::Illegal || refusal.map_or(Ok(false), |refusal| is_named(case, part, item, refusal))? {
            findings.push(forget_id(codex, part, item, "an item has an id that the API refuses"));
        }
    }
    Ok(findings)
}

fn flawed(codex: &Codex, flaw: Flaw) -> impl Iterator<Item = usize> {
    items(codex).filter(move |(_, item)| item.flaw == Some(flaw)).map(|(part, _)| part)
}

fn unencrypted_part(codex: &Codex, case: &Case) -> Findings {
    let mut findings = Vec::new();
    for part in flawed(codex, Flaw::Unencrypted).filter(|_| case.is_strict_about(Cause::Unencrypted)) {
        for &block in blocks_of(case, part) {
            findings.extend(case.conversation.read(block, |value| plain_text_in(value)?.text())?.map(|text| {
                let fault = "plain text is labelled as encrypted";
                Finding::of_block(case.conversation, block, fault, "labels it as text", BlockChange::ToText(text))
            }));
        }
    }
    Ok(findings)
}

fn unknown_search(codex: &Codex, case: &Case) -> Findings {
    let fault = "a web search has an action that the API does not take";
    let remove = |part| Finding::of_part(case.conversation, part, fault, "removes the search", PartChange::Remove);
    Ok(flawed(codex, Flaw::UnknownSearch).filter(|_| case.is_strict_about(Cause::ServerTool)).map(remove).collect())
}

/// Codex omits an output's `call_id` on purpose for a message from another thread, and OpenAI accepts that. So such an
/// output is changed only after an error.
fn output_without_call_id(codex: &Codex, case: &Case) -> Findings {
    let conversation = case.conversation;
    let is_empty_call =
        |shape: &Shape| matches!(shape, Shape::Call { id, .. } if *id == crate::conversation::Id::new(b""));
    let mut findings: Vec<_> = flawed(codex, Flaw::SearchWithEmptyCallId)
        .filter(|_| case.is_strict_about(Cause::CallId))
        .map(|part| {
            Finding::of_part(
                conversation,
                part,
                "a tool search's output names no call",
                "removes it",
                PartChange::Remove,
            )
        })
        .collect();
    // If a call has an empty id too, the output stays: `illegal-tool-id` gives both a new id.
    if !findings.is_empty() && conversation.blocks_where(is_empty_call).next().is_some() {
        findings.clear();
    }
    for part in flawed(codex, Flaw::NoCallId).filter(|_| conversation.current(Cause::ResultWithoutId).next().is_some())
    {
        let blocks = blocks_of(case, part);
        let mut texts = vec![conversation.read_member(blocks[0], Member::Output, |output| output.text())?];
        for &inner in &blocks[1..] {
            texts.push(conversation.read_member(inner, Member::Text, |text| text.text())?);
        }
        let change = BlockChange::ToText(texts.into_iter().flatten().collect::<Vec<_>>().join("\n"));
        findings.push(Finding::of_block(
            conversation,
            blocks[0],
            "an output names no call",
            "makes it a message",
            change,
        ));
    }
    Ok(findings)
}

/// OpenAI accepts whatever arguments its model wrote. Other providers parse them, so this waits for an error.
fn arguments_not_json(_: &Codex, case: &Case) -> Findings {
    let (conversation, mut findings) = (case.conversation, Vec::new());
    let is_refused = conversation.current(Cause::ToolInput).next().is_some();
    for call in conversation.blocks_where(|shape| is_refused && matches!(shape, Shape::Call { .. })) {
        let arguments = conversation.read(call, |call| call.get("arguments").text())?;
        if arguments.is_some_and(|text| Parser::default().parse(text.as_bytes()).is_none()) {
            let change = BlockChange::Input("{}".to_owned());
            findings.push(Finding::of_block(
                conversation,
                call,
                "a tool call's arguments are not JSON",
                "empties them",
                change,
            ));
        }
    }
    Ok(findings)
}
