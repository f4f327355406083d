//! What a picker shows of a Claude Code session.

use std::path::Path;

use super::content;
use super::prompt::Preview;
use crate::agents::backend::Listing;
use crate::agents::claude::{Record, files};
use crate::error::Result;
use crate::import::item::typed_text;
use crate::import::reader::{Catalog, Head, Listed};
use crate::import::{Input, Options, lenient};
use crate::job::JobContext;
use crate::jsonl::Value;

/// The titles and the working directory that later records set. The last record of each kind wins.
#[derive(Default)]
pub struct Labels {
    given_title: Option<String>,
    generated_title: Option<String>,
    /// Where the session has moved to, as when it enters a worktree.
    cwd: Option<String>,
}

impl Labels {
    /// Every record that `observe` uses holds one of these.
    const WORDS: [&str; 2] = ["-title\"", "\"relocated\""];

    pub fn observe(&mut self, record: Value) {
        let (label, key) = match &*record.get("type").bytes().unwrap_or_default() {
            b"custom-title" => (&mut self.given_title, "customTitle"),
            b"ai-title" => (&mut self.generated_title, "aiTitle"),
            b"relocated" => (&mut self.cwd, "relocatedCwd"),
            _ => return,
        };
        *label = record.get(key).text().or(label.take());
    }

    pub fn over(self, earlier: Self) -> Self {
        Self {
            given_title: self.given_title.or(earlier.given_title),
            generated_title: self.generated_title.or(earlier.generated_title),
            cwd: self.cwd.or(earlier.cwd),
        }
    }

    pub fn apply(self, head: &mut Head) {
        let filled = |label: Option<String>| label.filter(|text| !text.is_empty());
        head.title = filled(self.given_title).or(filled(self.generated_title));
        head.cwd = filled(self.cwd).or(head.cwd.take());
    }
}

/// What the records up to the first prompt say.
pub fn opening(input: &Input) -> Result<Head> {
    let (mut head, mut preview, options) = (Head::default(), Preview::default(), Options::default());
    input.records(|value| {
        let record = Record::new(value);
        if !record.flags.is_sidechain {
            head.cwd = head.cwd.take().or_else(|| value.get("cwd").filled_text());
            head.is_session |= record.kind.is_conversation();
            if head.preview.is_none() {
                head.preview = preview.next(&record, || typed_text(&content::of_record(&record, &options)));
            }
        }
        head.is_incomplete()
    })?;
    head.preview = head.preview.or_else(|| preview.finish());
    Ok(head)
}

pub fn head(input: &Input) -> Result<Head> {
    let (mut head, mut labels) = (opening(input)?, Labels::default());
    input.records_at_ends(&Labels::WORDS, |record| labels.observe(record))?;
    labels.apply(&mut head);
    Ok(head)
}

pub fn catalog<'a>(home: &Path, job: &'a JobContext) -> Catalog<'a> {
    let Listing { sessions, walk, .. } = files::sessions(home, job);
    lenient::warn_of(walk, home, job);
    let sessions = sessions.into_iter().map(|(id, path)| Listed::file(id, path)).collect();
    // A session that lies one folder too deep belongs to the project around that.
    let is_filed_under = |path: &Path, cwd: &Path| path.ancestors().take(2).any(|one| files::is_filed_under(one, cwd));
    Catalog { is_filed_under, ..Catalog::of_files(sessions, job, &super::Transcripts) }
}
