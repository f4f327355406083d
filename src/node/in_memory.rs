//! Repairs store entries or request messages that a host holds in memory. JavaScript first writes them to the job, as
//! one JSON line each.

use napi_derive::napi;

use super::Promise;
use super::job::Job;
use super::repair::{Finding, RuleOptions};
use crate::agents::claude::repair::ClaudeTranscript;
use crate::agents::messages::Request;
use crate::jsonl::{Draft, Source};
use crate::repair::{self, Mode, Plan, Remaining, RepairContext};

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
    #[napi(readonly)]
    pub is_healthy: bool,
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

/// Repairs the job's text, which holds the entries of a store or the messages of a request.
#[napi(catch_unwind)]
pub fn repair_in_memory(job: &mut Job, is_store: bool, rules: RuleOptions) -> Promise<Repaired> {
    let text = job.take_text();
    let options = rules.with_mode(if is_store { Mode::Store } else { Mode::Full });
    job.run(move |context| {
        let source = Source::memory(&text, context);
        let draft = Draft::new(vec![source], false);
        let repair_context = RepairContext::in_memory(&options);
        let mut last_reply_line = None;
        let Plan { mut edits, report } = if is_store {
            let store = ClaudeTranscript::survey(source, Mode::Store)?;
            last_reply_line = store.last_reply_line();
            repair::plan(store, draft, repair_context)?
        } else {
            repair::plan(Request::survey(source)?, draft, repair_context)?
        };
        let lines = repair::changed_lines(&text, edits.remove(0).replacements);
        Ok(Repaired {
            is_new: lines.last().is_some_and(|&(line, _)| Some(line) >= last_reply_line),
            is_healthy: report.findings.is_empty() && report.remaining.is_none(),
            lines: lines.into_iter(),
            findings: report.findings.into_iter(),
            remaining: report.remaining,
        })
    })
}
