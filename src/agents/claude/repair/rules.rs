//! The list of rules for a Claude Code transcript, and the rules that only it needs. Those mend lines that a crash has
//! damaged and breaks in the chain of parents, both of which make a client silently lose history.

use super::ClaudeTranscript as Claude;
use crate::agents::claude::{Link, RecordKind, stranded};
use crate::conversation::Cause;
use crate::jsonl::Fault;
use crate::rules::{Case, Finding, Findings, Fix, RecordChange, Rule, Site};

/// What is removed comes before what is mended, so that nothing is mended only to be removed.
pub static ALL: &[Rule<Claude>] = &[
    Rule::own("torn-line", &[], |claude, _| Ok(mend_lines(claude, Fault::Torn))),
    Rule::own("joined-lines", &[], |claude, _| Ok(mend_lines(claude, Fault::Joined))),
    Rule::own("nul-bytes", &[], |claude, _| Ok(mend_lines(claude, Fault::Nul))),
    Rule::own("final-newline", &[], |claude, _| Ok(final_newline(claude))),
    Rule::own("missing-parent", BROKEN_CHAIN, |claude, _| Ok(relink(claude, &[Link::Bridged, Link::BridgedOverTear]))),
    Rule::own("parent-cycle", BROKEN_CHAIN, |claude, _| Ok(relink(claude, &[Link::Cut]))),
    Rule::own("stranded-turns", BROKEN_CHAIN, |claude, _| Ok(stranded_turns(claude))),
    Rule::ORPHAN_RESULT,
    Rule::DUPLICATE_RESULT,
    Rule::DUPLICATE_TOOL_ID,
    Rule::ILLEGAL_TOOL_ID,
    Rule::UNANSWERED_CALL,
    Rule::RESULT_ORDER,
    Rule::SERVER_TOOL_PAIR,
    Rule::TOOL_NAME,
    Rule::TOOL_INPUT,
    Rule::ERROR_RESULT,
    Rule::TOOL_REFERENCE,
    Rule::UNKNOWN_BLOCK,
    Rule::IMAGE_DATA,
    Rule::INVALID_PDF,
    Rule::REFUSED_PDF,
    Rule::IMAGE_COUNT,
    Rule::IMAGE_SIZE,
    Rule::REQUEST_SIZE,
    Rule::BASE64,
    Rule::IMAGE_TYPE,
    Rule::ERROR_MARKER,
    Rule::own("synthetic-reply", &[Cause::SyntheticReplyId], synthetic_reply),
    Rule::THINKING_SIGNATURE,
    Rule::THINKING_REFUSED,
    Rule::CACHE_CONTROL,
    Rule::MISSING_CONTENT,
    Rule::EMPTY_TEXT,
    Rule::BLANK_MESSAGE,
    Rule::LONE_SURROGATE,
    Rule::TOO_LONG,
    Rule::THINKING_STALE,
];

pub static OF_SCRUB: &[Rule<Claude>] =
    &[Rule::IMAGE_DATA, Rule::IMAGE_SIZE, Rule::IMAGE_TYPE, Rule::CACHE_CONTROL, Rule::THINKING_STALE];

/// A break between a call and its result leaves one of them alone in the request.
const BROKEN_CHAIN: &[Cause] = &[Cause::StrayResult, Cause::UnansweredCall];

/// Rewrites each line that has `fault` so that only its intact records remain, one to a line.
fn mend_lines(claude: &Claude, fault: Fault) -> Vec<Finding> {
    let damaged =
        claude.outline.damage.iter().filter(|damage| damage.fault == fault && !claude.mended.contains(&damage.line));
    let mend = |damage: &crate::agents::claude::Damage| {
        let (mut fixes, mut start, mut separator) = (Vec::new(), damage.range.start, "");
        for record in &damage.records {
            let before = start..damage.range.start + u64::from(record.start);
            // An empty gap at the start of this line would be taken for the end of the line before it.
            if before.end > damage.range.start {
                fixes.push(Fix::Gap { file: 0, range: before, with: separator.into() });
            }
            (start, separator) = (damage.range.start + u64::from(record.end), "\n");
        }
        fixes.push(Fix::Gap { file: 0, range: start..damage.range.end, with: separator.into() });
        let (fault, cure) = match fault {
            Fault::Torn if damage.records.is_empty() => ("a line is not a whole record", "removes it"),
            Fault::Torn => ("a torn fragment is joined to a record", "removes the fragment"),
            Fault::Joined => ("records share a line", "gives each its own"),
            Fault::Nul => ("a line holds a run of NUL bytes", "removes them"),
        };
        Finding::new(Site::Line { file: 0, line: damage.line }, fault, cure, fixes)
    };
    damaged.map(mend).collect()
}

