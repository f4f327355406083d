//! Runs the rules to a fixed point, so that a second repair finds nothing, and then gives the verdict.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::apply::{self, SortedFixes};
use super::{FileEdits, Mode, Plan, Purpose, Report, Reported, State, Transcript, Unresolved};
use crate::conversation::{Cause, Conversation, Limit, Limits, Refusal};
use crate::error::{Error, Result};
use crate::jsonl::{Draft, Parser};
use crate::rules::{self, Case, Check, Finding, Fix, Progress, RecordChange, Rule, Site};

/// One fix can uncover another fault, but only a few times in a row. More rounds mean that a rule never settles.
const MOST_ROUNDS: usize = 16;

/// # Errors
/// When a file cannot be read, something is past one of our own limits, or a rule does not settle.
pub fn plan<T: Transcript>(transcript: T, draft: Draft, purpose: Purpose) -> Result<Plan> {
    let mut engine = Engine::new(transcript, draft, purpose, true);
    let mut side_files = Vec::new();
    while let Some(mut batch) = engine.next_batch()? {
        side_files.append(&mut batch.side_files);
        batch.commit(&mut engine.transcript, &mut engine.draft)?;
    }
    engine.mark_answered()?;
    side_files.sort_by(|first, second| first.name.cmp(&second.name));
    side_files.dedup_by(|first, second| first.name == second.name);
    engine.report.findings.sort_by_key(|finding| (finding.file, finding.line));
    let file_edits = |replacements| FileEdits { replacements, side_files: std::mem::take(&mut side_files) };
    Ok(Plan { edits: engine.draft.into_replacements()?.into_iter().map(file_edits).collect(), report: engine.report })
}

/// The report if no rule finds anything, else `None`. Stops at the first finding, and downscales no picture.
pub fn report_if_healthy<T: Transcript>(transcript: T, draft: Draft, purpose: Purpose) -> Result<Option<Report>> {
    let mut engine = Engine::new(transcript, draft, purpose, false);
    Ok(engine.next_batch()?.is_none().then_some(engine.report))
}

struct Engine<'a, T> {
    transcript: T,
    draft: Draft<'a>,
    purpose: Purpose<'a>,
    may_decode: bool,
    progress: Progress,
    report: Report,
    /// How many times a rule has run. They run in turn, round after round.
    turns: usize,
    /// The refusals that this repair has answered, by their record. `None` stands for the error that the host passed.
    answered: HashSet<Option<usize>>,
}

impl<'a, T: Transcript> Engine<'a, T> {
    fn new(transcript: T, draft: Draft<'a>, purpose: Purpose<'a>, may_decode: bool) -> Self {
        let may_decode = may_decode && purpose.options.mode != Mode::Scrub;
        let (progress, report, answered) = Default::default();
        Self { transcript, draft, purpose, may_decode, progress, report, turns: 0, answered }
    }

    /// The fixes of the next rule that finds something. When no rule does, notes any unresolved error in the report.
    fn next_batch(&mut self) -> Result<Option<SortedFixes>> {
        let (options, rules) = (self.purpose.options, self.transcript.rules());
        let mut conversation = self.transcript.conversation(&self.draft, options)?;
        conversation.refusals.extend(options.error.clone().map(|text| Refusal::caught(conversation.parts.len(), text)));
        for refusal in &mut conversation.refusals {
            refusal.is_answered |= self.answered.contains(&record_of(refusal));
        }
        conversation.is_foreign |=
            conversation.refusals.last().is_some_and(|last| last.cause == Cause::MissingThinking);
        let case = Case {
            conversation: &conversation,
            limits: limits(&conversation, self.purpose),
            may_decode: self.may_decode,
            stubs_huge_images: options.stubs_huge_images,
            side_folder: self.purpose.side_folder,
            progress: &self.progress,
            pairs: OnceCell::new(),
        };
        let mut found = None;
        for _ in rules {
            let rule = &rules[self.turns % rules.len()];
            self.turns += 1;
            if options.skip.iter().all(|name| name != rule.name) {
                found = Some((rule, run(rule, &self.transcript, &case)?)).filter(|(_, findings)| !findings.is_empty());
            }
            if found.is_some() {
                break;
            }
        }
        let Some((rule, findings)) = found else {
            self.report.unresolved = if options.mode == Mode::Full { unresolved(&case)? } else { None };
            let last = conversation.refusals.iter().rfind(|refusal| refusal.is_current);
            self.report.last_error = last.map(|last| super::QuotedError {
                line: last.saved.map(|(_, line)| line),
                message: last.text.clone(),
                is_answered: last.is_answered && self.answered.is_empty(),
            });
            let state = match () {
                () if self.report.unresolved.is_some() => State::Stuck,
                () if conversation.parts.is_empty() => State::Empty,
                () => State::Healthy,
            };
            self.report.state = self.report.state.min(state);
            return Ok(None);
        };
        drop(case);
        self.report.state = self.report.state.min(match rule.name {
            "final-newline" | "torn-line" | "thinking-stale" => State::Untidy,
            "missing-parent" | "parent-cycle" | "stranded-turns" | "joined-lines" | "nul-bytes" => {
                State::HistoryMissing
            }
            _ => State::Stuck,
        });
        if self.turns > MOST_ROUNDS * rules.len() {
            return Err(Error::Internal(format!("the rule {} does not settle", rule.name)));
        }
        let is_answered =
            |refusal: &&Refusal| refusal.is_current && !refusal.is_answered && rule.answers.contains(&refusal.cause);
        self.answered.extend(conversation.refusals.iter().filter(is_answered).map(record_of));
        let fixes = report(&self.transcript, &self.draft, rule.name, findings, &mut self.report.findings)?;
        Ok(Some(apply::prepare(&conversation, fixes, &mut self.progress, &mut self.report.counts)))
    }

