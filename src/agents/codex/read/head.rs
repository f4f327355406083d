//! Reads what a list of threads shows for each one: its title, its working directory and its first prompt.

use std::path::Path;
use std::sync::Mutex;

use foldhash::HashMap;

use super::{prompt, response};
use crate::agents::codex::files::{self, HistoryBase, Lineage, RolloutFinder, RolloutHeader};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::write::marked_origin;
use crate::error::Result;
use crate::fs::Walk;
use crate::import::item::typed_text;
use crate::import::reader::{Catalog, CatalogEntry, Head};
use crate::import::{Input, Options, lenient, markup};
use crate::job::JobContext;
use crate::jsonl::Value;

/// Updates `head` from one record. Returns whether later records could still add anything.
fn observe(head: &mut Head, record: Value) -> bool {
    match RolloutLine::new(record) {
        // Stop at the first reply: if the rollout names a working directory, it does so before that.
        RolloutLine::Response(item) if head.preview.is_some() && item.get("role").is("assistant") => return false,
        RolloutLine::Meta(context) | RolloutLine::TurnContext(context) => {
            head.cwd = head.cwd.take().or_else(|| context.get("cwd").non_empty_text());
        }
        RolloutLine::Response(item) if item.get("role").is("user") => {
            head.is_session = true;
            head.cwd = head.cwd.take().or_else(|| cwd_in_context(item));
            // Our converter marks only messages that the user did not write, so skip those.
            if head.preview.is_none() && marked_origin(record).is_none() {
                head.preview = typed_text(&response::items(item, Options::default()));
            }
        }
        RolloutLine::Response(item) if response::is_thread_message(item) => head.is_session = true,
        RolloutLine::Event(event) if head.preview.is_none() => head.preview = prompt::prompt_resembling_context(event),
        _ => {}
    }
    head.is_incomplete()
}

/// Returns the working directory in an `<environment_context>` message. The oldest rollouts save it nowhere else.
fn cwd_in_context(message: Value) -> Option<String> {
    message.get("content").items().filter_map(|part| part.get("text").text()).find_map(|text| {
        if markup::whole(&text) != Some("environment_context") {
            return None;
        }
        markup::inner(&text, "cwd").map(str::to_owned)
    })
}

pub fn from_lineage(lineage: &Lineage) -> Result<Head> {
    let mut head = Head { cwd: lineage.header.cwd.clone(), ..Head::default() };
    lineage.records(|record| observe(&mut head, record))?;
    Ok(head)
}

pub fn read(input: &Input) -> Result<Head> {
    let mut head = from_lineage(&Lineage::read(input)?)?;
    head.cwd = latest_cwd(input)?.or(head.cwd).map(crate::fs::plain_folder_name);
    Ok(head)
}

/// Returns the working directory of the last turn. The header is out of date if the thread was resumed elsewhere.
fn latest_cwd(input: &Input) -> Result<Option<String>> {
    input.find_last(&["\"turn_context\"", "\"thread_settings\""], |record| match RolloutLine::new(record) {
        RolloutLine::TurnContext(context) => context.get("cwd").non_empty_text(),
        RolloutLine::Event(event) => event.get("thread_settings").get("cwd").non_empty_text(),
        _ => None,
    })
}

/// Reads the home's index of titles, and returns a map from thread id to title.
pub fn read_titles(home: &Path, job: &JobContext) -> HashMap<String, String> {
    let path = home.join(files::TITLES);
    let mut titles = HashMap::default();
    let add = |record: Value| {
        if let [Some(id), Some(title)] = record.pick(["id", "thread_name"]).map(Value::text) {
            titles.insert(id, title);
        }
        true
    };
    lenient::attempt(&path, job, Input::open(&path, job).and_then(|index| index.records(add)));
    titles
}

/// Returns the `indexed` title, or else the one in the rollout itself, where some clients save it instead.
fn title(input: &Input, indexed: Option<&String>) -> Result<Option<String>> {
    let mut title = indexed.cloned();
    if title.is_none() {
        input.records_at_ends(&["\"thread_name_updated\""], |record| {
            title = record.get("payload").get("thread_name").text().or(title.take());
        })?;
    }
    Ok(title.filter(|title| !title.is_empty()))
}

pub fn read_title(input: &Input) -> Result<Option<String>> {
    let Some(path) = &input.path else { return title(input, None) };
    let path = std::path::absolute(path)?;
    let titles = files::home_of(&path).map(|home| read_titles(home, input.job)).unwrap_or_default();
    title(input, files::thread_id(&path).and_then(|id| titles.get(id)))
}

pub fn catalog<'a>(home: &Path, job: &'a JobContext) -> Catalog<'a> {
    let mut walk = Walk::default();
    let threads = files::threads_below(&home.join(files::SESSIONS), &mut walk, job);
    lenient::warn_of_failures(walk, home, job);
    let sessions = threads.into_iter().map(|(id, path)| CatalogEntry::file(id, path));
    let titles = read_titles(home, job);
    let inherited =
        Mutex::new(InheritedPreviews { finder: RolloutFinder::in_home(home), previews: HashMap::default(), job });
    Catalog::new(sessions.collect(), move |session| {
        let input = Input::open(&session.path, job)?;
        let header = RolloutHeader::read(&input)?;
        if header.is_internal {
            return Ok(Head::default());
        }
        let inherit = |base| crate::job::lock(&inherited).preview(base);
        let preview = header.base.and_then(|base| lenient::attempt(&session.path, job, inherit(base))?);
        let title = title(&input, titles.get(&session.id))?;
        let mut head =
            Head { id: None, cwd: latest_cwd(&input)?.or(header.cwd), is_session: preview.is_some(), preview, title };
        input.records(|record| observe(&mut head, record))?;
        head.cwd = head.cwd.map(crate::fs::plain_folder_name);
        Ok(head)
    })
}

/// Caches the first prompts that forks inherit, so that a chain of forks is listed in linear time.
struct InheritedPreviews<'a> {
    finder: RolloutFinder,
    previews: HashMap<HistoryBase, Option<String>>,
    job: &'a JobContext,
}

impl InheritedPreviews<'_> {
    /// Returns the first prompt of the history that ends at `base`.
    fn preview(&mut self, base: HistoryBase) -> Result<Option<String>> {
        let mut uncached = Vec::new();
        let mut next = Some(base);
        let mut preview = None;
        while let Some(base) = next.take() {
            if let Some(known) = self.previews.get(&base) {
                preview.clone_from(known);
                break;
            }
            // Cache `None` for now, so that the loop ends if the forks form a cycle.
            self.previews.insert(base.clone(), None);
            let Some(path) = self.finder.find(&base.rollout)? else { break };
            let Some((_, header)) = files::open_ancestor(&path, self.job)? else { break };
            next = header.base;
            uncached.push((base, path));
        }
        for (base, path) in uncached.into_iter().rev() {
            if preview.is_none() {
                let mut head = Head::default();
                base.records(&path, self.job, |record| observe(&mut head, record))?;
                preview = head.preview;
            }
            self.previews.insert(base, preview.clone());
        }
        Ok(preview)
    }
}