/// Older clients append straight onto an unfinished last line, which makes both records unreadable.
fn final_newline(claude: &Claude) -> Vec<Finding> {
    let finding = |(line, _)| {
        let fix = Fix::Gap { file: 0, range: claude.len..claude.len, with: "\n".into() };
        Finding::new(Site::Line { file: 0, line }, "the last line has no newline", "adds one", vec![fix])
    };
    claude.outline.open_tail.into_iter().map(finding).collect()
}

/// Writes into the file the parents that `Thread` had to work out, for links of the given kinds.
fn relink(Claude { outline, thread, .. }: &Claude, links: &[Link]) -> Vec<Finding> {
    let mend = |(record, (parent, link)): (usize, (Option<usize>, Link))| {
        let entry = &outline.entries[record];
        let can_be_named = entry.uuid.is_some() && parent.is_none_or(|parent| outline.entries[parent].uuid.is_some());
        // A client never follows the link of a compaction's boundary, nor those of the records that it preserves: it
        // puts these in order by the boundary's own list.
        let is_followed =
            entry.kind != RecordKind::Boundary && (!thread.is_preserved(record) || entry.flags.is_summary);
        let (fault, cure) = match link {
            Link::Cut => ("records name each other as parents", "cuts the cycle"),
            _ => ("a record's parent is missing", "links it to the history before it"),
        };
        // Even such a link can decide which record is the leaf, and the torn line that shows it is about to be removed.
        let is_over_tear = link == Link::BridgedOverTear;
        let is_after_loss = is_over_tear && is_followed && thread.place(record).is_some();
        let change = RecordChange::Relink { parent, is_after_loss };
        (can_be_named && (is_followed || is_over_tear)).then(|| Finding::of_record(record, fault, cure, change))
    };
    let live = thread.live.iter().filter_map(|&record| Some((record, thread.parent(record)?)));
    // An abandoned branch is mended too if a torn line shows its parent, since that line is about to be removed.
    let abandoned = (thread.all_with_parents().take_while(|_| !outline.damage.is_empty()))
        .filter(|&(record, (_, link))| link == Link::BridgedOverTear && thread.place(record).is_none());
    live.chain(abandoned).filter(|(_, (_, link))| links.contains(link)).filter_map(mend).collect()
}

fn stranded_turns(claude: &Claude) -> Vec<Finding> {
    let finding = |stranded::Relink { record, parent, messages }| {
        let cure = format!("brings {messages} message{} back", if messages == 1 { "" } else { "s" });
        let change = RecordChange::Relink { parent: Some(parent), is_after_loss: false };
        Finding::of_record(record, "a record that was written late has cut off earlier turns", &cure, change)
    };
    stranded::find(&claude.outline, &claude.thread).into_iter().map(finding).collect()
}

/// Some clients send the id of a reply that they made up as `previous_message_id`.
#[expect(clippy::unnecessary_wraps, reason = "all rules have one signature")]
fn synthetic_reply(claude: &Claude, case: &Case) -> Findings {
    if case.conversation.current(Cause::SyntheticReplyId).next().is_none() {
        return Ok(Vec::new());
    }
    let entry = |record: usize| &claude.outline.entries[record];
    let trailing = claude.thread.live.iter().rev().copied().take_while(|&record| !entry(record).is_real_reply());
    let is_made_up = |&record: &usize| matches!(entry(record).kind, RecordKind::Assistant | RecordKind::SavedError);
    let fault = "the client has made up a reply, whose id the API refuses";
    let remove = |record| Finding::of_record(record, fault, "removes it", RecordChange::Remove);
    Ok(trailing.filter(is_made_up).filter(|&record| claude.is_removable(record)).map(remove).collect())
}
