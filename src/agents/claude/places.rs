//! Works out which config folders a transcript belongs to. Symbolic links can put one file in several. The answer
//! decides where its journals are kept and where we look for running clients.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::files::{PROJECTS, first_session_id, is_subagent};
use super::process::fail_if_open;
use crate::agents::Agent;
use crate::agents::backend::SessionFile;
use crate::error::{AtPath, Error, Result};
use crate::fs;
use crate::job::JobContext;
use crate::undo::{JournalDir, Journals};

fn id_from_name(name: &str) -> &str {
    name.strip_suffix(".jsonl").unwrap_or(name)
}

/// A transcript's position below a folder named `projects`.
#[derive(PartialEq)]
struct Place {
    config_dir: PathBuf,
    relative: PathBuf,
}

impl Place {
    /// Returns each way to read the absolute `path` as `<config folder>/projects/<transcript>`. There can be several.
    fn all_of(path: &Path) -> impl Iterator<Item = Self> {
        path.ancestors().filter(|folder| folder.ends_with(PROJECTS)).filter_map(|projects| {
            let config_dir = projects.parent()?;
            let relative = path.strip_prefix(projects).ok()?;
            let names: Vec<_> = relative.iter().map(OsStr::to_str).collect::<Option<_>>()?;
            match names[..] {
                [_, _] | [_, _, "subagents", _, ..] => {
                    Some(Self { config_dir: config_dir.to_owned(), relative: relative.to_owned() })
                }
                _ => None,
            }
        })
    }

    /// Returns one component of the path below `projects`: 0 is the project, and 1 is the session's file or folder.
    fn name(&self, index: usize) -> &str {
        self.relative.iter().nth(index).and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Returns whether this `projects` folder belongs to Claude Code, since users keep their own work in folders of
    /// that name too. One sign is a project that is named after a path, such as `-home-me-app` or `C--app`.
    fn is_in_config_dir(&self, named: &Path) -> Result<bool> {
        if self.config_dir == named || self.name(0).starts_with('-') || self.name(0).get(1..3) == Some("--") {
            return Ok(true);
        }
        let has = |name: &str| fs::exists(&self.config_dir.join(name));
        // A user's home folder has a `.claude.json` too, but unlike a config folder it contains a `.claude` folder.
        let has_journals = has("threadmend/claude")? || has("threadmend/undo")?;
        Ok((has(".claude.json")? || has("history.jsonl")? || has_journals) && !has(".claude")?)
    }

    fn path(&self) -> PathBuf {
        self.config_dir.join(PROJECTS).join(&self.relative)
    }

    fn journal_dir(&self) -> JournalDir {
        Agent::Claude.store(self.config_dir.clone()).session(id_from_name(self.name(1)))
    }

    /// Returns the id of the transcript's session. For a subagent, that is the session which started it.
    fn session_id(&self, job: &JobContext) -> Result<Option<String>> {
        if is_subagent(Path::new(self.name(1))) {
            return first_session_id(&self.path(), job);
        }
        Ok(Some(id_from_name(self.name(1)).to_owned()))
    }
}

/// Returns the config folder in which the absolute `path` is the transcript of a session or a subagent.
fn config_dir_around(path: &Path, named: &Path) -> Option<PathBuf> {
    let mut places = Place::all_of(path);
    places.find(|place| place.is_in_config_dir(named).unwrap_or(false)).map(|place| place.config_dir)
}

/// All the positions that one transcript has below a `projects` folder.
pub struct Places<'a> {
    real: PathBuf,
    /// The places that are certainly in a config folder. The last one is the path that the client uses.
    sure: Vec<Place>,
    /// The places whose `projects` folder may be the user's own.
    doubtful: Vec<Place>,
    /// The config folder that the caller names, or else the user's.
    named: &'a Path,
}

impl<'a> Places<'a> {
    /// Finds the places that `path` shows, both as it is given and with its links resolved.
    pub fn new(path: &Path, named: &'a Path) -> Result<Self> {
        let real = fs::real_or_absolute(path)?;
        let given = std::path::absolute(path)?;
        let mut sure = Vec::new();
        let mut doubtful = Vec::new();
        for place in Place::all_of(&real).chain(Place::all_of(&given)) {
            let list = if place.is_in_config_dir(named)? { &mut sure } else { &mut doubtful };
            if !list.contains(&place) {
                list.push(place);
            }
        }
        Ok(Self { real, sure, doubtful, named })
    }