    /// Notes in the transcript which errors have been dealt with. Otherwise they would still be current, and the next
    /// repair would look for another culprit, or call them incurable.
    fn mark_answered(&mut self) -> Result<()> {
        if self.purpose.options.mode != Mode::Full || self.answered.is_empty() {
            return Ok(());
        }
        let conversation = self.transcript.conversation(&self.draft, self.purpose.options)?;
        let records =
            conversation.refusals.iter().filter_map(record_of).filter(|&record| self.answered.contains(&Some(record)));
        let fixes = records.map(|record| Fix::Record { record, change: RecordChange::MarkAnswered }).collect();
        let batch = apply::prepare(&conversation, fixes, &mut self.progress, &mut self.report.counts);
        batch.commit(&mut self.transcript, &mut self.draft)
    }
}

fn record_of(refusal: &Refusal) -> Option<usize> {
    refusal.saved.map(|(record, _)| record)
}

fn run<T>(rule: &Rule<T>, transcript: &T, case: &Case) -> Result<Vec<Finding>> {
    case.conversation.watch().step()?;
    match rule.check {
        Check::Shared(check) => check(case),
        Check::Own(check) => check(transcript, case),
    }
}

fn limits(conversation: &Conversation, purpose: Purpose) -> Limits {
    let given = conversation.api.limits.with_all(&purpose.options.limits);
    conversation.refusals.iter().fold(given, |limits, refusal| match (refusal.cause, refusal.figures.limit) {
        // The window that an old error named must not shorten the session again at every later check.
        (Cause::Over(Limit::Tokens), _) => limits,
        // A marker strips a picture however old it is, so its limit still counts: a smaller picture beats none.
        (Cause::Over(limit), Some(value))
            if refusal.is_current || (refusal.is_marker && refusal.cause.is_about_picture()) =>
        {
            limits.at_most(limit, value)
        }
        _ => limits,
    })
}

fn unresolved(case: &Case) -> Result<Option<Unresolved>> {
    let mut tried = Vec::new();
    for refusal in case.conversation.refusals.iter().rev() {
        // Each cause is tried once: a stuck session repeats its error, and each try reads the conversation.
        if !refusal.is_current
            || refusal.is_answered
            || matches!(refusal.cause, Cause::Unrelated | Cause::Disconnected)
            || tried.contains(&refusal.cause)
        {
            continue;
        }
        tried.push(refusal.cause);
        if !rules::is_cause_gone(case, refusal)? {
            return Ok(Some(Unresolved { line: refusal.saved.map(|(_, line)| line), message: refusal.text.clone() }));
        }
    }
    Ok(None)
}

/// Adds the findings to `reported`, and returns their fixes.
fn report<T: Transcript>(
    transcript: &T,
    draft: &Draft,
    rule: &'static str,
    findings: Vec<Finding>,
    reported: &mut Vec<Reported>,
) -> Result<Vec<Fix>> {
    let (mut all_fixes, mut parser, mut last) = (Vec::new(), Parser::default(), None);
    for Finding { site, detail, fixes } in findings {
        let (file, line, uuid) = match site {
            Site::Line { file, line } => (file, line, None),
            Site::Record(record) => {
                let extent = transcript.extent(record);
                // A record may have thousands of findings in a row, so it is parsed for its uuid only once.
                if last.as_ref().is_none_or(|(of, _)| *of != record) {
                    let json = draft.read(extent, 0..extent.len)?;
                    last = Some((record, parser.parse(&json).and_then(|value| value.get("uuid").text())));
                }
                (extent.file, extent.line, last.as_ref().and_then(|(_, uuid)| uuid.clone()))
            }
        };
        crate::memory::reserve(reported, 1);
        reported.push(Reported { rule, file, line, uuid, detail, context: super::Context::default() });
        all_fixes.extend(fixes);
    }
    Ok(all_fixes)
}
