//! What a picker shows of a Codex thread.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use super::{prompt, response};
use crate::agents::codex::files::{self, Base, Finder, Header, Lineage};
use crate::agents::codex::record::RolloutLine;
use crate::agents::codex::write::marked_origin;
use crate::error::Result;
use crate::fs::Walk;
use crate::import::item::typed_text;
use crate::import::reader::{Catalog, Head, Listed};
use crate::import::{Input, Options, lenient, markup};
use crate::job::JobContext;
use crate::jsonl::Value;

/// Takes note of a record. Returns whether later ones can still tell more.
fn observe(head: &mut Head, record: Value) -> bool {
    match RolloutLine::new(record) {
        // The working directory is stated before the first reply, or never.
        RolloutLine::Response(item) if head.preview.is_some() && item.get("role").is("assistant") => return false,
        RolloutLine::Meta(context) | RolloutLine::TurnContext(context) => {
            head.cwd = head.cwd.take().or_else(|| context.get("cwd").filled_text());
        }
        RolloutLine::Response(item) if item.get("role").is("user") => {
            head.is_session = true;
            head.cwd = head.cwd.take().or_else(|| cwd_in_context(item));
            // A conversion marks only what nobody typed.
            if head.preview.is_none() && marked_origin(record).is_none() {
                head.preview = typed_text(&response::items(item, &Options::default()));
            }
        }
        RolloutLine::Response(item) if response::is_told(item) => head.is_session = true,
        RolloutLine::Event(event) if head.preview.is_none() => head.preview = prompt::typed_like_context(event),
        _ => {}
    }
    head.is_incomplete()
}

/// The oldest rollouts have the working directory only in what they tell the model.
fn cwd_in_context(message: Value) -> Option<String> {
    message.get("content").items().filter_map(|part| part.get("text").text()).find_map(|text| {
        if markup::whole(&text) != Some("environment_context") {
            return None;
        }
        markup::inner(&text, "cwd").map(str::to_owned)
    })
}

pub fn of_lineage(lineage: &Lineage) -> Result<Head> {
    let mut head = Head { cwd: lineage.own.cwd.clone(), ..Head::default() };
    lineage.records(|record| observe(&mut head, record))?;
    Ok(head)
}

pub fn head(input: &Input) -> Result<Head> {
    let mut head = of_lineage(&Lineage::read(input)?)?;
    head.cwd = latest_cwd(input)?.or(head.cwd).map(crate::fs::plainly_spelt);
    Ok(head)
}

/// A thread that is resumed in another folder keeps its header.
fn latest_cwd(input: &Input) -> Result<Option<String>> {
    input.find_last(&["\"turn_context\"", "\"thread_settings\""], |record| match RolloutLine::new(record) {
        RolloutLine::TurnContext(context) => context.get("cwd").filled_text(),
        RolloutLine::Event(event) => event.get("thread_settings").get("cwd").filled_text(),
        _ => None,
    })
}

/// The provider that the thread was started under.
pub fn provider(input: &Input) -> Result<Option<String>> {
    let mut provider = None;
    input.records(|record| match RolloutLine::new(record) {
        RolloutLine::Meta(meta) => {
            provider = meta.get("model_provider").filled_text();
            false
        }
        RolloutLine::Response(_) => false,
        _ => true,
    })?;
    Ok(provider)
}

/// The names that threads have been given, by thread id.
pub fn titles_in(home: &Path, job: &JobContext) -> HashMap<String, String> {
    let (path, mut titles) = (home.join(files::TITLES), HashMap::default());
    let add = |record: Value| {
        if let [Some(id), Some(title)] = record.pick(["id", "thread_name"]).map(Value::text) {
            titles.insert(id, title);
        }
        true
    };
    lenient::attempt(&path, job, Input::open(&path, job).and_then(|index| index.records(add)));
    titles
}

/// Some clients name a thread in its own rollout, and not in the index.
fn title(input: &Input, indexed: Option<&String>) -> Result<Option<String>> {
    let mut title = indexed.cloned();
    if title.is_none() {
        input.records_at_ends(&["\"thread_name_updated\""], |record| {
            title = record.get("payload").get("thread_name").text().or(title.take());
        })?;
    }
    Ok(title.filter(|title| !title.is_empty()))
}

pub fn title_of(input: &Input) -> Result<Option<String>> {
    let Some(path) = &input.path else { return title(input, None) };
    let path = std::path::absolute(path)?;
    let titles = files::home_of(&path).map(|home| titles_in(home, input.job)).unwrap_or_default();
    title(input, files::thread_id(&path).and_then(|id| titles.get(id)))
}

pub fn catalog<'a>(home: &Path, job: &'a JobContext) -> Catalog<'a> {
    let mut walk = Walk::default();
    let threads = files::threads_below(&home.join(files::SESSIONS), &mut walk, job);
    lenient::warn_of(walk, home, job);
    let sessions = threads.into_iter().map(|(id, path)| Listed::file(id, path));
    let titles = titles_in(home, job);
    let inheritance = Mutex::new(Inheritance { finder: Finder::in_home(home), previews: HashMap::default(), job });
    Catalog::new(sessions.collect(), move |session| {
        let input = Input::open(&session.path, job)?;
        let header = Header::read(&input)?;
        if header.is_internal {
            return Ok(Head::default());
        }
        let inherit = |base| inheritance.lock().unwrap_or_else(PoisonError::into_inner).preview(base);
        let preview = header.base.and_then(|base| lenient::attempt(&session.path, job, inherit(base))?);
        let title = title(&input, titles.get(&session.id))?;
        let mut head =
            Head { id: None, cwd: latest_cwd(&input)?.or(header.cwd), is_session: preview.is_some(), preview, title };
        input.records(|record| observe(&mut head, record))?;
        head.cwd = head.cwd.map(crate::fs::plainly_spelt);
        Ok(head)
    })
}

/// The first prompts that forks inherit. Each is looked for once, so that a chain of forks is listed in linear time.
struct Inheritance<'a> {
    finder: Finder,
    previews: HashMap<Base, Option<String>>,
    job: &'a JobContext,
}

impl Inheritance<'_> {
    /// The first prompt of the history that ends at `base`.
    fn preview(&mut self, base: Base) -> Result<Option<String>> {
        let (mut unknown, mut next, mut preview) = (Vec::<(Base, PathBuf)>::new(), Some(base), None);
        while let Some(base) = next.take() {
            if let Some(known) = self.previews.get(&base) {
                preview.clone_from(known);
                break;
            }
            // A placeholder until the preview is known. Meeting it again ends a cycle.
            self.previews.insert(base.clone(), None);
            let Some(path) = self.finder.find(&base.rollout)? else { break };
            let Some((_, header)) = files::open_ancestor(&path, self.job)? else { break };
            next = header.base;
            unknown.push((base, path));
        }
        for (base, path) in unknown.into_iter().rev() {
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