    /// If the file is outside every config folder but a link in the named one leads to it, returns the path through
    /// that link.
    pub fn path_through_link(&self) -> Result<Option<PathBuf>> {
        if self.sure.is_empty() { path_through_link(&self.real, self.named) } else { Ok(None) }
    }

    pub fn into_file(self, given: &Path) -> Result<SessionFile> {
        let with_journals = |place: &Place| (place.journal_dir(), place.path());
        let mut journals = Journals::new(self.real.clone(), self.sure.iter().map(with_journals).collect());
        // The first release of threadmend wrote journals in doubtful places too, so an undo must search them.
        for place in &self.doubtful {
            journals.also_search(place.journal_dir(), place.path());
        }
        let place = self.sure.last();
        let path = place.map_or_else(|| given.to_owned(), Place::path);
        let home = match place {
            Some(place) => Some(place.config_dir.clone()),
            // A session that is one folder too deep still belongs to the config folder around it.
            None => config_dir_around(fs::parent(&std::path::absolute(given)?), self.named),
        };
        Ok(SessionFile {
            id: id_from_name(&path.file_name().unwrap_or_default().to_string_lossy()).to_owned(),
            path,
            is_in_home: home.is_some(),
            store: Agent::Claude.store(home.unwrap_or_else(|| self.named.to_owned())),
            is_claimed: place.is_some(),
            is_subagent: place.is_some_and(|place| place.name(2) == "subagents"),
            side_folder: Some(self.session_folder().join("tool-results")),
            journals,
        })
    }

    /// Returns the session's own folder. Side files go in its `tool-results` subfolder, because that is the only folder
    /// that the client lets the model read without asking.
    fn session_folder(&self) -> PathBuf {
        let transcript = match self.sure.last() {
            Some(place) if place.name(2) == "subagents" => {
                return place.config_dir.join(PROJECTS).join(place.name(0)).join(place.name(1));
            }
            Some(place) => place.path(),
            None => self.real.clone(),
        };
        if fs::has_extension(&transcript, "jsonl") {
            transcript.with_extension("")
        } else {
            transcript.with_added_extension("files")
        }
    }

    /// Fails if a client has the session open, or may have.
    pub fn fail_if_open(&self, job: &JobContext) -> Result<()> {
        let mut last_id = None;
        for place in self.sure.iter().chain(&self.doubtful) {
            last_id = place.session_id(job)?;
            if let Some(id) = &last_id {
                fail_if_open(&place.config_dir, id)?;
            }
        }
        // A client of the named config folder may have this file open through a link. If no link leads here, that
        // client's session is another file with the same id.
        match last_id.map(|id| fail_if_open(self.named, &id)) {
            Some(Err(error)) if path_through_link(&self.real, self.named)?.is_some() => Err(error),
            _ => Ok(()),
        }
    }
}

/// Returns the path in `config_dir` that leads to the file at `real` through a link, if there is one.
fn path_through_link(real: &Path, config_dir: &Path) -> Result<Option<PathBuf>> {
    for link in links_in(&config_dir.join(PROJECTS))? {
        let Some(target) = unless_forbidden(fs::if_present(fs::real_path(&link)).at(&link))? else {
            continue;
        };
        let Ok(rest) = real.strip_prefix(target) else { continue };
        let path: PathBuf = link.components().chain(rest.components()).collect();
        if Place::all_of(&path).any(|place| place.config_dir == config_dir) {
            tracing::debug!(?real, ?path, "a link in the config folder leads to the file");
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Returns `projects` itself, and each project or session in it that is a symbolic link.
fn links_in(projects: &Path) -> Result<Vec<PathBuf>> {
    let mut links = vec![projects.to_owned()];
    for project in unless_forbidden(fs::children(projects))? {
        for entry in unless_forbidden(fs::children(&project.path()))?.into_iter().chain([project]) {
            if fs::if_present(entry.file_type())?.is_some_and(|kind| kind.is_symlink()) {
                links.push(entry.path());
            }
        }
    }
    Ok(links)
}

/// Turns a permission error or a link loop into an empty result. If this user cannot follow a path, none of their
/// clients can have opened the file through it.
fn unless_forbidden<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::PermissionDenied || fs::is_link_loop(&source) => {
            Ok(T::default())
        }
        result => result,
    }
}
