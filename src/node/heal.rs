//! Repairs what a host holds in memory, which it has written to the job one JSON line for each entry.

use napi::Env;
use napi::bindgen_prelude::PromiseRaw;
use napi_derive::napi;

use super::job::Job;
use super::repair::{Finding, Remaining, RuleOptions};
use crate::agents::claude::repair::ClaudeTranscript;
use crate::agents::messages::Request;
use crate::error::Result;
use crate::jsonl::{Draft, Source};
use crate::repair::{self, Mode, Options, Plan, Purpose, Transcript};
use crate::watch::Watch;

/// So many values, or so much JSON, take JavaScript's thread about a millisecond.
const BATCH_COUNT: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

#[napi(object, object_from_js = false)]
pub struct HealedLine {
    /// Counted from 1.
    pub line: u32,
    /// Absent where the entry is removed.
    pub json: Option<String>,
}

/// Hands its lists over in batches, since there can be one item for each of a store's entries.
#[napi]
pub struct Healed {
    lines: std::vec::IntoIter<(u32, Option<String>)>,
    findings: std::vec::IntoIter<repair::Reported>,
    remaining: Option<repair::Remaining>,
    /// No reply follows some of the changes, so the API has yet to accept the repaired history.
    #[napi(readonly)]
    pub is_new: bool,
}

#[napi]
impl Healed {
    /// Empty once there are no more.
    #[napi(catch_unwind)]
    pub fn next_lines(&mut self) -> Vec<HealedLine> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_COUNT && bytes < BATCH_BYTES {
            let Some((line, json)) = self.lines.next() else { break };
            bytes += json.as_ref().map_or(0, String::len);
            batch.push(HealedLine { line, json });
        }
        batch
    }

    /// Empty once there are no more.
    #[napi(catch_unwind)]
    pub fn next_findings(&mut self) -> Vec<Finding> {
        self.findings.by_ref().take(BATCH_COUNT).map(Finding::from).collect()
    }

    #[napi(catch_unwind)]
    pub fn take_remaining(&mut self) -> Option<Remaining> {
        self.remaining.take().map(Remaining::from)
    }
}

fn heal(
    text: &[u8],
    transcript: impl Transcript,
    last_reply_line: Option<u32>,
    options: &Options,
    watch: &Watch,
) -> Result<Healed> {
    let draft = Draft::new(vec![Source::memory(text, watch)], false);
    let mut plan = repair::plan(transcript, draft, Purpose::in_memory(options))?;
    let lines = repair::changed_lines(text, plan.edits.remove(0).replacements);
    let is_new = lines.last().is_some_and(|&(line, _)| Some(line) >= last_reply_line);
    Ok(Healed {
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
    watch: &Watch,
) -> Result<bool> {
    let source = Source::memory(text, watch);
    let draft = Draft::new(vec![source], false);
    // The text is only a sketch, so a fix can fail on it. The caller then heals the whole text.
    let plan = repair::plan(survey(source)?, draft, Purpose::in_memory(options));
    Ok(plan.is_ok_and(|Plan { report, .. }| report.findings.is_empty() && report.remaining.is_none()))
}

fn survey_store(source: Source) -> Result<ClaudeTranscript> {
    ClaudeTranscript::survey(source, Mode::Store)
}

#[napi(catch_unwind, ts_return_type = "Promise<Healed>")]
pub fn heal_entries<'env>(
    env: &'env Env,
    job: &mut Job,
    options: RuleOptions,
) -> napi::Result<PromiseRaw<'env, Healed>> {
    let text = job.take_text();
    job.run(env, move |watch| {
        let store = survey_store(Source::memory(&text, watch))?;
        let last_reply = store.last_reply_line();
        heal(&text, store, last_reply, &options.with_mode(Mode::Store), watch)
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<boolean>")]
pub fn are_entries_healthy<'env>(
    env: &'env Env,
    job: &mut Job,
    options: RuleOptions,
) -> napi::Result<PromiseRaw<'env, bool>> {
    let text = job.take_text();
    job.run(env, move |watch| is_healthy(&text, survey_store, &options.with_mode(Mode::Store), watch))
}

#[napi(catch_unwind, ts_return_type = "Promise<Healed>")]
pub fn heal_messages<'env>(
    env: &'env Env,
    job: &mut Job,
    options: RuleOptions,
) -> napi::Result<PromiseRaw<'env, Healed>> {
    let text = job.take_text();
    job.run(env, move |watch| {
        heal(&text, Request::survey(Source::memory(&text, watch))?, None, &options.with_mode(Mode::Full), watch)
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<boolean>")]
pub fn are_messages_healthy<'env>(
    env: &'env Env,
    job: &mut Job,
    options: RuleOptions,
) -> napi::Result<PromiseRaw<'env, bool>> {
    let text = job.take_text();
    job.run(env, move |watch| is_healthy(&text, Request::survey, &options.with_mode(Mode::Full), watch))
}
