use std::fs;
use std::path::Path;

use serde_json::Value as Tree;

use crate::agents::backend::Links;
use crate::agents::claude::repair::{ClaudeTranscript, ScrubNeed, first_look};
use crate::agents::codex::repair::CodexTranscript;
use crate::agents::messages::API;
use crate::agents::{Agent, Environment, Homes};
use crate::api_error::MARK;
use crate::conversation::{Depth, Media};
use crate::error::{Error, Result};
use crate::image::Format;
use crate::job::JobContext;
use crate::jsonl::{Draft, Source, Span};
use crate::repair::{self, Counts, Mode, Options, Plan, RepairContext, Report};
use crate::rules::image::is_over;
use crate::sessions::undo::{UndoSettings, undo_session};
use crate::sessions::{self, Backends, Settings};

fn options(mode: Mode) -> Options {
    Options { mode, stubs_huge_images: true, ..Options::default() }
}

pub fn applied(text: &[u8], mut plan: Plan) -> (Vec<u8>, Report) {
    let (mut repaired, mut copied) = (Vec::new(), 0);
    for (range, with) in plan.edits.remove(0).replacements {
        repaired.extend([&text[copied..range.start as usize], &with].concat());
        copied = range.end as usize;
    }
    repaired.extend(&text[copied..]);
    (repaired, plan.report)
}

/// Nothing for text that is no transcript.
fn repaired(text: &[u8], mode: Mode) -> Option<(Vec<u8>, Report)> {
    repaired_saving_to(None, text, mode)
}

fn repaired_saving_to(side_folder: Option<&Path>, text: &[u8], mode: Mode) -> Option<(Vec<u8>, Report)> {
    let (job, options) = (JobContext::default(), options(mode));
    let (source, repair_context) =
        (Source::memory(text, &job), RepairContext { side_folder, ..RepairContext::in_memory(&options) });
    let plan = ClaudeTranscript::survey(source, mode)
        .and_then(|transcript| repair::plan(transcript, Draft::new(vec![source], false), repair_context));
    let (repaired, report) = match plan {
        Err(Error::UnknownFormat(_) | Error::IndentedRecord { .. }) => return None,
        plan => applied(text, plan.unwrap()),
    };
    assert!(
        mode != Mode::Scrub
            || report.findings.is_empty()
            || first_look(source, &options).unwrap() != ScrubNeed::Nothing,
        "the first look missed it"
    );
    Some((repaired, report))
}

fn plan_rollout(text: &[u8]) -> Result<Plan> {
    let (job, options) = (JobContext::default(), options(Mode::Full));
    let draft = CodexTranscript::draft(vec![Source::memory(text, &job)]);
    let path = Path::new("/rollout-2026-01-02T03-04-05-0199aaaa-0000-7000-8000-000000000001.jsonl");
    repair::plan(CodexTranscript::survey(path, &draft)?, draft, RepairContext::in_memory(&options))
}

fn is_damaged(text: &[u8], line: u32) -> bool {
    let line = text.split(|&byte| byte == b'\n').nth(line as usize - 1).unwrap();
    crate::jsonl::Parser::default().parse(line).is_none()
}

/// Every edit of a rollout is as long as what it replaces, or is added at the end; and a second repair finds nothing.
pub fn assert_no_byte_moves(text: &[u8]) {
    let plan = match plan_rollout(text) {
        Err(Error::UnknownFormat(_)) => return,
        // Only a header, or a line of several records, cannot be cured at the thread's end instead.
        Err(Error::NoRoom { line }) if line == 1 || is_damaged(text, line) => return,
        plan => plan.unwrap(),
    };
    for (range, with) in &plan.edits[0].replacements {
        assert!(
            range.end - range.start == with.len() as u64 || range.start == text.len() as u64,
            "{range:?} becomes {} bytes",
            with.len()
        );
    }
    let (once, report) = applied(text, plan);
    assert_eq!(once == text, report.findings.is_empty());
    let again = plan_rollout(&once).unwrap().report.findings;
    let [before, after] = [text, &once].map(String::from_utf8_lossy);
    assert!(again.is_empty(), "{before}\n{:#?}\n{after}\n{again:#?}", report.findings);
}

/// A repair changes the text exactly when it reports something, and a second one finds nothing.
pub fn assert_repair_settles(text: &[u8]) {
    for mode in [Mode::Scrub, Mode::Full] {
        let Some((once, report)) = repaired(text, mode) else { continue };
        assert_eq!(once == text, report.findings.is_empty());
        let (_, again) = repaired(&once, mode).expect("a transcript stays one");
        let [before, after] = [text, &once].map(String::from_utf8_lossy);
        assert!(again.findings.is_empty(), "{before}\n{:#?}\n{after}\n{:#?}", report.findings, again.findings);
    }
}

/// Each step of the last resort leaves a session in which no rule finds anything.
pub fn assert_last_resort_settles(text: &[u8]) {
    let job = JobContext::default();
    let refused = Options { error: Some("400 Rejected".to_owned()), is_last_resort: true, ..options(Mode::Full) };
    let Some((mut text, _)) = repaired(text, Mode::Full) else { return };
    for _ in 0..4 {
        let source = Source::memory(&text, &job);
        let transcript = ClaudeTranscript::survey(source, Mode::Full).unwrap();
        let plan = repair::plan(transcript, Draft::new(vec![source], false), RepairContext::in_memory(&refused));
        let (after, report) = applied(&text, plan.unwrap());
        let again = repaired(&after, Mode::Full).unwrap().1.findings;
        let [shown_before, shown_after] = [&text, &after].map(|text| String::from_utf8_lossy(text));
        assert!(again.is_empty(), "{shown_before}\n{:#?}\n{shown_after}\n{again:#?}", report.findings);
        // Without the mark, the same error counts as a new one.
        text = shown_after.replace(MARK, "unmarked").into_bytes();
    }
}

