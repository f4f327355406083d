//! Runs the rules repeatedly until none finds anything, so that a second repair has nothing to do.

use std::cell::OnceCell;

use super::apply::{self, SortedFixes};
use super::reporter::Reporter;
use super::{
    FileEdits, HandledErrors, Mode, Plan, Reason, RepairContext, Report, RuleSettings, State, Transcript, verdict,
};
use crate::api_error::{Cause, ErrorStatus};
use crate::conversation::Conversation;
use crate::error::{Error, Result};
use crate::jsonl::Draft;
use crate::limits::{Limit, Limits};
use crate::rules::{Decoder, Finding, Harm, ListedRule, Progress, RuleContext, RuleName, SideFile, Site, last_resort};

/// The most passes over the list of rules. One fix can uncover another fault, but only a few times in a row, so more
/// passes mean that some rule's fix does not work.
const MAX_PASSES: usize = 16;

/// Plans the repair of `transcript`, and returns the report and the edits for each file.
///
/// # Errors
///
/// Fails if a file cannot be read, the input exceeds one of threadmend's own limits, or a rule never stops finding
/// faults.
pub fn plan<T: Transcript>(transcript: T, draft: Draft, repair_context: RepairContext) -> Result<Plan> {
    let mut engine = Engine {
        transcript,
        draft,
        repair_context,
        decoder: Decoder::default(),
        progress: Progress::default(),
        report: Report::default(),
        side_files: Vec::new(),
        rule_runs: 0,
        has_changed_request: false,
        handled: HandledErrors::default(),
    };
    loop {
        engine.run_rules()?;
        engine.mark_errors()?;
        if !engine.transcript.advance(repair_context.options) {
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

struct Engine<'a, T> {
    transcript: T,
    draft: Draft<'a>,
    repair_context: RepairContext<'a>,
    decoder: Decoder,
    progress: Progress,
    report: Report,
    side_files: Vec<SideFile>,
    /// The number of rule runs on the current section of the transcript. The rules run in a cycle, so this also selects
    /// the next one.
    rule_runs: usize,
    has_changed_request: bool,
    /// The errors that the repair of the current section has handled, as of the last time that no rule found anything.
    handled: HandledErrors,
}

impl<T: Transcript> Engine<'_, T> {
    fn run_rules(&mut self) -> Result<()> {
        let rules = self.transcript.rules();
        self.rule_runs = 0;
        self.has_changed_request = false;
        self.progress.runs.clear();
        self.progress.fixed.clear();
        while let Some(mut fixes) = self.next_batch(&rules)? {
            self.side_files.append(&mut fixes.side_files);
            fixes.commit(&mut self.transcript, &mut self.draft)?;
        }
        Ok(())
    }

    /// Returns the fixes of the next rule that finds something. If no rule does, this writes the verdict into the
    /// report, and runs the last resort if the caller has asked for it.
    fn next_batch(&mut self, rules: &[ListedRule<T>]) -> Result<Option<SortedFixes>> {
        let options = self.repair_context.options;
        let mode = self.transcript.mode();
        let conversation = conversation(&self.transcript, &self.draft, options, &self.progress)?;
        let context = RuleContext {
            conversation: &conversation,
            limits: limits(&conversation, options),
            decoder: &self.decoder,
            may_rescale: mode != Mode::Scrub,
            is_scrub: mode == Mode::Scrub || options.is_for_scrub,
            stubs_huge_images: options.stubs_huge_images,
            side_folder: self.repair_context.side_folder,
            progress: &self.progress,
            pairs: OnceCell::new(),
        };
        // The last error is read before any fix is made, since a fix can remove the error's record.
        if self.rule_runs == 0 && mode != Mode::Scrub {
            self.report.last_error = verdict::last_error(&conversation);
        }
        let run = |rule: &ListedRule<T>| {
            conversation.job().step()?;
            let may_run = !options.skip.contains(&rule.name) && !is_withheld(rule, &conversation, options);
            if may_run { rule.run(&self.transcript, &context) } else { Ok(Vec::new()) }
        };
        let last_resort = ListedRule::from(&last_resort::RULE);
        let mut rule = &last_resort;
        let mut findings = Vec::new();
        for _ in rules {
            rule = &rules[self.rule_runs % rules.len()];
            self.rule_runs += 1;
            findings = run(rule)?;
            if !findings.is_empty() {
                break;
            }
        }
        if findings.is_empty() && mode != Mode::Scrub {
            let withheld_rule = |cause| {
                for rule in rules.iter().filter(|rule| rule.causes.contains(&cause)) {
                    if is_withheld(rule, &conversation, options) && !rule.run(&self.transcript, &context)?.is_empty() {
                        return Ok(Some(rule.name));
                    }
                }
                Ok(None)
            };
            self.report.remaining = verdict::remaining(&context, options, self.has_changed_request, withheld_rule)?;
            let reason = self.report.remaining.as_ref().map(|remaining| remaining.reason);
            let otherwise = if conversation.parts.is_empty() { State::Empty } else { State::Healthy };
            self.report.state = self.report.state.min(reason.map_or(otherwise, State::from));
            self.handled = handled_errors(&conversation, has_taken_last_resort(&self.progress));
            if options.is_last_resort && reason == Some(Reason::NoRule) {
                rule = &last_resort;
                findings = run(rule)?;
            }
        }
        if findings.is_empty() {
            return Ok(None);
        }
        drop(context);
        tracing::debug!(rule = %rule.name, findings = findings.len(), "a rule fires");
        if self.rule_runs > MAX_PASSES * rules.len() {
            return Err(Error::Internal(format!("the rule {} does not settle", rule.name)));
        }
        record_attempt(&mut self.progress, rule, &findings);
        let harm = findings.iter().map(|finding| finding.harm.unwrap_or(rule.harm)).min().unwrap_or(rule.harm);
        self.has_changed_request |= harm != Harm::None;
        // The last resort is a guess, so its findings, and any that follow from them, do not change the reported state.
        if !has_taken_last_resort(&self.progress) {
            self.report.state = self.report.state.min(State::from(harm));
        }

        let mut reporter = Reporter::new(&self.transcript, &conversation);
        let mut fixes = Vec::new();
        for finding in findings {
            self.report.findings.push(reporter.report(rule.name, &finding)?);
            fixes.extend(finding.fixes);
        }
        Ok(Some(apply::prepare(&conversation, fixes, rule.is_universal, &mut self.progress, &mut self.report.counts)))
    }

    /// Marks the handled errors in the transcript. Without a mark, the next repair would look for a second cause of the
    /// same error, and remove more, before any client has tried this repair.
    fn mark_errors(&mut self) -> Result<()> {
        let mut handled = std::mem::take(&mut self.handled);
        if self.transcript.mode() == Mode::Scrub || !self.has_changed_request {
            return Ok(());
        }
        handled.mark.is_client_open = self.repair_context.is_client_open;
        // An open client still has the faults in memory, so it can get an error about them after the repair.
        if handled.mark.is_client_open && handled.mark.causes.is_empty() {
            handled.mark.add(self.progress.fixed.iter().map(Cause::to_string));
        }
        self.transcript.mark_errors(&mut self.draft, handled)
    }
}

fn conversation<'a, T: Transcript>(
    transcript: &'a T,
    draft: &'a Draft<'a>,
    options: &RuleSettings,
    progress: &Progress,
) -> Result<Conversation<'a>> {
    let mut conversation = transcript.conversation(draft, options)?;
    for error in &mut conversation.errors {
        error.parts = error.parts.min(conversation.parts.len());
        error.is_fixed = error.status != ErrorStatus::Past && progress.fixed.contains(&error.cause);
        tracing::trace!(
            line = error.saved.map(|(_, line)| line), cause = %error.cause, status = ?error.status, "an error"
        );
    }
    conversation.is_foreign |= conversation.errors.last().is_some_and(|last| last.cause == Cause::MissingThinking);
    Ok(conversation)
}

