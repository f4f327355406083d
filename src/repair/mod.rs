//! Cures a transcript: outline -> rules -> a plan of edits and findings -> splices -> a journalled rewrite.

mod edit;
mod entries;
mod limits;
mod plan;
mod removal;
mod rules;
mod saved_error;
mod survey;
mod turns;

use serde::{Deserialize, Serialize};

pub use entries::heal;
#[cfg(any(test, feature = "fuzzing"))]
pub use entries::repair_in_memory;
pub use limits::Limits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// The rules that need no context, on every record, and no image is decoded.
    Scrub,
    /// Every rule, on the live thread.
    #[default]
    Full,
    /// The same for a store that is never written, so that it must be healed alike at every load.
    Store,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub mode: Mode,
    pub limits: Limits,
    /// The names of rules not to run.
    pub skip: Vec<String>,
    /// Replaces an image that is too large to decode, instead of refusing the repair.
    pub stub_huge_images: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    /// In the file as it was.
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// Never holds text of the conversation.
    pub detail: String,
}

/// The scrub's contract counts three kinds of repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub corrected: u32,
    pub stubbed: u32,
    pub cache_stripped: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub counts: Counts,
    /// A scrub has none: it only counts.
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub struct FileEdits {
    pub replacements: Vec<(std::ops::Range<u64>, Vec<u8>)>,
    pub side_files: Vec<crate::undo::SideFile>,
}

pub struct Planned {
    pub report: Report,
    pub edits: FileEdits,
}

pub fn plan(source: crate::jsonl::Source, options: &Options) -> crate::error::Result<Planned> {
    let plan = plan::Plan::make(source, survey::survey(source, options)?, options)?;
    let mut edits = FileEdits::default();
    plan.edits.render(source, &plan.outline.entries, |range, with| {
        edits.replacements.extend((!range.is_empty() || !with.is_empty()).then(|| (range, with.into())));
        Ok(())
    })?;
    Ok(Planned { report: Report { counts: plan.counts, findings: plan.findings()? }, edits })
}

pub fn report_if_healthy(source: crate::jsonl::Source, options: &Options) -> crate::error::Result<Option<Report>> {
    Ok(Some(plan(source, options)?.report).filter(|report| report.findings.is_empty()))
}

pub fn check_rule_names(names: &[String]) -> crate::error::Result<()> {
    rules::select(&Options { skip: names.to_vec(), ..Options::default() }).map(drop)
}