/// If `check` sees an active error, a plain scrub leaves no fault but those that only shortening would fix, and it
/// shortens nothing. Returns whether `check` saw both such an error and such a fault.
#[cfg(test)]
pub fn assert_scrub_fixes_what_check_finds(text: &[u8]) -> bool {
    use crate::rules::RuleName::{ImageCount, RequestSize, TooLong, UnknownBlock};
    const SHORTENING: [crate::rules::RuleName; 4] = [TooLong, ImageCount, RequestSize, UnknownBlock];

    let Some((_, checked)) = repaired(text, Mode::Full) else { return false };
    let is_active = checked.last_error.is_some_and(|error| !error.is_handled && !error.message.contains("529"));
    if !is_active || checked.findings.iter().all(|finding| SHORTENING.contains(&finding.rule)) {
        return false;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("projects/p/session.jsonl");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    let environment = Environment { user_home: folder.path().join("home"), ..Environment::default() };
    let backends = Backends::new(Homes { environment, ..Homes::default() });
    let settings = Settings { rules: options(Mode::Scrub), is_forced: true, ..Settings::default() };
    let scrubbed = sessions::scrub(&backends, &path, settings, &JobContext::default()).unwrap().remove(0);
    assert!(scrubbed.report.unwrap().findings.iter().all(|finding| !SHORTENING.contains(&finding.rule)));

    let (scrubbed_text, job) = (fs::read(&path).unwrap(), JobContext::default());
    let source = Source::memory(&scrubbed_text, &job);
    let check = Options { skip: SHORTENING.to_vec(), ..options(Mode::Full) };
    let transcript = ClaudeTranscript::survey(source, Mode::Full).unwrap();
    let left =
        repair::plan(transcript, Draft::new(vec![source], false), RepairContext::in_memory(&check)).unwrap().report;
    assert!(left.findings.is_empty(), "{}\n{:#?}", String::from_utf8_lossy(text), left.findings);
    true
}

/// On disk, with the journal and the side files.
pub fn assert_undo_is_exact(text: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = &crate::fs::real_path(folder.path()).unwrap().join("session.jsonl");
    let in_memory = repaired_saving_to(Some(&path.with_extension("").join("tool-results")), text, Mode::Full);
    let Some((expected, _)) = in_memory.filter(|(_, report)| !report.findings.is_empty()) else { return };
    fs::write(path, text).unwrap();
    let environment = Environment { user_home: path.with_file_name("home"), ..Environment::default() };
    let backends = Backends::new(Homes { environment, ..Homes::default() });
    let settings = Settings { rules: options(Mode::Full), keeps_journal: true, ..Settings::default() };
    if !backends
        .identify(path, Links::Ignore, &JobContext::default())
        .is_ok_and(|session| session.agent == Agent::Claude)
    {
        return;
    }
    sessions::repair_file(&backends, path, &settings, &JobContext::default()).unwrap();
    assert!(fs::read(path).unwrap() == expected, "the file differs from the repair in memory");
    let own = backends.identify_repaired(path, &JobContext::default()).unwrap();
    assert_eq!(undo_session(&own, true, UndoSettings::default(), &JobContext::default()).unwrap().remaining, 0);
    assert!(fs::read(path).unwrap() == text, "the undo is not exact");
}

/// The scrub, which passes over most lines, counts what a plain parse of each line counts.
pub fn assert_scrub_misses_nothing(text: &[u8]) {
    for line in text.split(|&byte| byte == b'\n') {
        if let Ok(record) = serde_json::from_slice::<Tree>(line) {
            assert_eq!(repaired(line, Mode::Scrub).unwrap().1.counts, count_plainly(&record));
        }
    }
}

fn count_plainly(record: &Tree) -> Counts {
    let content = match record["type"].as_str() {
        Some("user") => &record["message"]["content"],
        Some("assistant") if record["isApiErrorMessage"] != true => &record["message"]["content"],
        Some("attachment") if record["attachment"]["type"] == "queued_command" => &record["attachment"]["prompt"],
        _ => &Tree::Null,
    };
    let blocks = || content.as_array().into_iter().flatten();
    let nested =
        blocks().filter(|block| block["type"] == "tool_result").filter_map(|result| result["content"].as_array());
    let mut counts = Counts::default();
    for block in blocks().chain(nested.flatten()) {
        let source = &block["source"];
        if block["type"] == "image" && source["type"].as_str().is_none_or(|kind| kind == "base64") {
            let data = source["data"].as_str().unwrap_or_default().as_bytes();
            let declared = Format::ALL.into_iter().find(|format| source["media_type"] == format.media_type());
            let image = Media::new(true, Span::default(), Some(data), declared, Depth::Labels);
            if image.is_broken() || is_over(&image, &API.limits, 0) {
                counts.stubbed += 1;
            } else if image.is_mislabelled() || !image.is_strict {
                counts.corrected += 1;
            }
        } else if block["type"] == "text" && block["text"].as_str().is_some_and(crate::jsonl::is_blank) {
            counts.cache_stripped += u32::from(block.get("cache_control").is_some());
        }
    }
    counts
}
