//! Runs the rules to a fixed point, so that a second repair finds nothing.

use std::cell::OnceCell;

use foldhash::HashSet;

use super::apply::{self, SortedFixes};
use super::context::Reporter;
use super::{FileEdits, Mode, Plan, Purpose, Report, Reported, Spending, State, Transcript, verdict};
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::Draft;
use crate::limits::{Limit, Limits};
use crate::refusal::{Cause, Refusal, Standing};
use crate::rules::{Case, Decoder, Finding, Harm, Listed, Progress, RuleName, Site, last_resort};
use crate::undo::SideFile;

/// One fix can uncover another fault, but only a few times in a row. More rounds mean that a rule never settles.
const MOST_ROUNDS: usize = 16;

/// # Errors
/// When a file cannot be read, something is past one of our own limits, or a rule does not settle.
pub fn plan<T: Transcript>(transcript: T, draft: Draft, purpose: Purpose) -> Result<Plan> {
    let mut engine = Engine::new(transcript, draft, purpose, true);
    loop {
        engine.settle()?;
        engine.spend_errors()?;
        if !engine.transcript.advance(purpose) {
            break;
        }
    }
    let Engine { transcript, mut draft, mut report, mut side_files, .. } = engine;
    transcript.finish(&mut draft, &mut report.findings)?;
    side_files.sort_by(|first, second| first.name.cmp(&second.name));
    side_files.dedup_by(|first, second| first.name == second.name);
    report.findings.sort_by_key(|finding| (finding.file, finding.line));
    let file_edits = |replacements| FileEdits { replacements, side_files: std::mem::take(&mut side_files) };
    Ok(Plan { edits: draft.into_replacements()?.into_iter().map(file_edits).collect(), report })
}

/// The report if no rule finds anything, else `None`. Stops at the first finding, and downscales no picture.
pub fn report_if_healthy<T: Transcript>(transcript: T, draft: Draft, purpose: Purpose) -> Result<Option<Report>> {
    let mut engine = Engine::new(transcript, draft, Purpose { side_folder: None, ..purpose }, false);
    loop {
        if engine.next_batch(&engine.transcript.rules())?.is_some() {
            return Ok(None);
        }
        if !engine.transcript.advance(purpose) {
            return Ok(Some(engine.report));
        }
    }
}

struct Engine<'a, T> {
    transcript: T,
    draft: Draft<'a>,
    purpose: Purpose<'a>,
    may_rescale: bool,
    decoder: Decoder,
    progress: Progress,
    report: Report,
    side_files: Vec<SideFile>,
    /// How many times a rule has run on this stretch. They run in turn, round after round.
    turns: usize,
    /// The refusals that this repair has answered, by their record. `None` stands for the error that the host passed.
    answered: HashSet<Option<usize>>,
    has_changed_request: bool,
    /// The errors that a change of the request spends, as last seen.
    proofs: Vec<Option<usize>>,
}

impl<'a, T: Transcript> Engine<'a, T> {
    fn new(transcript: T, draft: Draft<'a>, purpose: Purpose<'a>, may_rescale: bool) -> Self {
        let (decoder, progress, report, side_files, answered, proofs) = Default::default();
        Self {
            transcript,
            draft,
            purpose,
            may_rescale,
            decoder,
            progress,
            report,
            side_files,
            turns: 0,
            answered,
            has_changed_request: false,
            proofs,
        }
    }

    fn settle(&mut self) -> Result<()> {
        let rules = self.transcript.rules();
        (self.turns, self.has_changed_request) = (0, false);
        self.progress.runs.clear();
        while let Some(mut fixes) = self.next_batch(&rules)? {
            self.side_files.append(&mut fixes.side_files);
            fixes.commit(&mut self.transcript, &mut self.draft)?;
        }
        Ok(())
    }