/// Returns whether a scrub must skip this rule because it would shorten the conversation.
///
/// The host may have switched to a larger model since an error was saved, and the transcript does not show that. So a
/// scrub shortens only if its caller gives the limit, or passes an error that the rule fixes. If the passed error names
/// no cause, such as "the process exited", the newest error with a known cause is used instead.
fn is_withheld<T>(rule: &ListedRule<T>, conversation: &Conversation, options: &RuleSettings) -> bool {
    if !options.is_for_scrub || rule.shortens_to.is_none_or(|limit| options.has_limit(limit)) {
        return false;
    }
    let is_passed =
        conversation.errors.last().is_some_and(|last| last.saved.is_none() && last.cause.may_be_in_history());
    let newest = conversation.errors.iter().rfind(|error| error.cause.is_known());
    !(is_passed && newest.is_some_and(|error| rule.causes.contains(&error.cause)))
}

fn has_taken_last_resort(progress: &Progress) -> bool {
    progress.runs.contains_key(&RuleName::LastResort)
}

/// Returns the errors that count as handled if the repair has changed the request. Any change may have fixed an error
/// with an unknown cause, but an error with a known cause is handled only if a rule for that cause found something.
fn handled_errors(conversation: &Conversation, is_last_resort: bool) -> HandledErrors {
    let mut handled = HandledErrors::default();
    let mut causes = Vec::new();
    for error in conversation.errors.iter().filter(|error| error.is_unhandled()) {
        let names_no_cause = !error.cause.is_known() && error.cause != Cause::Elsewhere;
        if error.is_fixed || names_no_cause || is_last_resort {
            match error.saved {
                Some((record, _)) => handled.saved.push((record, error.cause_name())),
                None => handled.has_passed_error = true,
            }
            causes.push(error.cause_name());
        }
    }
    handled.mark.add(causes);
    handled
}

fn record_attempt<T>(progress: &mut Progress, rule: &ListedRule<T>, findings: &[Finding]) {
    *progress.runs.entry(rule.name).or_default() += 1;
    progress.fixed.extend(rule.causes);
    for finding in findings {
        if let Site::Record(record) = finding.site {
            progress.tried.insert((rule.name, record));
        }
    }
}

/// Returns the API's limits, overridden by the caller's options and lowered to the limits that errors name.
fn limits(conversation: &Conversation, options: &RuleSettings) -> Limits {
    let mut limits = conversation.api.limits.with_all(&options.limits);
    for error in &conversation.errors {
        let (Cause::Over(limit), Some(value)) = (error.cause, error.figures.limit) else { continue };
        // Even an old error can make the client strip an image on every load. Its limit still applies, because a
        // smaller image is better than none.
        let counts = error.is_active() || (error.is_marker && error.cause.is_about_image());
        // The `too-long` rule takes the window from the error itself, because it must do so only once.
        if counts && !options.overrides_limit_of(error) && limit != Limit::Tokens {
            limits = limits.at_most(limit, value);
        }
    }
    limits
}
