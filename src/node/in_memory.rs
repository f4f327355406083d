//! Repairs store entries or request messages that a host holds in memory. JavaScript first writes them to the job, as
//! one JSON line each.

use crate::repair::Remaining;

use super::Promise;
use super::job::Job;
use super::repair::{Finding, RuleOptions};
use crate::agents::claude::repair::ClaudeTranscript;
use crate::agents::messages::Request;
use crate::error::Result;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source};
use crate::repair::{self, Mode, Options, Plan, RepairContext, Transcript};

/// JavaScript's thread takes about a millisecond to process this many values, or this much JSON.
const BATCH_COUNT: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

#[napi(object, object_from_js = false)]
pub struct RepairedLine {
    /// The line number, counted from 1.
    pub line: u32,
    /// This is absent if the repair removes the entry.
    pub json: Option<String>,
}

/// The result of a repair. JavaScript reads its lists in batches, because they can have an item for every entry of a
/// store.
#[napi]
pub struct Repaired {
    lines: std::vec::IntoIter<(u32, Option<String>)>,
    findings: std::vec::IntoIter<repair::Reported>,
    remaining: Option<Remaining>,
    /// No reply follows some of the changes, so the API has yet to accept the repaired history.
    #[napi(readonly)]
    pub is_new: bool,
}

#[napi]
impl Repaired {
    /// Returns the next batch of changed lines, or an empty list when there are no more.
    #[napi(catch_unwind)]
    pub fn next_lines(&mut self) -> Vec<RepairedLine> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while batch.len() < BATCH_COUNT && bytes < BATCH_BYTES {
            let Some((line, json)) = self.lines.next() else { break };
            bytes += json.as_ref().map_or(0, String::len);
            batch.push(RepairedLine { line, json });
        }
        batch
    }

    /// Returns the next batch of findings, or an empty list when there are no more.
    #[napi(catch_unwind)]
    pub fn next_findings(&mut self) -> Vec<Finding> {
        self.findings.by_ref().take(BATCH_COUNT).map(Finding::from).collect()
    }

    #[napi(catch_unwind)]
    pub fn take_remaining(&mut self) -> Option<Remaining> {
        self.remaining.take()
    }
}

fn in_memory(
    text: &[u8],
    transcript: impl Transcript,
    last_reply_line: Option<u32>,
    options: &Options,
    context: &JobContext,
) -> Result<Repaired> {
    let draft = Draft::new(vec![Source::memory(text, context)], false);
    let mut plan = repair::plan(transcript, draft, RepairContext::in_memory(options))?;
    let lines = repair::changed_lines(text, plan.edits.remove(0).replacements);
    let is_new = lines.last().is_some_and(|&(line, _)| Some(line) >= last_reply_line);
    Ok(Repaired {
        lines: lines.into_iter(),
        findings: plan.report.findings.into_iter(),
        remaining: plan.report.remaining,
        is_new,
    })
}

fn is_healthy<T: Transcript>(
    text: &[u8],
    survey: fn(Source) -> Result<T>,
    options: &Options,
    context: &JobContext,
) -> Result<bool> {
    let source = Source::memory(text, context);
    let draft = Draft::new(vec![source], false);
    // The text is only a sketch of the host's data, so a fix can fail on it. That counts as unhealthy, and the caller
    // then repairs the full text.
    let plan = repair::plan(survey(source)?, draft, RepairContext::in_memory(options));
    Ok(plan.is_ok_and(|Plan { report, .. }| report.findings.is_empty() && report.remaining.is_none()))
}

fn survey_store(source: Source) -> Result<ClaudeTranscript> {
    ClaudeTranscript::survey(source, Mode::Store)
}

#[napi(catch_unwind)]
pub fn repair_entries(job: &mut Job, options: RuleOptions) -> Promise<Repaired> {
    let text = job.take_text();
    job.run(move |context| {
        let store = survey_store(Source::memory(&text, context))?;
        let last_reply = store.last_reply_line();
        in_memory(&text, store, last_reply, &options.with_mode(Mode::Store), context)
    })
}

#[napi(catch_unwind)]
pub fn are_entries_healthy(job: &mut Job, options: RuleOptions) -> Promise<bool> {
    let text = job.take_text();
    job.run(move |context| is_healthy(&text, survey_store, &options.with_mode(Mode::Store), context))
}

#[napi(catch_unwind)]
pub fn repair_messages(job: &mut Job, options: RuleOptions) -> Promise<Repaired> {
    let text = job.take_text();
    job.run(move |context| {
        in_memory(
            &text,
            Request::survey(Source::memory(&text, context))?,
            None,
            &options.with_mode(Mode::Full),
            context,
        )
    })
}

#[napi(catch_unwind)]
pub fn are_messages_healthy(job: &mut Job, options: RuleOptions) -> Promise<bool> {
    let text = job.take_text();
    job.run(move |context| is_healthy(&text, Request::survey, &options.with_mode(Mode::Full), context))
}
