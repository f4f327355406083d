//! The files that one conversation is read from, and the plan for them. Only a Codex fork has more than one.

use std::path::{Path, PathBuf};

use super::Agent;
use crate::agents::claude::repair::ClaudeTranscript;
use crate::agents::codex::files::Lineage;
use crate::agents::codex::repair::CodexTranscript;
use crate::error::{Error, Result};
use crate::import::Input;
use crate::jsonl::{Draft, Original, Source};
use crate::repair::{self, Mode, Plan, Purpose, Report};
use crate::watch::Watch;

pub struct Holders {
    pub agent: Agent,
    /// The conversation's own file, then the files that it inherits from, newest first. Each inherited file comes with
    /// the offset at which the inherited part ends.
    pub files: Vec<(PathBuf, Option<u64>)>,
}

pub struct Opened {
    pub original: Original,
    /// What a compressed file holds.
    pub expanded: Option<Vec<u8>>,
    end: Option<u64>,
}

impl Holders {
    pub fn of(path: &Path, agent: Agent, watch: &Watch) -> Result<Self> {
        let mut files = vec![(path.to_owned(), None)];
        if agent == Agent::Codex {
            let ancestors = Lineage::of(&Input::open(path, watch)?)?.ancestors.into_iter();
            files.extend(ancestors.map(|ancestor| (ancestor.path, Some(ancestor.base.end_offset.unwrap_or(u64::MAX)))));
        }
        Ok(Self { agent, files })
    }

    /// For `map_err`: adds the path of file `index` to an error, unless that is the conversation's own file.
    pub fn in_file(&self, index: usize) -> impl Fn(Error) -> Error {
        move |error| if index == 0 { error } else { Error::about(&self.files[index].0)(error) }
    }

    pub fn open(&self, watch: &Watch) -> Result<Vec<Opened>> {
        let open = |(path, end): &(PathBuf, Option<u64>)| {
            let expanded = if self.agent == Agent::Codex { Input::open(path, watch)?.expanded()? } else { None };
            Ok(Opened { original: Original::open(path)?, expanded, end: *end })
        };
        self.files.iter().enumerate().map(|(index, file)| open(file).map_err(self.in_file(index))).collect()
    }

    pub fn plan(&self, sources: Vec<Source>, purpose: Purpose) -> Result<Plan> {
        if self.agent == Agent::Claude {
            return repair::plan(
                ClaudeTranscript::survey(sources[0], purpose.options.mode)?,
                Draft::new(sources, false),
                purpose,
            );
        }
        let draft = CodexTranscript::draft(sources);
        repair::plan(CodexTranscript::survey(&self.files[0].0, &draft)?, draft, purpose)
    }

    pub fn report_if_healthy(&self, sources: Vec<Source>, purpose: Purpose) -> Result<Option<Report>> {
        match (self.agent, purpose.options.mode) {
            // The scrub has had its first look.
            (Agent::Claude, Mode::Scrub) => Ok(None),
            (Agent::Claude, mode) => repair::report_if_healthy(
                ClaudeTranscript::survey(sources[0], mode)?,
                Draft::new(sources, false),
                purpose,
            ),
            (Agent::Codex, _) => {
                let draft = CodexTranscript::draft(sources);
                repair::report_if_healthy(CodexTranscript::survey(&self.files[0].0, &draft)?, draft, purpose)
            }
        }
    }
}

pub fn sources<'a>(files: &'a [Opened], watch: &'a Watch) -> Result<Vec<Source<'a>>> {
    let source = |file: &'a Opened| {
        let whole = file
            .expanded
            .as_ref()
            .map_or_else(|| file.original.settled(watch), |text| Ok(Source::memory(text, watch)))?;
        let Some(end) = file.end else { return Ok(whole) };
        // Cut at a line's start, so that an offset which has shifted does not make a sound record look torn.
        let inherited = whole.prefix(end.min(whole.len));
        Ok(inherited.prefix(inherited.last_line_start()?))
    };
    files.iter().map(source).collect()
}
