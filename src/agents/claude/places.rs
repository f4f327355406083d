//! Which config folders a transcript belongs to. Links can give it a place in several.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::files::{first_session_id, is_subagent};
use super::process::refuse_if_running;
use crate::error::{Error, Result};
use crate::os;
use crate::recent::Recent;
use crate::undo::{Journals, Shelf};
use crate::watch::Watch;

/// A transcript's position below a folder named `projects`.
#[derive(PartialEq)]
struct Place {
    config_dir: PathBuf,
    relative: PathBuf,
}

impl Place {
    /// Each reading of the absolute `path` as `<config folder>/projects/<transcript>`. There can be several.
    fn all_of(path: &Path) -> impl Iterator<Item = Self> {
        path.ancestors().filter(|folder| folder.file_name() == Some(OsStr::new("projects"))).filter_map(|projects| {
            let (config_dir, relative) = (projects.parent()?, path.strip_prefix(projects).ok()?);
            let names: Vec<_> = relative.iter().map(OsStr::to_str).collect::<Option<_>>()?;
            matches!(names[..], [_, _] | [_, _, "subagents", _, ..])
                .then(|| Self { config_dir: config_dir.to_owned(), relative: relative.to_owned() })
        })
    }

    fn name(&self, index: usize) -> &str {
        self.relative.iter().nth(index).and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Whether this `projects` folder is the client's, since people keep their own work in folders of that name too.
    /// One sign is a project that is named after a path, such as `-home-me-app` or `C--app`.
    fn is_in_config_dir(&self) -> Result<bool> {
        if self.name(0).starts_with('-') || self.name(0).get(1..3) == Some("--") {
            return Ok(true);
        }
        let has = |name: &str| os::exists(&self.config_dir.join(name));
        // A user's home folder has a `.claude.json` too, and is told apart by the `.claude` folder in it.
        Ok((has(".claude.json")? || has("history.jsonl")? || has("threadmend/undo")?) && !has(".claude")?)
    }

    fn path(&self) -> PathBuf {
        self.config_dir.join("projects").join(&self.relative)
    }

    /// The id of the transcript's session. For a subagent, that is the session which started it.
    fn session_id(&self, watch: &Watch) -> Result<Option<String>> {
        if is_subagent(Path::new(self.name(1))) {
            return first_session_id(&self.path(), watch);
        }
        Ok(Some(self.name(1).trim_end_matches(".jsonl").to_owned()))
    }
}

pub struct Places<'a> {
    real: PathBuf,
    /// The first `in_config_dirs` places are surely in a config folder. The rest are doubtful.
    all: Vec<Place>,
    in_config_dirs: usize,
    /// The config folder that the caller names, or else the user's.
    named: &'a Path,
}

impl<'a> Places<'a> {
    /// `real` is `path` with its links resolved.
    pub fn of(path: &Path, real: &Path, named: &'a Path) -> Result<Self> {
        let (mut all, mut doubtful, given) = (Vec::new(), Vec::new(), std::path::absolute(path)?);
        for place in Place::all_of(real).chain(Place::all_of(&given)) {
            let list = if place.config_dir == named || place.is_in_config_dir()? { &mut all } else { &mut doubtful };
            if !list.contains(&place) {
                list.push(place);
            }
        }
        if all.is_empty() {
            all.extend(place_through_link(real, named)?);
        }
        let in_config_dirs = all.len();
        all.append(&mut doubtful);
        Ok(Self { real: real.to_owned(), all, in_config_dirs, named })
    }

    /// The transcript's path in a config folder, if it is in one.
    pub fn known_path(&self) -> Option<PathBuf> {
        self.all[..self.in_config_dirs].last().map(Place::path)
    }

    /// Journals are looked for in the doubtful places too, since an older release may have put them there.
    pub fn journals(&self) -> Journals {
        let shelves = self.all.iter().map(|place| Shelf::in_projects(&place.config_dir, &place.relative));
        let first = (self.in_config_dirs == 0).then(|| Shelf::beside(&self.real));
        Journals::new(self.real.clone(), first.into_iter().chain(shelves).collect(), Some(self.side_folder()))
    }

    /// `<session>/tool-results`, the one folder of its own that the client lets the model read without asking.
    fn side_folder(&self) -> PathBuf {
        let session = self.all[..self.in_config_dirs].last().map_or_else(
            || self.real.clone(),
            |place| place.config_dir.join("projects").join(place.name(0)).join(place.name(1)),
        );
        let is_transcript = session.extension().is_some_and(|ending| ending == "jsonl");
        let folder = match session {
            _ if is_transcript => session.with_extension(""),
            _ if self.in_config_dirs == 0 => session.with_added_extension("files"),
            _ => session,
        };
        folder.join("tool-results")
    }

    /// # Errors
    /// If a client has the session open, or may have.
    pub fn refuse_if_live(&self, watch: &Watch) -> Result<()> {
        let mut last_id = None;
        for place in &self.all {
            last_id = place.session_id(watch)?;
            last_id.as_ref().map_or(Ok(()), |id| refuse_if_running(&place.config_dir, id))?;
        }
        // A client of the named config folder may have this file open through a link. If no link leads here, that
        // client's session is another file with the same id.
        let Some(id) = last_id.filter(|_| self.all.iter().all(|place| place.config_dir != self.named)) else {
            return Ok(());
        };
        match refuse_if_running(self.named, &id) {
            Err(_) if place_through_link(&self.real, self.named)?.is_none() => Ok(()),
            verdict => verdict,
        }
    }
}

/// The place of the file at `real`, if a link in `config_dir` leads to it.
fn place_through_link(real: &Path, config_dir: &Path) -> Result<Option<Place>> {
    static LINKS: Recent<Vec<(PathBuf, PathBuf)>> = Recent::new();

    let links = LINKS.get(config_dir, || links_in(&config_dir.join("projects")))?;
    let mut names = links.iter().filter_map(|(link, target)| {
        Some(link.components().chain(real.strip_prefix(target).ok()?.components()).collect::<PathBuf>())
    });
    Ok(names.find_map(|name| Place::all_of(&name).find(|place| place.config_dir == config_dir)))
}

/// `projects`, and each project or session that is a link, with where it really is. A folder that this user may not
/// enter is passed over: no client of theirs can have reached the file through it.
fn links_in(projects: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    fn unless_forbidden<T: Default>(result: Result<T>) -> Result<T> {
        result.or_else(|error| if matches!(error.code(), "EACCES" | "ELOOP") { Ok(T::default()) } else { Err(error) })
    }
    let mut names = vec![projects.to_owned()];
    for project in unless_forbidden(os::children(projects))? {
        for entry in unless_forbidden(os::children(&project.path()))?.into_iter().chain([project]) {
            let kind = os::if_present(entry.file_type())?;
            names.extend(kind.filter(std::fs::FileType::is_symlink).map(|_| entry.path()));
        }
    }
    let mut links = Vec::new();
    for name in names {
        let target = unless_forbidden(os::if_present(name.canonicalize()).map_err(Error::at(&name)))?;
        links.extend(target.map(|target| (name, target)));
    }
    Ok(links)
}