    /// The fixes of the next rule that finds something. When no rule does, it writes the verdict into the report.
    fn next_batch(&mut self, rules: &[Listed<T>]) -> Result<Option<SortedFixes>> {
        let (options, mode) = (self.purpose.options, self.transcript.mode());
        let conversation = conversation(&self.transcript, &self.draft, self.purpose, &self.answered)?;
        let case = Case {
            conversation: &conversation,
            limits: limits(&conversation, self.purpose),
            decoder: &self.decoder,
            may_rescale: self.may_rescale && mode != Mode::Scrub,
            is_scrub: mode == Mode::Scrub || options.also_scrubs,
            stubs_huge_images: options.stubs_huge_images,
            side_folder: self.purpose.side_folder,
            progress: &self.progress,
            pairs: OnceCell::new(),
        };
        // Taken before any fix, since a fix can remove the error's record.
        if self.turns == 0 && mode != Mode::Scrub {
            self.report.last_error = verdict::last_error(&case);
        }
        let run = |rule: &Listed<T>| {
            conversation.watch().step()?;
            if options.skip.contains(&rule.name) { Ok(Vec::new()) } else { rule.run(&self.transcript, &case) }
        };
        let last_resort = Listed::from(&last_resort::RULE);
        let (mut rule, mut findings) = (&last_resort, Vec::new());
        for _ in rules {
            rule = &rules[self.turns % rules.len()];
            self.turns += 1;
            findings = run(rule)?;
            if !findings.is_empty() {
                break;
            }
        }
        if findings.is_empty() && mode != Mode::Scrub {
            self.proofs = conversation.refusals.iter().filter(|refusal| refusal.is_proof()).map(record_of).collect();
            let is_refused = verdict::give(&case, options, self.has_changed_request, &mut self.report)?;
            // A repair that has changed the request may have cured it already, which only the next request shows.
            if is_refused && options.is_last_resort && !self.has_changed_request {
                (rule, findings) = (&last_resort, run(&last_resort)?);
            }
        }
        if findings.is_empty() {
            return Ok(None);
        }
        drop(case);
        tracing::debug!(rule = %rule.name, findings = findings.len(), "a rule fires");
        if self.turns > MOST_ROUNDS * rules.len() {
            return Err(Error::Internal(format!("the rule {} does not settle", rule.name)));
        }
        let harm = findings.iter().map(|finding| finding.harm.unwrap_or(rule.harm)).min().unwrap_or(rule.harm);
        self.has_changed_request |= harm != Harm::None;
        self.report.state = self.report.state.min(State::from(harm));
        let is_answered = |refusal: &&Refusal| refusal.is_open() && rule.answers.contains(&refusal.cause);
        self.answered.extend(conversation.refusals.iter().filter(is_answered).map(record_of));
        record_attempt(&mut self.progress, rule.name, &findings);

        let (mut reporter, mut fixes) = (Reporter::new(&self.transcript, &conversation), Vec::new());
        for finding in findings {
            crate::memory::reserve(&mut self.report.findings, 1);
            self.report.findings.push(reporter.report(rule.name, &finding)?);
            fixes.extend(finding.fixes);
        }
        Ok(Some(apply::prepare(&conversation, fixes, rule.is_universal, &mut self.progress, &mut self.report.counts)))
    }

    /// Any change of the request spends the current errors, known or not. Otherwise the next repair would look for
    /// another culprit, or call the session stuck, before any client has tried it.
    fn spend_errors(&mut self) -> Result<()> {
        if self.transcript.mode() == Mode::Scrub || !self.has_changed_request {
            return Ok(());
        }
        // With no error, a mark only guards against one to come. One about a corrected label could cost nothing.
        let is_correction = |finding: &Reported| matches!(finding.rule, RuleName::ImageType | RuleName::Base64);
        if self.proofs.is_empty() && self.report.findings.iter().all(is_correction) {
            return Ok(());
        }
        let spending = Spending {
            errors: self.proofs.iter().flatten().copied().collect(),
            has_caught: self.proofs.contains(&None),
            is_client_open: (self.purpose.open_since)()?.is_some(),
        };
        self.transcript.spend_errors(&mut self.draft, spending)
    }
}

/// The transcript's conversation, with the host's error and with what this repair has answered.
fn conversation<'a, T: Transcript>(
    transcript: &'a T,
    draft: &'a Draft<'a>,
    purpose: Purpose,
    answered: &HashSet<Option<usize>>,
) -> Result<Conversation<'a>> {
    let mut conversation = transcript.conversation(draft, purpose)?;
    if transcript.mode() != Mode::Scrub
        && let Some(text) = &purpose.options.error
    {
        let mut caught = Refusal::caught(conversation.parts.len(), text.clone());
        if conversation.is_repair_untried {
            caught.standing = Standing::Spent;
        }
        conversation.refusals.push(caught);
    }
    conversation.leave_out_echoes()?;
    for refusal in &mut conversation.refusals {
        if refusal.is_open() && answered.contains(&record_of(refusal)) {
            refusal.standing = Standing::Answered;
        }
        tracing::trace!(line = refusal.saved.map(|(_, line)| line), cause = ?refusal.cause, standing = ?refusal.standing, "an error");
    }
    conversation.is_foreign |= conversation.refusals.last().is_some_and(|last| last.cause == Cause::MissingThinking);
    Ok(conversation)
}

fn record_of(refusal: &Refusal) -> Option<usize> {
    refusal.saved.map(|(record, _)| record)
}

fn record_attempt(progress: &mut Progress, rule: RuleName, findings: &[Finding]) {
    *progress.runs.entry(rule).or_default() += 1;
    for finding in findings {
        if let Site::Record(record) = finding.site {
            progress.tried.insert((rule, record));
        }
    }
}

fn limits(conversation: &Conversation, purpose: Purpose) -> Limits {
    let mut limits = conversation.api.limits.with_all(&purpose.options.limits);
    for refusal in &conversation.refusals {
        let (Cause::Over(limit), Some(value)) = (refusal.cause, refusal.figures.limit) else { continue };
        // A marker strips a picture however old it is, so its limit still counts: a smaller picture beats none.
        let counts = refusal.is_proof() || (refusal.is_marker && refusal.cause.is_about_picture());
        // The window is `too-long`'s to take from the error, once.
        if counts && limit != Limit::Tokens {
            limits = limits.at_most(limit, value);
        }
    }
    limits
}
